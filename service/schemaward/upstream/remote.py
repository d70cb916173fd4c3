"""Carries one session's messages to a server over Streamable HTTP, in either era."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from aiohttp import ClientResponse
from yarl import URL

from schemaward_inspect.text import quoted
from schemaward_worker.jsontext.decoding import UnreadableError
from schemaward_worker.jsontext.outline import outlining, source

from ..api.errors import NotRunError, ServerError
from ..protocol.events import EventReader
from ..protocol.headers import SESSION, is_header_word, stateless_headers, version_header
from ..protocol.messages import BOUNDS, CANCELLED, INITIALIZED, LISTEN, Id
from ..shares.account import Account
from ..telemetry.log import Log
from .answers import (
    EVENTS,
    LONGEST_ERROR,
    OLD_TRANSPORT,
    body_of,
    content_type,
    http_error,
    is_mcp_error,
    is_turned_away,
    messages_of,
    reason_of,
    says_session_is_lost,
)
from .cookies import Cookies
from .handshake import Handshake
from .http_client import NOT_HTTP, POST_HEADERS, BrokenError, HttpClient
from .upstream import Incoming, Outgoing, RemoteSession, RemoteSink, RenewedError

_is_array = re.compile(rb"\s*\[").match
_FIRST_RETRY_S, _LEAST_RETRY_S, _LONGEST_BACKOFF_S = 0.5, 0.05, 30
_MOST_FRUITLESS_RESUMPTIONS = 3
_MOST_NOTICES = 1024
_FAREWELL_S = 2


class _ForgottenError(NotRunError):
    """The server does not know the session."""


class RemoteServer:
    """Without `keeps_cookies`, its requests are those of many clients that cannot be told apart."""

    status = 0

    def __init__(
        self, client: HttpClient, cap: int, timeout_s: float, account: Account, log: Log, *, keeps_cookies: bool = True
    ) -> None:
        self._client = client
        self.cap = cap
        self._timeout_s = timeout_s
        self._account, self._log = account, log
        self._cookies = Cookies() if keeps_cookies else None
        # Those that say who calls, for whatever is no caller's own request.
        self.caller_headers: dict[str, str] = {}
        self._handshake = Handshake()
        self._session: str | None = None
        self._revision: str | None = None
        self._renewing = asyncio.Lock()
        self._renewals = 0
        self._awaited: set[asyncio.Future[Any]] = set()
        # Notifications and responses go one after another, and a request waits for those before it.
        self._notices: dict[asyncio.Task[Any], int] = {}
        self._listening: asyncio.Task[Any] | None = None
        self._stopped = asyncio.Event()
        # Another process will go on with the session, so it is not ended.
        self.keep_session_on_stop = False

    def saved(self) -> RemoteSession:
        cookies = self._cookies.saved() if self._cookies else []
        return RemoteSession(self._session, self._revision, self._handshake.saved(), cookies)

    def resume(self, saved: RemoteSession) -> None:
        """Before `run`."""
        self._session = saved.id if is_header_word(saved.id or "") else None
        self._revision = saved.revision
        self._handshake.resume(saved.handshake, saved.revision)
        if self._cookies:
            self._cookies.keep(saved.cookies, URL(self._client.endpoint.url))

    @property
    def backed_up(self) -> bool:
        return bool(self._notices) and (len(self._notices) > _MOST_NOTICES or sum(self._notices.values()) > self.cap)

    async def carry(self, request: Outgoing) -> None:
        assert request.settled
        self._revision, renewals = request.revision, self._renewals
        self._handshake.note(request)
        if request.method != LISTEN:
            self._awaited.add(request.settled)
        try:
            if self._notices:
                await asyncio.wait([next(reversed(self._notices))])
            await self._ask(request, renewals)
        except ServerError as error:
            if not _is_settled(request):
                if not isinstance(error, RenewedError):
                    self._note_failure(error)
                raise
        finally:
            self._awaited.discard(request.settled)

    def tell(self, message: Outgoing) -> None:
        # From 2026-07-28 the disconnect cancels.
        if (message.provoked and self.backed_up) or (message.method == CANCELLED and message.is_stateless):
            return
        self._revision = message.revision
        self._handshake.note(message)
        earlier = next(reversed(self._notices), None)
        if not self._stopped.is_set() and (task := self._sink.spawn(self._tell(message, earlier))):
            self._notices[task] = len(message.text)
            task.add_done_callback(self._notices.pop)

    async def drain(self) -> None:
        while self.backed_up:
            await asyncio.wait(self._notices, return_when=asyncio.FIRST_COMPLETED)

    async def run(self, sink: RemoteSink) -> bool:
        self._sink = sink
        if self._handshake.has_greeting:  # it was resumed
            self._listen_afresh()
        try:
            await self._stopped.wait()
        finally:
            self._handshake.forget()
        return True

    async def stop(self, grace_s: float) -> bool:
        if grace_s and (self._awaited or self._notices):
            await asyncio.wait([*self._awaited, *self._notices], timeout=grace_s)
        for task in filter(None, [*self._notices, self._listening]):
            task.cancel()
        headers, self._session = self._session_headers() | self.caller_headers, None
        if SESSION in headers and not self.keep_session_on_stop:
            with suppress(ServerError, TimeoutError):
                async with asyncio.timeout(_FAREWELL_S):
                    (await self._client.request("DELETE", headers, None, self._cookies, in_background=True)).release()
        self._stopped.set()
        return True

    async def _ask(self, request: Outgoing, renewals: int) -> None:
        """A call is never sent in another session than the one whose tools it was checked against."""
        is_call, reader = request.method == "tools/call", EventReader(self.cap)
        if self._renewing.locked():
            async with self._renewing:
                pass
        if is_call and renewals != self._renewals:
            raise RenewedError
        try:
            try:
                renewals = self._renewals
                await self._post(request, reader)
            except _ForgottenError:
                await self._renew(renewals)
                if is_call:
                    raise RenewedError from None
                await self._post(request, reader)
        except BrokenError:
            if not reader.last_id:
                raise
        if not _is_settled(request):
            await self._resume(request, reader)

    async def _tell(self, message: Outgoing, earlier: asyncio.Task[Any] | None) -> None:
        if earlier:
            await asyncio.wait([earlier])
        try:
            async with asyncio.timeout(self._timeout_s):
                await self._post(message, EventReader(self.cap))
        except (ServerError, TimeoutError) as error:
            self._note_failure(error)

    def _note_failure(self, error: Exception) -> None:
        endpoint, message = self._client.endpoint, str(error) or "timed out"
        self._log("warning", "server_failed", server=endpoint.origin, name=endpoint.name, message=message)

    async def _renew(self, renewals: int) -> None:
        """Begin a new session, unless that has been done since there had been `renewals`."""
        async with self._renewing:
            if self._renewals != renewals:
                return
            forgotten = self._session
            try:
                async with asyncio.timeout(self._timeout_s):
                    for message in self._handshake.again():
                        await self._post_again(message)
            except BaseException as error:
                self._session = forgotten
                if isinstance(error, ServerError | TimeoutError):
                    raise NotRunError(f"the server forgot the session, and a new one failed: {error}") from None
                raise
            self._renewals += 1
        self._log("info", "session_renewed", server=self._client.endpoint.origin)
        self._sink.server_renewed()

    async def _post_again(self, message: Outgoing) -> None:
        """A session is of use without a log level or a subscription that its server will not take."""
        try:
            await self._post(message, EventReader(self.cap))
        except ServerError as error:
            if message.method in ("initialize", INITIALIZED):
                raise
            self._note_failure(error)

    async def _post(self, message: Outgoing, reader: EventReader) -> None:
        is_greeting = message.method == "initialize"
        in_session = not is_greeting and not message.is_stateless and self._handshake.has_greeting
        sent_in = self._session
        own = message.caller.headers if message.caller and message.settled else self.caller_headers
        response = await self._client.request(
            "POST",
            {**POST_HEADERS, **self._headers_for(message), **own, **(message.passed_on or {})},
            message.text,
            self._cookies,
            in_background=message.settled is None and not is_greeting,
            in_session=in_session,
        )
        reader_owns_response = False
        try:
            if response.status >= 300:
                return await self._refused(response, message, in_session)
            if is_greeting or (in_session and SESSION in response.headers and self._session == sent_in):
                self._session = session if is_header_word(session := response.headers.get(SESSION, "")) else None
            if message.method == INITIALIZED:
                self._listen_afresh()
            if message.settled and response.status in (202, 204) and self._listening:
                await self._await_elsewhere(message, f"the server answered HTTP {response.status}, and has no stream")
            elif message.settled or self._handshake.marker in message.text:
                reader_owns_response = await self._read(response, message, reader)
            elif content_type(response) != EVENTS:
                await body_of(response, LONGEST_ERROR, self._timeout_s, self._account)
        finally:
            if not reader_owns_response:
                response.release()
        return None

    async def _refused(self, response: ClientResponse, message: Outgoing, in_session: bool) -> None:
        incoming = await reason_of(response, self.cap, self._timeout_s, self._account)
        body, status = incoming.data, response.status
        if in_session and self._is_forgotten(status, body, message.id):
            raise _ForgottenError(f"the server answered HTTP {status}, as it does not know the session")
        if message.method == "initialize" and status in (400, 404, 405) and await self._speaks_old_transport():
            raise NotRunError(OLD_TRANSPORT)
        if message.settled and is_mcp_error(body):
            message.was_turned_away = is_turned_away(status)
            await self._sink.from_exchange(incoming, message)
        if not _is_settled(message):
            raise http_error(response)

    def _is_forgotten(self, status: int, body: bytes, request_id: Id | None = None) -> bool:
        has_id = self._session is not None or status != 404
        return has_id and says_session_is_lost(status, body, request_id, token_is_new=self._client.was_just_issued())

    async def _read(self, response: ClientResponse, request: Outgoing, reader: EventReader) -> bool:
        """Deliver what answers `request`. True if the rest of the response is being read by another task."""
        if (kind := content_type(response)).startswith("application/json"):
            body = await body_of(response, self.cap, self._timeout_s, self._account)
            for incoming in await self._unbatched(body) if _is_array(body.data) else [body]:
                await self._deliver(incoming, request)
            return False
        if kind != EVENTS:
            raise ServerError(
                f"the server answered HTTP {response.status} with {quoted(kind)}, not with JSON or events"
            )
        messages = messages_of(response, reader, self._timeout_s, self._account)

        # A callback that is due cannot be removed, and it is due as soon as this stream itself has answered.
        is_waiting = request.method != LISTEN

        def answered_elsewhere(_: object) -> None:
            if is_waiting:
                response.close()

        if request.settled:
            request.settled.add_done_callback(answered_elsewhere)
        try:
            async for incoming in messages:
                if await self._deliver(incoming, request):
                    break
        except BaseException:
            await messages.aclose()
            raise
        finally:
            is_waiting = False
            if request.settled:
                request.settled.remove_done_callback(answered_elsewhere)
        if response.content.is_eof():
            await messages.aclose()
            return False
        return self._sink.spawn(self._linger(response, messages)) is not None

    async def _linger(self, response: ClientResponse, messages: AsyncGenerator[Incoming, None]) -> None:
        """A stream that ends with its answer leaves the connection for the next call. One that goes on is closed."""
        with suppress(ServerError, TimeoutError):
            async with response, aclosing(messages), asyncio.timeout(_FIRST_RETRY_S):
                async for incoming in messages:
                    await self._sink.from_server(incoming)

    async def _unbatched(self, body: Incoming) -> list[Incoming]:
        """The TypeScript SDK takes an array of messages."""
        with suppress(UnreadableError):
            items = await self._account.in_turns(
                outlining(body.data, [None], BOUNDS._replace(items=64)), of_server=True
            )
            return [Incoming(source(each), body.holding) for each in items] if isinstance(items, list) else [body]
        return [body]

    async def _deliver(self, incoming: Incoming, request: Outgoing) -> bool:
        """Whether that answered the request."""
        data = incoming.data
        if request.settled is None and self._handshake.marker in data:
            if request.method == "initialize" and is_mcp_error(data):
                raise ServerError("it refused initialize")
            return True
        await self._sink.from_exchange(incoming, request)
        return _is_settled(request)

    async def _await_elsewhere(self, request: Outgoing, otherwise: str, timeout_s: float | None = None) -> None:
        """Some servers respond on the stream that belongs to no request."""
        assert request.settled
        if listening := self._listening:
            await asyncio.wait([request.settled, listening], timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
        if not request.settled.done():
            raise ServerError(otherwise)

    async def _resume(self, request: Outgoing, reader: EventReader) -> None:
        """Ask for the rest of a stream that ended early. The request itself is never sent again."""
        fruitless = 0
        while reader.last_id and not request.is_stateless and fruitless < _MOST_FRUITLESS_RESUMPTIONS:
            assert request.settled
            last_id, was_polled = reader.last_id, False
            if (await asyncio.wait([request.settled], timeout=_pause(reader.retry_s)))[0]:
                return
            with suppress(ServerError):
                response, reader_owns_response = await self._get(reader), False
                try:
                    reader_owns_response = response.status == 200 and await self._read(response, request, reader)
                finally:
                    if not reader_owns_response:
                        response.release()
                # A server that gives an interval means to be polled, however long it has nothing to say.
                was_polled = response.status < 300 and reader.retry_s is not None
            if _is_settled(request):
                return
            fruitless = 0 if was_polled or reader.last_id != last_id else fruitless + 1
        await self._await_elsewhere(request, "the server's answer ended without a response", _FIRST_RETRY_S)

    def _listen_afresh(self) -> None:
        if self._listening and self._listening is not asyncio.current_task():
            self._listening.cancel()
        self._listening = self._sink.spawn(self._listen())

    async def _listen(self) -> None:
        """Keep the stream open on which a server sends what belongs to no request."""
        loop, reader, failures, has_worked = asyncio.get_running_loop(), EventReader(self.cap), 0, False
        taking_over_until = loop.time() + _FAREWELL_S
        while True:
            began, renewals, status = loop.time(), self._renewals, 0
            try:
                async with await self._get(reader) as response:
                    status = response.status
                    if status == 200 and content_type(response) == EVENTS:
                        has_worked = True
                        await self._read_shared(response, reader)
                    elif has_worked and self._session and await self._has_forgotten_stream(response):
                        self._sink.spawn(self._renew_unasked(renewals))
                        return
                    elif status < 300 or status in (400, 404, 405, 406):
                        return
            except ServerError as error:
                if str(error).endswith(NOT_HTTP):  # a stream that is merely cut is usual
                    self._note_failure(error)
            if status == 409 and loop.time() < taking_over_until:  # another replica is about to let go of it
                await asyncio.sleep(_LEAST_RETRY_S)
                continue
            is_polled = status == 200 and reader.retry_s is not None
            failures = 0 if is_polled or loop.time() - began > _LONGEST_BACKOFF_S else failures + 1
            backoff_s = min(_LEAST_RETRY_S * 2 ** min(failures, 10), _LONGEST_BACKOFF_S)
            await asyncio.sleep(max(_pause(reader.retry_s), backoff_s))

    async def _has_forgotten_stream(self, response: ClientResponse) -> bool:
        reason = await reason_of(response, LONGEST_ERROR, _FAREWELL_S, self._account)
        return self._is_forgotten(response.status, reason.data)

    async def _read_shared(self, response: ClientResponse, reader: EventReader) -> None:
        async with aclosing(messages_of(response, reader, self._timeout_s, self._account)) as messages:
            async for incoming in messages:
                if not self._handshake.is_answered_by(incoming.data):
                    await self._sink.from_server(incoming)
                del incoming

    async def _renew_unasked(self, renewals: int) -> None:
        try:
            await self._renew(renewals)
        except ServerError as error:
            self._note_failure(error)

    async def _get(self, reader: EventReader) -> ClientResponse:
        resuming = {"last-event-id": reader.last_id} if reader.last_id else {}
        headers = {"accept": EVENTS} | self._session_headers() | self.caller_headers | resuming
        return await self._client.request("GET", headers, None, self._cookies, in_background=True, in_session=True)

    async def _speaks_old_transport(self) -> bool:
        try:
            async with (
                asyncio.timeout(_FAREWELL_S),
                await self._client.request(
                    "GET", {"accept": EVENTS} | self.caller_headers, in_background=True
                ) as response,
                aclosing(messages_of(response, EventReader(LONGEST_ERROR), _FAREWELL_S, self._account)) as messages,
            ):
                await anext(messages, None)
        except (ServerError, TimeoutError) as error:
            return str(error) == OLD_TRANSPORT
        return False

    def _headers_for(self, message: Outgoing) -> dict[str, str]:
        if message.method == "initialize":
            return {}
        if not message.is_stateless:
            return self._session_headers()
        return stateless_headers(message.revision, message.method, message.name, message.headers)

    def _session_headers(self) -> dict[str, str]:
        return version_header(self._revision) | ({SESSION: self._session} if self._session else {})


def _is_settled(request: Outgoing) -> bool:
    return request.settled is not None and request.settled.done()


def _pause(retry_s: float | None) -> float:
    return _FIRST_RETRY_S if retry_s is None else max(retry_s, _LEAST_RETRY_S)
