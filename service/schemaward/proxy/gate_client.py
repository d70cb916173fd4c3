"""The proxy's way to a shared service. While that is gone, it refuses."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from ..api import replies
from ..api.answers import Answer, Decision
from ..api.calls import Call
from ..api.errors import UnreachableError
from ..client.async_connections import AsyncConnections
from ..telemetry.log import Log

_SERVICE_S, _FAREWELL_S = 60, 1


class GateClient:
    def __init__(self, path: Path, label: str, log: Log) -> None:
        self._connections = AsyncConnections(path, _SERVICE_S, raw=True)
        self._label = label
        self._log = log
        self._reachable = True

    async def __aenter__(self) -> "GateClient":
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
            answer = await self._connections.ask(call, body)
        except UnreachableError as error:
            if self._reachable or call.route != "tools":  # the periodic look would fill the log
                self._log("error", "service_unreachable", message=str(error))
            self._reachable = False
            reply = replies.refusal(call.route, "unavailable", "the Schemaward service cannot be reached")
            return Decision(False, "unavailable", "", None, [], [], reply=reply)
        self._reachable = True
        return answer
