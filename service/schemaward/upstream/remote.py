"""Carries one relay's messages to a server over Streamable HTTP, in either era."""

import asyncio
import re
from collections.abc import Coroutine
from contextlib import aclosing, suppress
from typing import Any

import httpx2

from schemaward_inspect.text import quoted

from ..api.calls import STATELESS
from ..api.errors import NotRunError, ServerError
from ..mcp.actions import ToServer
from ..mcp.headers import SESSION, VERSION, mirroring
from ..mcp.own_requests import CANCELLED
from ..mcp.peer import LISTEN
from ..mcp.pending import Request
from ..telemetry.log import Log
from .answers import (
    LONGEST_ERROR,
    OLD_TRANSPORT,
    body_of,
    content_type,
    events_of,
    http_error,
    is_mcp_error,
    says_session_is_lost,
)
from .events import EventReader
from .handshake import Handshake
from .http_client import POST_HEADERS, HttpClient
from .upstream import Sink

_EVENTS = "text/event-stream"
_is_header_word = re.compile(r"[!-~]{1,4096}").fullmatch
_FIRST_RETRY_S, _LEAST_RETRY_S, _LONGEST_RETRY_S = 0.5, 0.05, 30
_MOST_FRUITLESS_RESUMPTIONS = 3
_MOST_NOTICES = 1024
_FAREWELL_S = 2


class _ForgottenError(NotRunError):
    """The server does not know the session."""


