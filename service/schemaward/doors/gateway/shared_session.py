"""One replica's copy of a session with a remote server, which it keeps in step with the others' through the store.

A request is served wholly by the replica that gets it. Only what is about a request that is open elsewhere, or belongs
on a standing stream that is kept elsewhere, goes by mail.
"""

import asyncio
import json
from contextlib import suppress
from time import monotonic, time

from msgspec.structs import replace

from ...api.replies import INTERNAL_ERROR
from ...gate.gate import Gate
from ...protocol.messages import CANCELLED, Message, encoded, error_response, id_of
from ...relay.inbox import read_message
from ...relay.peer import ToHost
from ...relay.records import Records
from ...shares.account import Account
from ...store.database import StateError
from ...upstream.shared_remote import SharedRemote, is_cookie
from ...upstream.upstream import Incoming
from .exchange import Exchange, RejectedError
from .fleet import Fleet
from .mail import Letter
from .session import HttpSession
from .session_record import SessionRecord, State
from .shared_listing import SharedListing

_FROM_HOST, _TO_HOST = b"<", b">"
# The longest that a response waits for the store, or a notification's 202 for the server.
_PATIENCE_S = 2
# No SDK sends a form's answer again, so it waits out a restart of the store.
_OUTAGE_S, _RETRY_S = 10, 0.25
# Some balancers set their cookie anew in every response.
_BETWEEN_COOKIES_S = 10
# How long a host has to open its standing stream, or to open it again, before the server's is kept without it.
_HOST_STREAM_S = 2
# A session that has not been used for this long is compared with its record only this often.
_QUIET_S = 2
_LONGEST_LAG_S, _MOST_FORWARDED = 60, 64


