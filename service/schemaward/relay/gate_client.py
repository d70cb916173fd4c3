"""A proxy's way to the gate of a service. While that is gone, it refuses."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from ..api import replies
from ..api.answers import Answer, Decision, Report
from ..api.calls import Call
from ..api.errors import UnreachableError
from ..client.async_connections import AsyncConnections
from ..telemetry.log import Log

_SERVICE_S, _FAREWELL_S = 60, 1
_BETWEEN_TRIES_S = 2


class GateClient:
    """It serves one label. `start` blocks until the service runs, for one that this proxy may start."""

    def __init__(self, path: Path, label: str, log: Log, start: Callable[[], None] | None = None) -> None:
        self._start = start
        self._starting, self._has_started = asyncio.Lock(), False
        self._connections = AsyncConnections(path, _SERVICE_S, raw=True)
        self._label = label
        self._log = log
        self._reachable = True
        # The last listing, for a service that has been restarted.
        self._listing: tuple[Call, bytes] | None = None
        self._listing_lock = asyncio.Lock()
        self._on_change: Callable[[], None] | None = None

    async def __aenter__(self) -> "GateClient":
        self._following = asyncio.create_task(self._follow())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._following.cancel()
        with contextlib.closing(self._connections), contextlib.suppress(UnreachableError, TimeoutError):
            await asyncio.wait_for(self._connections.ask(Call("forget", self._label), b""), _FAREWELL_S)

    @contextlib.contextmanager
    def watching(self, label: str, on_change: Callable[[], None]) -> Iterator[None]:
        self._on_change = on_change
        try:
            yield
        finally:
            self._on_change = None

    async def ask(self, call: Call, body: bytes) -> Answer:
        if call.route == "listing":
            async with self._listing_lock:
                answer = await self._ask(call, body)
                self._listing = (call, body) if isinstance(answer, Report) else self._listing
                return answer
        answer = await self._ask(call, body)
        if type(answer) is Decision and answer.verdict == "unknown_server" and self._listing:
            async with self._listing_lock:
                await self._ask(*self._listing)
            answer = await self._ask(call, body)
        return answer

    async def _follow(self) -> None:
        """The service holds each of these requests until something has changed. The first shows that it is there."""
        seen = None
        while True:
            answer = await self._ask(Call("changes", self._label, digest=seen), b"")
            assert isinstance(answer, Decision)
            if answer.id and answer.id != seen and self._on_change:
                self._on_change()
            seen = answer.id if answer else None
            if not answer:
                await asyncio.sleep(_BETWEEN_TRIES_S)

    async def _start_service(self, *, only_once: bool) -> None:
        async with self._starting:
            if self._start and not (only_once and self._has_started):
                await asyncio.to_thread(self._start)
            self._has_started = True

    async def _ask(self, call: Call, body: bytes) -> Answer:
        try:
            if not self._has_started:  # one that runs may be of an older installation
                await self._start_service(only_once=True)
            try:
                answer = await self._connections.ask(call, body)
            except UnreachableError as error:
                if not self._start or isinstance(error.__cause__, TimeoutError):
                    raise
                await self._start_service(only_once=False)
                answer = await self._connections.ask(call, body)
        except UnreachableError as error:
            if self._reachable or call.route != "changes":
                self._log("error", "service_unreachable", message=str(error))
            self._reachable = False
            reply = replies.refusal(call.route, "unavailable", "the Schemaward service cannot be reached")
            return Decision(False, "unavailable", "", None, [], [], reply=reply)
        self._reachable = True
        return answer