class RemoteServer:
    status = 0

    def __init__(self, client: HttpClient, cap: int, timeout_s: float, log: Log) -> None:
        self._client = client
        self.cap = cap
        self._timeout_s = timeout_s
        self._log = log
        self._handshake = Handshake()
        self._session: str | None = None
        self._revision: str | None = None
        self._renewing = asyncio.Lock()
        self._renewals = 0
        self._requests: dict[Request, asyncio.Task[None]] = {}
        # Notifications and responses go one after another, and a request waits for those before it.
        self._notices: dict[asyncio.Task[None], int] = {}
        self._listening: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._running, self._stopped = asyncio.Event(), asyncio.Event()

    @property
    def backed_up(self) -> bool:
        return len(self._notices) > _MOST_NOTICES or sum(self._notices.values()) > self.cap

    def send(self, message: ToServer) -> None:
        request, earlier = message.about, next(reversed(self._notices), None)
        if self._stopped.is_set() or (message.provoked and self.backed_up):
            return
        self._revision = message.revision
        self._handshake.note(message)
        if request and message.method not in ("", CANCELLED):
            self._requests[request] = self._start(self._ask(message, request, earlier, self._renewals))
            return
        if request and message.method == CANCELLED:
            if running := self._requests.pop(request, None):
                running.cancel()
            if _is_stateless(message):  # the disconnect says it
                return
        task = self._start(self._tell(message, earlier))
        self._notices[task] = len(message.text)
        task.add_done_callback(self._notices.pop)

    async def drain(self) -> None:
        while self.backed_up:
            await asyncio.wait(self._notices, return_when=asyncio.FIRST_COMPLETED)

    async def run(self, sink: Sink) -> bool:
        self._sink = sink
        self._running.set()
        await self._stopped.wait()
        return True

    async def stop(self, grace_s: float) -> bool:
        awaited = [
            task for request, task in self._requests.items() if not request.answered and request.method != LISTEN
        ]
        if grace_s and (awaited or self._notices):
            await asyncio.wait([*awaited, *self._notices], timeout=grace_s)
        for task in self._tasks:
            task.cancel()
        headers, self._session = self._session_headers(), None
        if SESSION in headers:
            with suppress(ServerError, TimeoutError):
                async with asyncio.timeout(_FAREWELL_S), self._client.request("DELETE", headers, in_background=True):
                    pass
        self._stopped.set()
        return True

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _ask(
        self, message: ToServer, request: Request, earlier: asyncio.Task[None] | None, renewals: int
    ) -> None:
        try:
            await self._running.wait()
            if earlier:
                await asyncio.wait([earlier])
            reader = EventReader(self.cap)
            try:
                if not await self._post_in_session(message, request, reader, renewals):
                    return
            except ServerError as error:
                if not isinstance(error.__context__, httpx2.TransportError) or not reader.last_id:
                    raise
            await self._resume(message, request, reader)
        except ServerError as error:
            await self._sink.flush()
            if not request.answered:
                self._log("warning", "server_failed", server=self._client.endpoint.origin, message=str(error))
                self._sink.failed(request, str(error), False if isinstance(error, NotRunError) else None)
        finally:
            if self._requests.get(request) is asyncio.current_task():
                del self._requests[request]

    async def _tell(self, message: ToServer, earlier: asyncio.Task[None] | None) -> None:
        await self._running.wait()
        if earlier:
            await asyncio.wait([earlier])
        try:
            async with asyncio.timeout(self._timeout_s):
                await self._post(message, None, EventReader(self.cap))
        except (ServerError, TimeoutError) as error:
            self._log(
                "warning", "server_failed", server=self._client.endpoint.origin, message=str(error) or "timed out"
            )

    async def _post_in_session(self, message: ToServer, request: Request, reader: EventReader, renewals: int) -> bool:
        """False if a call was handed back unsent: it was checked against the tools of a session that has ended."""
        is_call = message.method == "tools/call"
        async with self._renewing:
            session = self._session
        if not is_call or renewals == self._renewals:
            try:
                await self._post(message, request, reader)
                return True
            except _ForgottenError:
                await self._renew(session)
        if is_call:
            self._sink.renewed(message)
        else:
            await self._post(message, request, reader)
        return not is_call

    async def _renew(self, forgotten: str | None) -> None:
        async with self._renewing:
            if self._session != forgotten:
                return
            try:
                async with asyncio.timeout(self._timeout_s):
                    for message in self._handshake.again():
                        await self._post(message, None, EventReader(self.cap))
            except (ServerError, TimeoutError) as error:
                self._session = forgotten
                raise NotRunError(f"the server forgot the session, and a new one failed: {error}") from None
            self._renewals += 1
        self._log("info", "session_renewed", server=self._client.endpoint.origin)
        self._sink.renewed(None)

    async def _post(self, message: ToServer, request: Request | None, reader: EventReader) -> None:
        headers, is_greeting = POST_HEADERS | self._headers_for(message), message.method == "initialize"
        async with self._client.request("POST", headers, message.text, in_background=request is None) as response:
            if not response.is_success:
                return await self._refused(response, message, request, SESSION in headers)
            if is_greeting:
                self._session = session if _is_header_word(session := response.headers.get(SESSION, "")) else None
            elif message.method == "notifications/initialized":
                if self._listening:
                    self._listening.cancel()
                self._listening = self._start(self._listen())
            if request or self._handshake.marker in message.text:
                await self._read(response, request, reader, until_answered=True)
            elif content_type(response) != _EVENTS:
                await body_of(response, LONGEST_ERROR, self._timeout_s)
        return None

    async def _refused(
        self, response: httpx2.Response, message: ToServer, request: Request | None, in_session: bool
    ) -> None:
        body, status = b"", response.status_code
        with suppress(ServerError):
            body = await body_of(response, LONGEST_ERROR, self._timeout_s)
        if in_session and says_session_is_lost(status, body, request and request.wire_id):
            raise _ForgottenError("the server does not know the session")
        if message.method == "initialize" and status in (400, 404, 405) and await self._speaks_old_transport():
            raise NotRunError(OLD_TRANSPORT)
        if request and status in (400, 404) and is_mcp_error(body):
            await self._sink.put(body, request)
            await self._sink.flush()
        if not request or not request.answered:
            raise http_error(response)

    async def _read(
        self, response: httpx2.Response, request: Request | None, reader: EventReader, *, until_answered: bool
    ) -> None:
        counting = self._client.unfinished.counting(self.cap)
        if (kind := content_type(response)) == "application/json":
            with counting as holds:
                await self._deliver(await body_of(response, self.cap, self._timeout_s, holds), request)
        elif kind == _EVENTS:
            # A stream that ends with its answer leaves the connection for the next call. One that lingers is closed.
            with suppress(TimeoutError), counting as holds:
                async with (
                    asyncio.timeout(None) as lingering,
                    aclosing(events_of(response, reader, self._timeout_s, holds)) as events,
                ):
                    async for event in events:
                        if event.kind == b"endpoint":
                            raise NotRunError(OLD_TRANSPORT)
                        if event.kind == b"message" and await self._deliver(event.data, request) and until_answered:
                            lingering.reschedule(lingering.when() or asyncio.get_running_loop().time() + _FIRST_RETRY_S)
        else:
            raise ServerError(
                f"the server answered HTTP {response.status_code} with {quoted(kind)}, not with JSON or events"
            )

    async def _deliver(self, data: bytes, request: Request | None) -> bool:
        """Whether that answered the request."""
        if request is None and self._handshake.marker in data:
            if is_mcp_error(data) and b'%b-0"' % self._handshake.marker in data:
                raise ServerError("it refused initialize")
            return True
        await self._sink.put(data, request)
        await self._sink.flush()
        return bool(request and request.answered)

    async def _resume(self, message: ToServer, request: Request, reader: EventReader) -> None:
        """Ask for the rest of a stream that ended early. The request itself is never sent again."""
        fruitless = 0
        while (
            not request.answered
            and reader.last_id
            and not _is_stateless(message)
            and fruitless < _MOST_FRUITLESS_RESUMPTIONS
        ):
            last_id = reader.last_id
            await asyncio.sleep(_pause(reader.retry_s))
            with suppress(ServerError):
                await self._get(request, reader)
            fruitless = fruitless + 1 if reader.last_id == last_id else 0
        if not request.answered:
            raise ServerError("the server's answer ended without a response")

    async def _listen(self) -> None:
        """Keep the stream open on which a server sends what belongs to no request."""
        loop, reader, failures = asyncio.get_running_loop(), EventReader(self.cap), 0
        while True:
            began = loop.time()
            with suppress(ServerError):
                if await self._get(None, reader) in (400, 404, 405, 406):
                    return
            failures = 0 if loop.time() - began > _LONGEST_RETRY_S else failures + 1
            await asyncio.sleep(
                max(_pause(reader.retry_s), min(_LEAST_RETRY_S * 2 ** min(failures, 10), _LONGEST_RETRY_S))
            )

    async def _get(self, request: Request | None, reader: EventReader) -> int:
        headers = (
            {"accept": _EVENTS}
            | self._session_headers()
            | ({"last-event-id": reader.last_id} if reader.last_id else {})
        )
        async with self._client.request("GET", headers, in_background=True) as response:
            if response.is_success:
                await self._read(response, request, reader, until_answered=request is not None)
            return int(response.status_code)

    async def _speaks_old_transport(self) -> bool:
        with suppress(ServerError, TimeoutError):
            async with (
                asyncio.timeout(_FAREWELL_S),
                self._client.request("GET", {"accept": _EVENTS}, in_background=True) as response,
                aclosing(events_of(response, EventReader(LONGEST_ERROR), _FAREWELL_S)) as events,
            ):
                return (first := await anext(events, None)) is not None and first.kind == b"endpoint"
        return False

    def _headers_for(self, message: ToServer) -> dict[str, str]:
        if message.method == "initialize":
            return {}
        if not _is_stateless(message):
            return self._session_headers()
        request = message.about if message.method else None
        standard = mirroring(message.method, request and request.name) if message.method else {}
        return _version_header(message.revision) | standard | ((request and request.headers) or {})

    def _session_headers(self) -> dict[str, str]:
        return _version_header(self._revision) | ({SESSION: self._session} if self._session else {})


def _version_header(revision: str | None) -> dict[str, str]:
    return {VERSION: revision} if revision and _is_header_word(revision) else {}


def _is_stateless(message: ToServer) -> bool:
    return bool(message.about and message.about.revision) or (message.revision or "") >= STATELESS


def _pause(retry_s: float | None) -> float:
    return _FIRST_RETRY_S if retry_s is None else min(max(retry_s, _LEAST_RETRY_S), _LONGEST_RETRY_S)
