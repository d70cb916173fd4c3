"""Carries out the protocol logic's actions, and feeds it the events that come of them."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from ..client.asynchronous import Ask as AskGate
from ..mcp.actions import Abandon, Action, Ask, Task, ToHost, ToServer, Wake
from ..mcp.messages import BadMessageError, Message
from ..mcp.peer import Peer
from ..mcp.pending import Request
from ..telemetry.log import Log


class Machine(Protocol):
    """The events from a server's side, which both the relay and the lister take."""

    server: Peer

    def from_server(self, message: Message | BadMessageError, origin: Request | None = None) -> list[Action]: ...

    def resume(self, task: Task, answer: object = None) -> list[Action]: ...

    def failed(self, request: Request, reason: str, *, ran: bool | None) -> list[Action]: ...

    def server_ended(self, reason: str, *, for_good: bool) -> list[Action]: ...

    def close(self) -> list[Action]: ...


class Driver:
    def __init__(
        self,
        machine: Machine,
        log: Log,
        to_server: Callable[[ToServer], None],
        to_host: Callable[[ToHost], None] | None = None,
        ask: AskGate | None = None,
    ) -> None:
        self.machine = machine
        self._log = log
        self._to_server, self._to_host, self._ask = to_server, to_host, ask
        self._loop = asyncio.get_running_loop()
        self._waits: dict[Task, asyncio.TimerHandle | asyncio.Task[None]] = {}
        self._watchers: list[asyncio.Future[None]] = []

    def apply(self, actions: list[Action]) -> None:
        for action in actions:
            if isinstance(action, ToServer):
                self._to_server(action)
            elif isinstance(action, ToHost):
                assert self._to_host
                self._to_host(action)
            elif isinstance(action, Ask):
                self._waits[action.task] = self._loop.create_task(self._ask_gate(action))
            elif isinstance(action, Wake):
                self._waits[action.task] = self._loop.call_later(action.seconds, self._resume, action.task, None)
            elif isinstance(action, Abandon):
                if wait := self._waits.pop(action.task, None):
                    wait.cancel()
            else:
                self._log(action.level, action.event, **action.facts)
        while self._watchers:
            if not (watcher := self._watchers.pop()).done():
                watcher.set_result(None)

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> None:
        """Wait for something that only an event can bring about, or for the time to pass."""
        deadline = None if timeout_s is None else self._loop.time() + timeout_s
        try:
            async with asyncio.timeout_at(deadline):
                while not condition():
                    self._watchers.append(watcher := self._loop.create_future())
                    await watcher
        except TimeoutError:
            return

    def close(self) -> None:
        self.apply(self.machine.close())

    async def _ask_gate(self, action: Ask) -> None:
        assert self._ask
        try:
            answer: object = await self._ask(action.call, action.body)
        except Exception as error:  # the flow then fails, and refuses its request
            answer = error
        self._resume(action.task, answer)

    def _resume(self, task: Task, answer: object) -> None:
        self._waits.pop(task, None)
        self.apply(self.machine.resume(task, answer))
