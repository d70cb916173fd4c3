"""The proxy's way to a shared service. While that is gone, it refuses."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from ..api import replies
from ..api.answers import Answer, Decision
from ..api.calls import Call
from ..api.errors import UnreachableError
from ..client.async_connections import AsyncConnections
from ..telemetry.log import Log

_SERVICE_S, _FAREWELL_S = 60, 1
_BETWEEN_STARTS_S = 1


class GateClient:
    """`start` blocks until the service runs, for one that this proxy may start."""

    def __init__(self, path: Path, label: str, log: Log, start: Callable[[], None] | None = None) -> None:
        self._start = start
        self._starting: asyncio.Future[UnreachableError | None] | None = None
        self._started_at = 0.0
        self._connections = AsyncConnections(path, _SERVICE_S, raw=True)
        self._label = label
        self._log = log
        self._reachable = True

    async def __aenter__(self) -> "GateClient":
        if self._start:
            self._starting = asyncio.ensure_future(self._run_start(self._start))
        # The log then says at once if the service is not there.
        self._knock = asyncio.ensure_future(self.ask(Call("health"), b""))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._knock.cancel()
        with contextlib.closing(self._connections), contextlib.suppress(UnreachableError, TimeoutError):
            await asyncio.wait_for(self._connections.ask(Call("forget", self._label), b""), _FAREWELL_S)

    def ask_now(self, call: Call, body: bytes, done: Callable[[Decision | None], None]) -> bool:
        return call.route in ("arguments", "result") and self._connections.ask_now(call, body, done)

    async def ask(self, call: Call, body: bytes) -> Answer:
        try:
            answer = await self._ask(call, body)
        except UnreachableError as error:
            if self._reachable or call.route != "tools":  # the periodic look would fill the log
                self._log("error", "service_unreachable", message=str(error))
            self._reachable = False
            reply = replies.refusal(call.route, "unavailable", "the Schemaward service cannot be reached")
            return Decision(False, "unavailable", "", None, [], [], reply=reply)
        self._reachable = True
        return answer

    async def _ask(self, call: Call, body: bytes) -> Answer:
        if not self._start or not self._starting:
            return await self._connections.ask(call, body)
        if self._starting.done():
            try:
                return await self._connections.ask(call, body)
            except UnreachableError as error:
                if isinstance(error.__cause__, TimeoutError):
                    raise
            if self._starting.done():
                self._starting = asyncio.ensure_future(self._run_start(self._start))
        await asyncio.wait([starting := self._starting], timeout=_SERVICE_S)
        if failure := starting.result() if starting.done() else UnreachableError("the shared service is slow to start"):
            raise UnreachableError(str(failure))
        return await self._connections.ask(call, body)

    async def _run_start(self, start: Callable[[], None]) -> UnreachableError | None:
        """On a thread that does not hold up the proxy's exit."""
        loop = asyncio.get_running_loop()
        await asyncio.sleep(self._started_at and max(self._started_at + _BETWEEN_STARTS_S - loop.time(), 0))
        outcome: Future[UnreachableError | None] = Future()

        def run() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    start()
                except UnreachableError as error:
                    return outcome.set_result(error)
                outcome.set_result(None)
            return None

        threading.Thread(target=run, daemon=True).start()
        failure = await asyncio.wrap_future(outcome)
        self._started_at = loop.time()
        return failure
