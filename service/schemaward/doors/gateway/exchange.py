"""One host's HTTP request to the gateway, and the JSON body or event stream that answers it."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

from ...api import replies
from ...api.answers import STATUS, Decision, Throttled
from ...api.callers import Caller
from ...config.settings import Limits
from ...protocol.headers import SESSION
from ...protocol.messages import (
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    ORDINARY_BYTES,
    PARSE_ERROR,
    BadMessageError,
    Id,
    Message,
    error_response,
    response,
)
from ...relay.inbox import is_ordinary, read_message
from ...relay.peer import ToHost
from ...shares.account import Account
from ...shares.memory import NO_ROOM, Holding
from ...upstream.lines import longest_line
from ...upstream.upstream import Incoming, weight
from .corking import Corked

Headers = Iterable[tuple[bytes, bytes]]

KEEP_ALIVE_S = 15
_JSON = (b"content-type", b"application/json")
_EVENTS = ((b"content-type", b"text/event-stream"), (b"cache-control", b"no-store"), (b"x-accel-buffering", b"no"))
# From 2026-07-28 the HTTP status also tells these errors.
_STATUS_BY_CODE = {METHOD_NOT_FOUND: 404} | dict.fromkeys(
    (PARSE_ERROR, INVALID_REQUEST, replies.INVALID_PARAMS, replies.HEADER_MISMATCH, -32021, -32022), 400
)
_TOLD_BY_STATUS = ("unauthenticated", "forbidden")
_MOST_QUEUED = 4096


class RejectedError(Exception):
    """A request that reaches no relay."""

    def __init__(
        self,
        status: int,
        reason: str,
        code: int = INVALID_REQUEST,
        request_id: Id | None = None,
        headers: Headers = (),
        data: Any = None,
    ) -> None:
        super().__init__(reason)
        self.status, self.request_id = status, request_id
        self._error = code, reason, data
        self.headers = [*headers, *([(b"retry-after", b"1")] if status == 503 else [])]

    @property
    def body(self) -> bytes:
        return error_response(self.request_id, *self._error)


class Exchange:
    """The bytes that it holds, coming or going, are charged to its `account`, which is set once its caller is known."""

    account: Account

    def __init__(self, scope: dict[str, Any], receive: Any, send: Any, limits: Limits) -> None:
        self._connection, self._receive, self._send = scope["connection"], receive, send
        self._limits = limits
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1").strip(" \t")
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        self.source: str | None = scope["client"] and scope["client"][0]
        self.caller: Caller | None = None
        self.more_headers: list[tuple[bytes, bytes]] = []
        # The id that the response gives out, unless it is an error.
        self.new_session: str | None = None
        self.is_open = True
        self.is_streaming = False
        self._unsent: Holding | None = None
        self._queue: deque[ToHost] = deque()
        self._wake: asyncio.Future[None] | None = None
        self._connection.on_close = self.end

    @property
    def takes_events(self) -> bool:
        accepted = self.headers.get("accept", "*/*")
        return self.is_open and ("text/event-stream" in accepted or "*/*" in accepted)

    async def message(self) -> Message | BadMessageError:
        incoming = await self._body(longest_line(self._limits))
        if is_ordinary(incoming):
            self.account.turns.note(self.account.name(of_server=False))
        return await read_message(incoming, self.account, from_server=False)

    async def _body(self, cap: int) -> Incoming:
        chunks, size, holding, timer = [], 0, self.account.holding(), None
        too_large = f"the body is over {cap} bytes (limits.result_bytes)"
        if int(self.headers.get("content-length", 0)) > cap:
            raise RejectedError(413, too_large, headers=[(b"connection", b"close")])
        try:
            while True:
                if not timer and self._connection.cycle.more_body:
                    timer = self._abort_later()
                event = await self._receive()
                chunks.append(chunk := event.get("body", b""))
                if (size := size + len(chunk)) > cap:
                    raise RejectedError(413, too_large, headers=[(b"connection", b"close")])
                if not holding.resize(weight(size)):
                    raise RejectedError(503, NO_ROOM, replies.INTERNAL_ERROR)
                if not event.get("more_body"):
                    break
                if size > ORDINARY_BYTES:  # uvicorn reads little more of it meanwhile
                    await self.account.turn(of_server=False)
        except RejectedError:
            chunks.clear()  # the traceback would keep them while the answer is sent
            holding.force(0)
            raise
        finally:
            if timer:
                timer.cancel()
        if not self._connection.pipeline and not self._connection.transport.is_closing():
            self._connection.flow.resume_reading()  # or a disconnect would go unnoticed
        return Incoming(b"".join(chunks), holding)

    def put(self, message: ToHost) -> None:
        """A host that does not read loses its own stream, and holds up nobody."""
        if (
            self.is_open
            and len(self._queue) < _MOST_QUEUED
            and self._hold(len(message.text), is_owed=not message.method)
        ):
            self._queue.append(message)
            self._rouse()
        elif self.is_open:
            self._connection.transport.abort()
            self.end()

    def end(self) -> None:
        """What is queued is still sent."""
        self.is_open = False
        self._rouse()

    def release(self) -> None:
        self.is_open = False
        if self._connection.on_close == self.end:
            self._connection.on_close = None
        self._queue.clear()
        self._unsent = None

    async def answer(self, status: int, body: bytes = b"", headers: Headers = ()) -> None:
        length = (b"content-length", b"%d" % len(body))
        if body and (cycle := self._send.__self__).scope["method"] == "POST":
            cycle.transport = Corked(cycle.transport)
        await self._start(status, [*([_JSON] if body else []), length, *headers])
        await self._write(body, more=False)

    async def refuse(self, decision: Decision, request_id: Id | None = None) -> None:
        await self.answer(STATUS[decision.verdict], response(request_id, decision.reply), _headers_of(decision))

    async def take_verdict(self) -> None:
        """Answer a notification or a response, which the relay has either taken or refused by now."""
        await (self.answer(400, self._queue[0].text) if self._queue else self.answer(202))

    async def relay(
        self, *, stateless: bool, may_begin: Callable[[], bool], is_admitted: Callable[[], Awaitable[bool]] | None
    ) -> ToHost | None:
        """Send what is put, until the response, which it returns. The status waits for the first message.

        While nothing comes, `may_begin` says whether every gate has been passed, and `is_admitted` whether the
        token of a standing stream still holds.
        """
        checked_at = time.time()
        expires_at = self.caller.expires_at if self.caller and is_admitted else float("inf")
        while True:
            if not self._queue and self.is_open:
                await self._wait(min(checked_at + KEEP_ALIVE_S, expires_at))
            now = time.time()
            if now >= min(checked_at + KEEP_ALIVE_S, expires_at):
                checked_at = now
                if is_admitted and not await is_admitted():
                    return None
                if not self._queue and self.takes_events and may_begin():
                    await self._write_event(b":\n\n")
            if self._queue:
                message = self._queue.popleft()
                if not message.method:
                    await self.finish(message, stateless=stateless)
                    return message
                await self._write_event(b"event: message\ndata: %b\n\n" % message.text)
                self._hold(-len(message.text), is_owed=True)
            elif not self.is_open:
                return None

    async def begin_stream(self) -> None:
        await self._write_event(b":\n\n")

    async def finish(self, last: ToHost, *, stateless: bool = False) -> None:
        if last.error_code is not None:
            self.new_session = None
        if self.is_streaming or not last.text:
            await self._write_event(b"event: message\ndata: %b\n\n" % last.text if last.text else b"", more=False)
        elif last.is_overloaded:
            await self.answer(503, last.text, [(b"retry-after", b"1")])
        elif isinstance(last.refusal, Throttled):
            await self.answer(429, last.text, _headers_of(last.refusal))
        elif (refusal := last.refusal) is not None and refusal.verdict in _TOLD_BY_STATUS:
            await self.answer(STATUS[refusal.verdict], last.text, _headers_of(refusal))
        else:
            is_unread = last.about is not None and last.about.id is None
            await self.answer(
                400 if is_unread else _STATUS_BY_CODE.get(last.error_code or 0, 200) if stateless else 200, last.text
            )

    async def _wait(self, until: float) -> None:
        loop = asyncio.get_running_loop()
        self._wake = loop.create_future()
        timer = loop.call_later(until - time.time(), self._rouse)
        try:
            await self._wake
        finally:
            timer.cancel()

    def _rouse(self) -> None:
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    async def _write_event(self, data: bytes, *, more: bool = True) -> None:
        if not self.is_streaming:
            self.is_streaming = True
            await self._start(200, _EVENTS)
        await self._write(data, more=more)

    async def _start(self, status: int, headers: Headers) -> None:
        headers = [*headers, *self.more_headers]
        if self.new_session:
            headers.append((SESSION.encode(), self.new_session.encode()))
        await self._bounded({"type": "http.response.start", "status": status, "headers": headers})

    async def _write(self, body: bytes, *, more: bool) -> None:
        await self._bounded({"type": "http.response.body", "body": body, "more_body": more})
        if not more and self._connection.flow.write_paused:  # its bytes count until they have been read
            timer = self._abort_later()
            await self._connection.flow.drain()
            timer.cancel()

    async def _bounded(self, event: dict[str, Any]) -> None:
        if self._connection.transport.is_closing():
            return self.end()
        timer = self._abort_later() if self._connection.flow.write_paused else None
        with suppress(OSError, RuntimeError):  # the host has gone, and `end` has been called
            await self._send(event)
        return timer.cancel() if timer else None

    def _abort_later(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self._limits.request_ms / 1000, self._connection.transport.abort)

    def _hold(self, more: int, *, is_owed: bool) -> bool:
        """A response is owed: its request has run, and its bytes were admitted as they came from the server."""
        unsent = self._unsent = self._unsent or self.account.holding()
        if is_owed:
            unsent.force(unsent.size + more)
            return True
        return unsent.size + more <= 2 * longest_line(self._limits) and unsent.resize(unsent.size + more)


def _headers_of(refusal: Decision) -> Headers:
    if refusal.challenge:
        yield b"www-authenticate", refusal.challenge.encode()
    if refusal.retry_after_s:
        yield b"retry-after", b"%d" % refusal.retry_after_s
