"""One client's connection: requests in, answers out in the same order, and no client holding more than its share.

It uses no framework, so that it can refuse a body by its length before reading it, and count bytes as they arrive.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from ...api.answers import Answer, Decision
from ...api.calls import Party, bearer_token
from ...api.handover import PATH, PROTOCOL
from ...gate.gate import Gate
from ...shares.memory import NO_ROOM, Holding, Memory, largest_body
from .dispatch import Asked, Handlers
from .responses import CONTINUE, Document, response
from .routing import NO_CALL, Misrouted, Routed, route

_LONGEST_HEAD = 1 << 16
_MOST_PIPELINED = 16
# A connection parses this much at a time, and for this long before the others have their turn.
_SLICE_BYTES, _TURN_S = 1 << 13, 0.002
_UNROUTED = Routed("health", NO_CALL)
_CLOSE = b"Connection: close\r\n"
NEVER = float("inf")


class Site:
    """What the connections of one listener share. `hand_over` takes a copy of a descriptor, or returns False."""

    def __init__(
        self,
        gate: Gate,
        memory: Memory,
        handlers: Handlers,
        hand_over: Callable[[int], bool] | None = None,
        is_from_page: Callable[[bytes, bytes], bool] | None = None,
    ) -> None:
        # Given each header's name and value, where a browser can reach the listener.
        self.is_from_page = is_from_page
        self.gate = gate
        self.memory = memory
        self.handlers, self.served = handlers, frozenset(handlers)
        self.hand_over = hand_over


class _Request:
    __slots__ = (
        "call",
        "cap",
        "chunks",
        "continues",
        "head_only",
        "holding",
        "last",
        "length",
        "oversize",
        "refusal",
        "route",
        "size",
        "target",
        "token",
        "upgrade",
    )

    def __init__(self) -> None:
        self.target = self.upgrade = b""
        self.route, self.call = _UNROUTED
        self.token: str | None = None
        self.chunks: list[bytes] = []
        self.holding: Holding | None = None
        self.size = self.length = self.oversize = 0
        self.cap = (0, "")
        self.continues = self.head_only = self.last = False
        self.refusal: Misrouted | None = None


class Connection(asyncio.Protocol):
    def __init__(
        self, site: Site, opened: Callable[["Connection"], None], ended: Callable[["Connection"], None]
    ) -> None:
        self._site = site
        self._opened, self._ended = opened, ended
        self._parser = HttpRequestParser(self)
        self._request: _Request | None = None
        self._requests: deque[_Request] = deque()
        self._unparsed = memoryview(b"")
        # Bytes that are neither body nor part of a finished head: a head, a trailer or a chunk's extensions.
        self._head_bytes = 0
        self._body_left = 0
        self._reading = self._writable = True
        self._paused = False
        # The first request is being decided without the task below.
        self._with_gate = False
        self._lost = self._client_done = self._finishing = False
        self._loop = asyncio.get_running_loop()
        self._wake: asyncio.Future[None] | None = None
        # When the client must have sent the rest of a request, and when it must have read an answer.
        self._send_by = self._read_by = NEVER

    @property
    def deciding(self) -> bool:
        return bool(self._requests) and self._writable

    def is_overdue(self, now: float) -> bool:
        return self._read_by < now or (self._send_by < now and not self.deciding)

    def abort(self) -> None:
        self._transport.abort()

    def finish(self, deadline: float) -> None:
        """Answer what has begun to arrive, then close."""
        self._send_by = min(self._send_by, deadline)
        self._finishing = True
        if not self._requests and not self._request and not self._unparsed:
            self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._task = self._loop.create_task(self._answer_in_order())
        self._opened(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost = True
        self._stop_reading()
        self._rouse()

    def eof_received(self) -> bool:
        self._client_done = True
        self._stop_reading()
        return bool(self._requests)

    def pause_writing(self) -> None:
        self._writable = False
        self._read_by = min(self._read_by, self._deadline())

    def resume_writing(self) -> None:
        self._writable = True
        self._read_by = NEVER
        self._rouse()

    def data_received(self, data: bytes) -> None:
        if self._reading:
            if len(data) <= _SLICE_BYTES and not self._unparsed and not self._requests:
                self._feed(data)
                if not self._request and len(self._requests) < _MOST_PIPELINED:
                    return
            else:
                self._unparsed = memoryview(bytes(self._unparsed) + data if self._unparsed else data)
            self._parse()

    def _parse(self) -> None:
        """Reading pauses while bytes are left over, or too many requests await their answers."""
        turn_ends = monotonic() + _TURN_S
        while self._unparsed and self._reading and len(self._requests) < _MOST_PIPELINED:
            size = max(self._body_left, _SLICE_BYTES)
            part, self._unparsed = self._unparsed[:size], self._unparsed[size:]
            self._feed(part)
            if self._unparsed and monotonic() > turn_ends:
                self._loop.call_soon(self._parse)
                break
        if not self._reading:
            self._unparsed = memoryview(b"")
        must_wait = bool(self._unparsed) or len(self._requests) >= _MOST_PIPELINED
        if must_wait != self._paused and not self._transport.is_closing():
            self._paused = must_wait
            (self._transport.pause_reading if must_wait else self._transport.resume_reading)()
        if self._request and self._send_by is NEVER:
            self._send_by = self._deadline()

    def _feed(self, part: bytes | memoryview) -> None:
        self._head_bytes += len(part)
        try:
            self._parser.feed_data(part)
        except (HttpParserError, HttpParserUpgrade):
            self._refuse_now(Misrouted(NO_CALL, "malformed", "the request is not plain HTTP/1.1"))
        if self._head_bytes > _LONGEST_HEAD:
            reason = f"the request's head or trailer is over {_LONGEST_HEAD} bytes"
            self._refuse_now(Misrouted(NO_CALL, "too_large", reason))

    def on_message_begin(self) -> None:
        self._request = _Request() if self._reading else None

    def on_url(self, url: bytes) -> None:
        if self._request:
            self._request.target += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if request := self._request:
            name = name.lower()
            if self._site.is_from_page and self._site.is_from_page(name, value):
                request.refusal = Misrouted(NO_CALL, "forbidden", "this listener does not answer web pages")
            elif name == b"content-length":
                request.length = int(value)
            elif name == b"authorization":
                request.token = bearer_token(value)
            elif name == b"expect":
                request.continues = True
            elif name == b"upgrade":
                request.upgrade = value

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        if not (request := self._request):
            return
        self._body_left = request.length
        parser, gate = self._parser, self._site.gate
        method = parser.get_method()
        request.head_only = method == b"HEAD"
        request.last = not parser.should_keep_alive()
        routed = request.refusal or route(method, request.target, self._site.served)
        if parser.should_upgrade():  # the parser would skip the body, and an empty one means something
            if (refusal := self._upgrade(method, request)) is None:
                return
            routed = refusal
        if isinstance(routed, Misrouted):
            request.refusal = routed
            if request.continues or request.length > _LONGEST_HEAD:
                self._refuse_now(routed)
            return
        request.route, request.call = routed.with_token(request.token) if request.token else routed
        request.cap = min(
            gate.body_limit(routed.call), (largest_body(gate.pool.limits.inflight_bytes), "inflight_bytes")
        )
        if request.length > request.cap[0]:
            request.oversize = request.length
            self._refuse_now(None)
        elif request.continues and not self._requests:
            self._transport.write(CONTINUE)

    def _upgrade(self, method: bytes, request: _Request) -> Misrouted | None:
        """None if the connection has been handed over."""
        hand_over, transport = self._site.hand_over, self._transport
        if not hand_over or (method, request.target) != (b"GET", PATH):
            return Misrouted(NO_CALL, "malformed", "the connection cannot be upgraded; use plain HTTP/1.1")
        if request.upgrade != PROTOCOL or self._requests or transport.get_write_buffer_size():
            return Misrouted(NO_CALL, "malformed", f"an idle connection can be upgraded to {PROTOCOL.decode()} only")
        if not hand_over(transport.get_extra_info("socket").fileno()):
            return Misrouted(NO_CALL, "busy", "the service is stopping, or has no room for another session")
        self._stop_reading()
        transport.abort()
        return None

    def on_body(self, chunk: bytes) -> None:
        self._head_bytes = 0
        self._body_left -= len(chunk)
        if not (request := self._request) or request.refusal:
            return
        size = len(chunk)
        holding = request.holding = request.holding or Holding(self._site.memory, Party(request.call.server))
        if request.size + size > request.cap[0]:
            request.oversize = request.size + size
            self._refuse_now(None)
        elif holding.resize(request.size + size):
            request.chunks.append(chunk)
            request.size += size
            if len(request.chunks) > 4096:  # each costs more than a byte-sized chunk counts for
                request.chunks[-2048:] = [b"".join(request.chunks[-2048:])]
        else:
            self._refuse_now(Misrouted(request.call, "busy", NO_ROOM))

    def on_message_complete(self) -> None:
        self._head_bytes = self._body_left = 0
        if request := self._request:
            self._request, self._send_by = None, NEVER
            self._enqueue(request)

    def _refuse_now(self, refusal: Misrouted | None) -> None:
        """Answer without waiting for the rest of the request, which is dropped as it comes."""
        if self._reading:
            request = self._request or _Request()
            self._stop_reading()
            request.refusal, request.last = refusal, True
            self._enqueue(request)

    def _enqueue(self, request: _Request) -> None:
        self._requests.append(request)
        if request.last:
            self._reading = False
        elif len(self._requests) == len(request.chunks) == 1 and self._writable:
            self._with_gate = self._site.gate.check_now(request.call, request.chunks[0], self._decided)
        if not self._with_gate:
            self._rouse()

    def _decided(self, decision: Decision | None) -> None:
        self._with_gate = False
        if decision is not None:
            self._answered(decision)
        if self._requests or self._lost:
            self._rouse()

    def _answered(self, answer: Answer | Document) -> None:
        self._let_go(request := self._requests.popleft())
        if not self._lost:
            self._send(request, answer)

    def _stop_reading(self) -> None:
        self._reading = False
        if request := self._request:
            self._request = None
            self._let_go(request)

    def _let_go(self, request: _Request) -> None:
        request.size, request.chunks, request.holding = 0, [], None

    def _deadline(self) -> float:
        return monotonic() + self._site.gate.pool.limits.request_ms / 1000

    def _rouse(self) -> None:
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    async def _answer_in_order(self) -> None:
        requests = self._requests
        try:
            while not self._lost or self._with_gate:
                if not requests or not self._writable or self._with_gate:
                    self._wake = self._loop.create_future()
                    await self._wake
                    continue
                self._answered(await self._answer(requests[0]))
                if requests:  # an answer that needs no worker never waits, so let the other connections in
                    await asyncio.sleep(0)
        finally:
            self._transport.abort()
            for request in requests:
                self._let_go(request)
            self._ended(self)

    async def _answer(self, request: _Request) -> Answer | Document:
        gate, call = self._site.gate, request.call
        if refusal := request.refusal:
            return gate.decisions.refuse(refusal.call, refusal.verdict, refusal.reason)
        if request.oversize:
            return await gate.oversized(call, request.oversize, request.cap)
        body, request.chunks = b"".join(request.chunks), []
        asked = Asked(call.asker, call.tool or "", call.digest, body, self._transport.get_extra_info("socket"))
        return await self._site.handlers[request.route](asked)

    def _send(self, request: _Request, answer: Answer | Document) -> None:
        transport = self._transport
        owed = self._requests or self._request or self._unparsed
        last = request.last or (not owed and (self._finishing or self._client_done))
        headers = _CLOSE if last else b""
        if type(answer) is Decision and answer.challenge:
            headers += f"WWW-Authenticate: {answer.challenge}\r\n".encode()
        if request.refusal and request.refusal.allowed_methods:
            headers += f"Allow: {request.refusal.allowed_methods}\r\n".encode()
        transport.write(response(answer, headers, head_only=request.head_only))
        if self._paused:
            self._parse()
        if last and (request.refusal or request.oversize) and not self._client_done and not self._finishing:
            # Closing on unread bytes would reset the connection, and the client might never see why.
            transport.write_eof()
        elif last:
            transport.close()
        if last or (self._request and not self._requests):
            self._send_by = self._deadline()
