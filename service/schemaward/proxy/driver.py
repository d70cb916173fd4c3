"""Carries out the protocol logic's actions, and feeds it the events that come of them."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from ..api.answers import Answer, Decision
from ..api.calls import Call
from ..mcp.actions import Abandon, Action, Ask, Task, ToHost, ToServer, Wake
from ..mcp.messages import BadMessageError, Message
from ..mcp.peer import Peer
from ..mcp.pending import Request
from ..telemetry.log import Log


class GateDoor(Protocol):
    """The gate itself, or a client of a service that has it."""

    def ask(self, call: Call, body: bytes) -> Awaitable[Answer]: ...

    def ask_now(self, call: Call, body: bytes, done: Callable[[Decision | None], None]) -> bool: ...


class Machine(Protocol):
    """The events from a server's side, which both the relay and the lister take."""

    server: Peer

    def from_server(self, message: Message | BadMessageError, origin: Request | None = None) -> list[Action]: ...

    def resume(self, task: Task, answer: object = None) -> list[Action]: ...

    def failed(self, request: Request, reason: str, *, ran: bool | None) -> list[Action]: ...

    def server_ended(self, reason: str, *, for_good: bool) -> list[Action]: ...

    def server_renewed(self, unsent: ToServer | None) -> list[Action]: ...

    def close(self) -> list[Action]: ...


class Driver:
    def __init__(
        self,
        machine: Machine,
        log: Log,
        to_server: Callable[[ToServer], None],
        to_host: Callable[[ToHost], None] | None = None,
        gate: GateDoor | None = None,
    ) -> None:
        self.machine = machine
        self._log = log
        self._to_server, self._to_host, self._gate = to_server, to_host, gate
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
                assert self._gate
                if not self._gate.ask_now(action.call, action.body, partial(self._decided, action)):
                    self._decided(action, None)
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

    def _decided(self, action: Ask, decision: Decision | None) -> None:
        if decision is not None:
            self._resume(action.task, decision)
        elif not action.task.done:
            self._waits[action.task] = self._loop.create_task(self._ask_gate(action))

    async def _ask_gate(self, action: Ask) -> None:
        assert self._gate
        try:
            answer: object = await self._gate.ask(action.call, action.body)
        except Exception as error:  # the flow then fails, and refuses its request
            answer = error
        self._resume(action.task, answer)

    def _resume(self, task: Task, answer: object) -> None:
        self._waits.pop(task, None)
        self.apply(self.machine.resume(task, answer))
