"""Relays between a host on standard input and output, and one server, from the server's start to its end."""

import asyncio

from ..config.settings import Limits
from ..mcp.peer import LISTEN
from ..mcp.relay import Relay
from ..telemetry.log import Log
from ..upstream.lines import EndlessLineError, Lines, longest_line
from ..upstream.upstream import Upstream
from .bridge import Bridge
from .driver import GateDoor
from .inbox import Inbox

_LAST_CHECKS_S = 15
_EXIT_S, _EXIT_WITH_OPEN_REQUESTS_S = 1.5, 10
_LAST_OUTPUT_S = 1.5


class StdioSession:
    def __init__(self, label: str, limits: Limits, host: Lines, server: Upstream, gate: GateDoor, log: Log) -> None:
        self._relay = relay = Relay(label, limits)
        self._host, self._server = host, server
        self._log = log
        self._bridge = Bridge(relay, server, log, lambda message: host.send(message.text), gate, self._host_is_ready)
        self._inbox = Inbox(self._bridge.driver, relay.host, relay.from_host, host.cap)

    def reconfigure(self, limits: Limits) -> None:
        cap = self._host.cap = self._server.cap = longest_line(limits)
        self._inbox.most_bytes = self._bridge.inbox.most_bytes = cap
        self._bridge.driver.apply(self._relay.reconfigured(limits))

    async def run(self, interrupted: asyncio.Event) -> int:
        """The server's exit status; 0 if it had to be ended after the host's input did, and 1 after an endless line."""
        bridge, first = self._bridge, asyncio.FIRST_COMPLETED
        reading, interrupt = asyncio.create_task(self._read_host()), asyncio.create_task(interrupted.wait())
        await asyncio.wait([reading, bridge.running, interrupt], return_when=first)
        grace_s = 0 if bridge.running.done() and not bridge.running.result() else _EXIT_S
        if reading.done():
            last_checks = asyncio.create_task(self._inbox.settle(_LAST_CHECKS_S))
            await asyncio.wait([last_checks, bridge.running, interrupt], return_when=first)
            last_checks.cancel()
            if any(each.method != LISTEN for each in self._relay.host.requests.open.values()):
                grace_s = _EXIT_WITH_OPEN_REQUESTS_S
        stopping = asyncio.create_task(self._server.stop(grace_s))
        await asyncio.wait([stopping, interrupt], return_when=first)
        by_itself = stopping.result() if stopping.done() else await self._server.stop(0)
        await asyncio.wait([bridge.running, stopping], timeout=_LAST_OUTPUT_S)
        bridge.server_ended("the server has ended")
        if not interrupt.done():
            await bridge.inbox.settle(_LAST_CHECKS_S)
            await self._inbox.settle(_LAST_OUTPUT_S)
        endless = [
            side for side, pump in (("host", reading), ("server", bridge.running)) if pump.done() and not pump.result()
        ]
        for side in endless:
            self._log("error", "endless_line", sender=side)
        reading.cancel()
        interrupt.cancel()
        bridge.close()
        return 1 if endless else self._server.status if by_itself or interrupted.is_set() else 0

    async def _read_host(self) -> bool:
        """False if an endless line ended it."""
        try:
            async for line in self._host:
                await self._inbox.put(line)
                del line
                await self._host_is_ready()
                if self._server.backed_up:
                    await self._server.drain()
        except EndlessLineError:
            return False
        return True

    async def _host_is_ready(self) -> None:
        if self._host.backed_up:
            await self._host.drain()
