"""One session behind the gateway: one of the 2025 revisions, or all of one caller's stateless requests."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import cast

from ...api.callers import Caller
from ...gate.gate import Gate
from ...protocol.messages import CANCELLED, LISTEN, Message
from ...relay.context import Door
from ...relay.notices import CLOSING_RESULT_S
from ...relay.peer import ToHost
from ...relay.records import Records
from ...relay.requests import Request
from ...relay.session import Session
from ...relay.tool_list import Shared
from ...shares.account import Account
from ...shares.memory import Holding
from ...upstream.remote import RemoteServer
from ...upstream.upstream import Upstream
from .exchange import Exchange

_MOST_UNDELIVERED, _MOST_UNDELIVERED_BYTES = 64, 1 << 20
_EXIT_S = 1.5


class HttpSession:
    """`id` is None where it is stateless. With `records`, its calls' records are there, and outlive it."""

    def __init__(
        self,
        session_id: str | None,
        label: str,
        account: Account,
        server: Upstream,
        gate: Gate,
        records: Records | None,
        shared_listing: Shared | None = None,
    ) -> None:
        self.id, self.party, self.server = session_id, account.party, server
        self.used_at, self.was_used = monotonic(), False
        self.exchanges: set[Exchange] = set()
        door = Door(
            self._to_host,
            gate.log,
            multiplexed=session_id is None,
            renumbers=shared_listing is not None,  # no replica knows which ids the others have open
            records=records,
            shared_listing=shared_listing,
            run="" if isinstance(server, RemoteServer) else secrets.token_hex(8),
        )
        self.relay = Session(label, gate, account, server, door)
        self.started, self.ending = asyncio.Event(), asyncio.Event()
        self.on_leave: Callable[[], None] = lambda: None
        self._standalone: Exchange | None = None
        self._undelivered: deque[tuple[ToHost, Holding]] = deque()

    async def run(self) -> None:
        try:
            async with self.relay.running() as output:
                self.started.set()
                await self.ending.wait()
                self.relay.server_lost("the session has ended", for_good=True)
                self.relay.answer_all("the session has ended")
                self._end_exchanges()
                await self._let_go()
                await self.server.stop(_EXIT_S)
                await asyncio.wait([output], timeout=_EXIT_S)
        finally:
            self.started.set()
            self.ending.set()
            self._end_exchanges()
            self._undelivered.clear()

    def take(self, message: Message, exchange: Exchange) -> Request | None:
        """Returns the request that this opened, if it is one and was not refused at once."""
        self.was_used = True
        self.act_for(exchange.caller)
        return self.relay.take(message, exchange)

    async def pass_on(self, message: Message, exchange: Exchange) -> None:
        """The same for a notification or a response."""
        self.take(message, exchange)

    def end(self) -> None:
        self.leave()

    def leave(self) -> None:
        """It ends here. One that is shared goes on at the other replicas."""
        self.ending.set()
        self.on_leave()

    def expire(self, idle_s: float) -> None:
        if not self.exchanges and self.used_at < monotonic() - idle_s:
            self.end()

    @property
    def is_awaited(self) -> bool:
        """Whether it has work in hand, apart from the host's requests."""
        return bool(self.relay.server.requests.open)

    async def _let_go(self) -> None:
        """Called as it ends, before its server is stopped."""

    def act_for(self, caller: Caller | None) -> None:
        """What belongs to no request is done with the caller's latest token."""
        self.relay.caller = caller
        if caller and isinstance(self.server, RemoteServer):
            self.server.caller_headers = caller.headers

    async def outlast(self, request: Request, timeout_s: float) -> None:
        """A request whose stream has gone is cancelled: at once from 2026-07-28, and before that after a time."""
        if self.id is not None and request.task:
            await asyncio.wait([request.task], timeout=timeout_s)
        self.relay.abandon(request)

    def listen(self, exchange: Exchange) -> None:
        """Its stream now carries what belongs to no request. A host that opens another has lost the first."""
        if self._standalone:
            self._standalone.end()
        self._standalone = exchange
        while self._undelivered:
            exchange.put(self._undelivered.popleft()[0])

    def end_lasting_streams(self) -> None:
        lasting = [each.stream for each in self.relay.host.requests.open.values() if each.method == LISTEN]
        for exchange in (*lasting, self._standalone):
            if exchange:
                cast(Exchange, exchange).end()

    def _end_exchanges(self) -> None:
        for exchange in self.exchanges:
            exchange.end()

    def _to_host(self, message: ToHost) -> None:
        about = message.about
        exchange = cast(Exchange | None, about and about.stream)
        if exchange and not message.method:
            exchange.put(message)
        elif exchange and about and about.method == LISTEN and message.method == CANCELLED:
            # Over HTTP a server ends a subscription by ending its stream.
            asyncio.get_running_loop().call_later(CLOSING_RESULT_S, exchange.end)
        elif exchange and exchange.takes_events and exchange in self.exchanges:
            exchange.put(message)
        elif not message.method or self.id is None:
            return
        elif self._standalone and self._standalone.is_open:
            self._standalone.put(message)
        elif len(message.text) <= _MOST_UNDELIVERED_BYTES and (holding := self.relay.account.hold(len(message.text))):
            self._undelivered.append((message, holding))
            while (
                len(self._undelivered) > _MOST_UNDELIVERED
                or sum(each.size for _, each in self._undelivered) > _MOST_UNDELIVERED_BYTES
            ):
                self._undelivered.popleft()