class SharedSession(HttpSession):
    server: SharedRemote

    def __init__(
        self,
        session_id: str,
        label: str,
        account: Account,
        server: SharedRemote,
        gate: Gate,
        fleet: Fleet,
        record: SessionRecord,
        idle_s: float,
    ) -> None:
        self._listing = SharedListing(
            fleet.records,
            account,
            self._sync_briefly,
            expire=lambda: self.relay.tools.expire(),
            announce=lambda: self.relay.notices.announce_change(),
        )
        records = Records(shared=True, scope=record.tag)
        super().__init__(session_id, label, account, server, gate, records, self._listing)
        self._fleet, self._record, self.idle_s = fleet, record, idle_s
        self._lock, self._holding = asyncio.Lock(), account.holding()
        server.catch_up = lambda: self._sync_briefly(read=True)
        self._is_joined = record.stored is not None
        self._must_read = self._must_listen = self._is_over = False
        self._cookies_at, self._streamed_at, self._forwarding = 0.0, monotonic(), 0
        self._tended_at = 0.0
        self._tending: asyncio.Task[object] | None = None
        if self._is_joined:
            self._adopt(State())
            self.relay.agree(json.loads(record.state.revision))

    @property
    def listener(self) -> str:
        return self._record.state.listener

    @property
    def is_awaited(self) -> bool:
        is_handing_over = self._is_joined and self._standalone is not None and self.listener == self._fleet.replica
        return super().is_awaited or bool(self._forwarding) or (is_handing_over and not self._stream_is_overdue)

    async def run(self) -> None:
        sessions, tag = self._fleet.sessions, self._record.tag
        sessions[tag] = self
        try:
            await super().run()
        finally:
            if sessions.get(tag) is self:
                del sessions[tag]

    async def pass_on(self, message: Message, exchange: Exchange) -> None:
        if not self._is_about_another_replica(message):
            self.take(message, exchange)
            # The host's next request may go to another replica, and must not overtake this.
            await self.server.sent(_PATIENCE_S)
            await self._sync_briefly()
            return
        self.act_for(exchange.caller)
        # A cancellation does not wait, since the Python SDK sends nothing else meanwhile.
        until = monotonic() + _OUTAGE_S * (message.kind == "response")
        if message.kind != "response" and self._fleet.mail.is_crowded_by(self.party):
            return  # MCP lets a receiver ignore a cancellation
        while not await self._mail(_FROM_HOST + message.members.text):
            if monotonic() > until:
                why = "this is about no request that is open here, and the store cannot pass it on; ask again"
                raise RejectedError(503, why, INTERNAL_ERROR)
            await asyncio.sleep(_RETRY_S)

    def listen(self, exchange: Exchange) -> None:
        super().listen(exchange)
        self._must_listen = True
        self.server.listen(wanted=True)
        self._tend_soon()

    def end(self) -> None:
        self._is_over = True
        self._fleet.ending[self._record.tag] = self._record
        super().end()

    def expire(self, idle_s: float) -> None:
        """It ends when no replica has used it. While the store cannot tell, only this copy goes."""
        self.idle_s = idle_s
        if self._is_idle_here and self._fleet.records.is_down:
            self.leave()
        elif self._is_idle_here and self._record.stored is None:
            self.end()

    def receive(self, letter: Letter) -> None:
        if letter.body:
            self.relay.spawn(self._open(letter))
        else:
            self._must_read = True
            self._tend_soon()

    def tend(self, *, may_have_missed: bool) -> None:
        """Save what no request has waited for."""
        now = monotonic()
        if self._standalone and self._standalone.is_open:
            self._streamed_at = now
        if self.used_at + _QUIET_S < now < self._tended_at + _QUIET_S and not (self._must_read or may_have_missed):
            return
        self._tended_at = now
        self._must_read |= may_have_missed or self._has_expired
        if self._must_read or (self.relay.notices.in_session and self._wanted() != self._record.state):
            self._tend_soon()

    async def _let_go(self) -> None:
        self.server.listen(wanted=False)
        # One that no request was admitted to lacks its caller's token.
        may_speak = self.relay.caller is not None or self.party.caller is None
        if self._is_over or self._record.stored is None:
            async with self._lock:
                if await self._fleet.end(self._record) and may_speak:
                    return
        else:
            # A stop must not wait for every session's turn at a slow store. What a host was told is saved already.
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_S):
                    await self._sync()
        self.server.keep_session_on_stop = True

    def _to_host(self, message: ToHost) -> None:
        # Whichever replica gets the host's next request must find the session as this one has left it.
        must_wait = not message.method and not self.ending.is_set() and self._must_save_first()
        if must_wait and self._record.stored is None and self.relay.spawn(self._open_once_saved(message)):
            return
        if must_wait and (saving := self.relay.spawn(self._sync_briefly())):
            saving.add_done_callback(lambda _: HttpSession._to_host(self, message))
            return
        super()._to_host(message)
        self._forward_undelivered()

    async def _open_once_saved(self, response: ToHost) -> None:
        """Another replica would answer 404 for a session that the store has yet to take. One that is down tells so."""
        if saving := self.relay.spawn(self._sync()):
            await asyncio.wait([saving], timeout=_OUTAGE_S)
        if saving and not saving.done() and response.about and response.about.method == "initialize":
            why = "the store is too slow to take a new session; ask again"
            text = error_response(response.about.id, INTERNAL_ERROR, why)
            response = ToHost(text=text, about=response.about, error_code=INTERNAL_ERROR, is_overloaded=True)
        HttpSession._to_host(self, response)

    def _must_save_first(self) -> bool:
        if self._record.stored is None:
            return self.relay.notices.in_session
        return self._upstream() != self._record.state.upstream or self._listing.name != self._record.state.listing

    def _is_about_another_replica(self, message: Message) -> bool:
        if message.kind == "response":
            return str(message.id).startswith("schemaward-") and message.id not in self.relay.server.requests.sent
        is_cancellation = message.kind == "notification" and message.method == CANCELLED
        return is_cancellation and id_of(message.params.get("requestId")) not in self.relay.host.requests.open

    async def _mail(self, text: bytes) -> bool:
        return await self._fleet.mail.send(self._record.tag, self._record.sealed(text), self.party)

    async def _open(self, letter: Letter) -> None:
        if not (text := self._record.unsealed(await self._fleet.mail.body_of(letter) or b"")):
            return
        if text.startswith(_TO_HOST):
            if self._is_listener:
                HttpSession._to_host(self, ToHost(text=text[1:], method="forwarded"))
            return
        account = self.relay.account
        message = await read_message(Incoming(text[1:], account.hold(len(text))), account, from_server=False)
        if isinstance(message, Message) and not self._is_about_another_replica(message):
            self.relay.take(message)

    def _forward_undelivered(self) -> None:
        while self._undelivered and self.listener and not self._is_listener and self._forwarding < _MOST_FORWARDED:
            self._forwarding += 1
            self.relay.spawn(self._forward(*self._undelivered.popleft()))

    async def _forward(self, message: ToHost, holding: object) -> None:
        await self._mail(_TO_HOST + message.text)
        self._forwarding -= 1
        self._forward_undelivered()

    def _tend_soon(self) -> None:
        if not self._tending or self._tending.done():
            self._tending = self.relay.spawn(self._tend())

    async def _tend(self) -> None:
        while await self._sync() and self._must_read:
            pass
        if self._has_expired and not self._must_read:
            self.end()
        elif self._standalone and self._is_listener and self._listing.is_known:
            await self.relay.tools.follow()  # or it could not tell the host when a tool is approved or held

    async def _sync_briefly(self, *, read: bool = False) -> None:
        self._must_read |= read
        if syncing := self.relay.spawn(self._sync()):
            await asyncio.wait([syncing], timeout=_PATIENCE_S)

    async def _sync(self) -> bool:
        """Take in what others have changed, and save what has changed here. False if that must wait for the store."""
        record = self._record
        async with self._lock:
            while self.relay.notices.in_session and not self._is_over and not self.server.keep_session_on_stop:
                try:
                    before, must_read, self._must_read = record.state, self._must_read, False
                    if must_read and record.stored is not None:
                        if not await record.read():
                            self.server.keep_session_on_stop = True
                            self.leave()
                            break
                        self._adopt(before)
                    if await self._save():
                        return True
                except StateError:
                    self._must_read = record.stored is not None
                    break
                self._must_read = True
        return False

    async def _save(self) -> bool:
        before, state, ttl_s = self._record.state, self._wanted(), 2 * self.idle_s + _LONGEST_LAG_S
        if state != before:
            if not await self._record.write(state, ttl_s):
                return False
            self._listing.saved(state.listing)
            if any(is_cookie(key) and state.upstream.get(key) != part for key, part in before.upstream.items()):
                self._cookies_at = monotonic() + _BETWEEN_COOKIES_S
            if state.is_joined and replace(state, used_at=before.used_at, is_joined=before.is_joined) != before:
                self._fleet.mail.tell_of_change(self._record.tag)
        self._must_listen &= state.listener != self._fleet.replica
        self._listing.ttl_s, self._listing.is_joined = ttl_s, state.is_joined
        self._holding.force(3 * len(self._record.stored or b""))
        self.server.listen(wanted=self._is_listener and not self.ending.is_set())
        if self._standalone and not self._is_listener:  # the host has opened another elsewhere
            self._standalone.end()
            self._standalone = None
        self._forward_undelivered()
        if state.used_at != before.used_at:
            await self._listing.prolong()
        return True

    def _adopt(self, before: State) -> None:
        """Of the parts that the store now has, take each that has not changed here since `before`."""
        state, ours = self._record.state, self.server.state() if before.upstream else {}
        kept = {key: part for key, part in state.upstream.items() if key in ours or key not in before.upstream}
        merged = kept | {key: part for key, part in ours.items() if part != before.upstream.get(key)}
        self._is_joined |= state.is_joined
        self._listing.merge(state.listing)
        if merged != ours:
            self.server.restore(merged, json.loads(state.revision))

    def _wanted(self) -> State:
        state, now = self._record.state, time()
        used_at = now - (0 if self.exchanges else monotonic() - self.used_at)
        is_worth_saving = used_at > state.used_at + (0.5 if self.ending.is_set() else self._lag_s)
        return State(
            state.revision if self._record.stored else encoded(self.relay.revision),
            self._upstream(),
            self._listing.name,
            self._wanted_listener(),
            self._is_joined,
            used_at if is_worth_saving else state.used_at,
        )

    def _upstream(self) -> dict[str, bytes]:
        """A cookie that has changed again within a short time waits."""
        ours, stored = self.server.state(), self._record.state.upstream
        if monotonic() < self._cookies_at and not self.ending.is_set():
            ours |= {key: part for key, part in stored.items() if is_cookie(key) and key in ours}
        return ours

    def _wanted_listener(self) -> str:
        """Where the host has its standing stream. If it has none, a replica that it uses."""
        listener, replica = self.listener, self._fleet.replica
        if self.ending.is_set():
            return "" if listener == replica else listener
        is_vacant = (not listener or listener in self._fleet.gone) and self.was_used and self.server.is_initialized
        return (
            replica
            if self._must_listen or (is_vacant and (self._stream_is_overdue or not self._is_joined))
            else listener
        )

    @property
    def _is_listener(self) -> bool:
        return self._must_listen or self.listener == self._fleet.replica

    @property
    def _stream_is_overdue(self) -> bool:
        return monotonic() > self._streamed_at + _HOST_STREAM_S

    @property
    def _lag_s(self) -> float:
        """How far a replica lets the stored time of last use fall behind."""
        return min(self.idle_s / 4, _LONGEST_LAG_S)

    @property
    def _is_idle_here(self) -> bool:
        return not self.exchanges and monotonic() > self.used_at + self.idle_s

    @property
    def _has_expired(self) -> bool:
        return self._is_idle_here and (not self._is_joined or has_expired(self._record.state, self.idle_s))


def has_expired(state: State, idle_s: float) -> bool:
    """Whether no replica can have used it within `idle_s`, given how late each may say so."""
    return time() > state.used_at + idle_s + min(idle_s / 4, _LONGEST_LAG_S) + 1
