"""Joins protocol logic to a server's transport."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from ..mcp.actions import ToHost, ToServer
from ..mcp.messages import Overlong
from ..mcp.pending import Request
from ..telemetry.log import Log
from ..upstream.upstream import Sink, Upstream
from .driver import Driver, GateDoor, Machine
from .inbox import Inbox


class Bridge:
    """`host_is_ready` waits while the host is not reading, which in turn holds the server back."""

    def __init__(
        self,
        machine: Machine,
        server: Upstream,
        log: Log,
        to_host: Callable[[ToHost], None] | None = None,
        gate: GateDoor | None = None,
        host_is_ready: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.server = server
        self.driver = Driver(machine, log, server.send, to_host, gate)
        self.inbox = Inbox(self.driver, machine.server, machine.from_server, server.cap)
        self._host_is_ready = host_is_ready
        lost = partial(self.server_ended, for_good=False)
        # False if an endless line ended it.
        self.running = asyncio.create_task(
            server.run(Sink(self._put, self.inbox.read_all, self._failed, lost, self._renewed))
        )

    def server_ended(self, reason: str, *, for_good: bool = True) -> None:
        self.driver.apply(self.driver.machine.server_ended(reason, for_good=for_good))

    def close(self) -> None:
        self.running.cancel()
        self.inbox.close()
        self.driver.close()

    async def _put(self, data: bytes | Overlong, origin: Request | None) -> None:
        await self.inbox.put(data, origin)
        if self._host_is_ready:
            await self._host_is_ready()

    def _renewed(self, unsent: ToServer | None) -> None:
        self.driver.apply(self.driver.machine.server_renewed(unsent))

    def _failed(self, request: Request, reason: str, ran: bool | None) -> None:
        self.driver.apply(self.driver.machine.failed(request, reason, ran=ran))
