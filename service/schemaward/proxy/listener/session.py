"""One relay behind the listener: a session of the 2025 revisions, or all of one caller's stateless requests."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import cast

from ...api.answers import Answer, Decision
from ...api.callers import Caller
from ...api.calls import Call
from ...config.settings import Limits
from ...gate.gate import Gate
from ...mcp.actions import ToHost
from ...mcp.messages import Message
from ...mcp.own_requests import CANCELLED
from ...mcp.peer import LISTEN
from ...mcp.pending import Request
from ...mcp.relay import Relay
from ...upstream.exchange import Exchange
from ...upstream.upstream import Upstream
from ..bridge import Bridge

_MOST_UNDELIVERED, _MOST_UNDELIVERED_BYTES = 64, 1 << 20
_CLOSING_RESULT_S = 0.5
_EXIT_S = 1.5


class _CallersGate:
    """Puts what the relay asks for itself, such as a check of a form, down to the session's caller."""

    def __init__(self, gate: Gate, session: "Session") -> None:
        self._gate, self._session = gate, session

    def ask(self, call: Call, body: bytes) -> Awaitable[Answer]:
        call.caller = call.caller or self._session.caller
        return self._gate.ask(call, body)

    def ask_now(self, call: Call, body: bytes, done: Callable[[Decision | None], None]) -> bool:
        return self._gate.ask_now(call, body, done)


class Session:
    """`id` is None where it is stateless. `owner` is a server's NAME and a caller."""

    def __init__(self, session_id: str | None, owner: str, label: str, server: Upstream, gate: Gate) -> None:
        self.id, self.owner, self.label = session_id, owner, label
        self.caller: Caller | None = None
        self.used_at = monotonic()
        self.exchanges: set[Exchange] = set()
        self.server = server
        self._relay = Relay(label, gate.pool.limits, multiplexed=session_id is None)
        self._bridge = Bridge(self._relay, server, gate.log, self._to_host, _CallersGate(gate, self))
        self._standalone: Exchange | None = None
        self._undelivered: deque[ToHost] = deque()

    def take(self, message: Message, exchange: Exchange) -> Request | None:
        """Returns the request that this opened, if it is one and was not refused at once."""
        self.caller = exchange.caller
        self._bridge.driver.apply(self._relay.from_host(message, exchange))
        request = self._relay.host.requests.open.get(exchange if self.id is None else message.id)
        return request if request and request.stream is exchange else None

    def disconnected(self, exchange: Exchange) -> None:
        """Only from 2026-07-28 does that cancel."""
        if self.id is None:
            self._bridge.driver.apply(self._relay.stream_closed(exchange))

    async def outlast(self, request: Request, timeout_s: float) -> None:
        """Wait while a request whose stream has gone is still open at the server, and in the end cancel it."""
        requests = self._relay.host.requests
        if requests.is_open(request):
            await self._bridge.driver.until(lambda: not requests.is_open(request), timeout_s)
            self._bridge.driver.apply(self._relay.abandoned(request))

    def listen(self, exchange: Exchange) -> None:
        """Its stream now carries what belongs to no request. A host that opens another has lost the first."""
        if self._standalone:
            self._standalone.end()
        self._standalone = exchange
        while self._undelivered:
            exchange.put(self._undelivered.popleft())

    def reconfigure(self, limits: Limits, cap: int) -> None:
        self.server.cap = self._bridge.inbox.most_bytes = cap
        self._bridge.driver.apply(self._relay.reconfigured(limits))

    def end_lasting_streams(self) -> None:
        lasting = [each.stream for each in self._relay.host.requests.open.values() if each.method == LISTEN]
        for exchange in (*lasting, self._standalone):
            if exchange:
                cast(Exchange, exchange).end()

    async def close(self) -> None:
        self._bridge.server_ended("the session has ended")
        for exchange in self.exchanges:
            exchange.end()
        try:
            await self.server.stop(_EXIT_S)
            await asyncio.wait([self._bridge.running], timeout=_EXIT_S)
        finally:
            self._bridge.close()

    def _to_host(self, message: ToHost) -> None:
        about = message.about
        exchange = cast(Exchange | None, about and about.stream)
        if exchange and not message.method:
            exchange.put(message)
        elif exchange and about and about.method == LISTEN and message.method == CANCELLED:
            # Over HTTP a server ends a subscription by ending its stream.
            asyncio.get_running_loop().call_later(_CLOSING_RESULT_S, exchange.end)
        elif exchange and exchange.takes_events and about and about.id is not None and exchange in self.exchanges:
            exchange.put(message)
        elif not message.method or self.id is None:
            return
        elif self._standalone and self._standalone.is_open:
            self._standalone.put(message)
        elif len(message.text) <= _MOST_UNDELIVERED_BYTES:
            self._undelivered.append(message)
            while (
                len(self._undelivered) > _MOST_UNDELIVERED
                or sum(len(each.text) for each in self._undelivered) > _MOST_UNDELIVERED_BYTES
            ):
                self._undelivered.popleft()
