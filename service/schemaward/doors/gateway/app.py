"""Takes each request through its checks in order: origin, token, envelope and headers, and then the relay."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from time import monotonic
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec

from ...access.guard import WELL_KNOWN, Guard
from ...api import replies
from ...api.calls import Asker, Party, party_of
from ...api.names import NAME
from ...config.kinds import SettingsError
from ...config.settings import Settings, table_name
from ...gate.gate import Gate
from ...gate.readiness import Readiness
from ...protocol.headers import SESSION
from ...protocol.messages import LISTEN, BadMessageError, Message, error_response
from ...relay.peer import ToHost
from ...relay.requests import Request
from ...shares.tally import Tally
from . import eras
from .admission import is_still_admitted, refusal_of_request, refusal_of_token
from .exchange import Exchange, RejectedError
from .origins import Origins, preflight
from .session import HttpSession
from .sessions import Served, Sessions
from .trail import add_facts, turned_away

_ROUTE = re.compile(f"({re.escape(WELL_KNOWN)})?(/.*?)??/({NAME})/mcp/?")


class _StalledError(RejectedError):
    """It is the server's fault."""


class App:
    def __init__(self, gate: Gate, readiness: Readiness, *, on_loopback: bool) -> None:
        self._gate, self._readiness = gate, readiness
        self._on_loopback = on_loopback
        self.sessions = Sessions(gate)
        self._streams = Tally()

    def prepare(self, settings: Settings) -> Callable[[], None]:
        """Raises SettingsError, or returns what puts these settings in force."""
        served = self.sessions.served_by(settings)
        if not served:
            raise SettingsError("--listen needs a [servers.NAME] table with a url or a command")
        for name, (connection, *_) in served.items():
            if not (connection.access or connection.anonymous or settings.listen.anonymous):
                raise SettingsError(
                    f"{table_name(name)}: needs an access table or, to let anyone use it, anonymous = true"
                )

        def adopt() -> None:
            self._listen = settings.listen
            self._origins = Origins(settings.listen, on_loopback=self._on_loopback)
            self._prefix = urlsplit(settings.listen.public_url or "").path.rstrip("/")
            self.sessions.adopt(served, settings.listen, settings.limits)

        return adopt

    def gauges(self) -> Iterator[tuple[str, str, int]]:
        yield "sessions", "The listener's sessions, a stateless caller counting as one", len(self.sessions.open)
        yield "server_processes", "The sessions that have a stdio server", self.sessions.processes
        yield "streams", "Requests and streams that are open on the listener", self._streams.total

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        exchange = Exchange(scope, receive, send, self._gate.pool.limits)
        try:
            await self._route(scope, exchange)
        except RejectedError as rejection:
            self._gate.metrics.rejections[str(rejection.status)].inc()
            await exchange.answer(rejection.status, rejection.body, rejection.headers)
        except Exception as error:
            self._gate.log(
                "error", "internal_error", message="a request to the listener failed", error=type(error).__name__
            )
            raise
        finally:
            exchange.release()

    async def _route(self, scope: dict[str, Any], exchange: Exchange) -> None:
        if scope["path"] == "/readyz" and scope["method"] in ("GET", "HEAD"):  # a probe names any Host
            return await exchange.answer((ready := self._readiness.now()).status, msgspec.json.encode(ready))
        exchange.more_headers += self._origins.check(exchange.headers)
        method, found = scope["method"], _ROUTE.fullmatch(scope["path"])
        if not found or found[2] not in (None, self._prefix) or (name := found[3]) not in self.sessions.served:
            raise RejectedError(404, "no such server is served here; each is at /NAME/mcp")
        guard = self._gate.access.guards.get(name)
        if method == "OPTIONS":
            return await exchange.answer(204, headers=preflight(exchange.headers))
        if found[1]:
            if not guard or method != "GET":
                raise RejectedError(404, "this server needs no token")
            return await exchange.answer(200, json.dumps(guard.metadata()).encode())
        if guard:
            is_in_query = b"token" in scope["query_string"] and b"access_token" in parse_qs(scope["query_string"], True)
            if (refusal := await refusal_of_token(self._gate, name, exchange, is_in_query=is_in_query)) is not None:
                return await exchange.refuse(refusal)
        exchange.account = self._gate.account(party := party_of(name, exchange.caller))
        if not self._has_stream_for(party):
            raise RejectedError(503, "too many requests are open (listen.streams)", replies.INTERNAL_ERROR)
        self._streams.add(party, 1)
        try:
            return await (self._post(name, exchange) if method == "POST" else self._on_session(name, method, exchange))
        finally:
            self._streams.add(party, -1)

    def _has_stream_for(self, party: Party) -> bool:
        """Where there are several callers or servers, each may have half of what the others have left."""
        has_rivals = party.caller is not None or len(self.sessions.served) > 1
        return self._streams.total + (self._streams.claim(party) if has_rivals else 0) < self._listen.streams

    async def _post(self, name: str, exchange: Exchange) -> None:
        if exchange.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise RejectedError(415, "the Content-Type must be application/json")
        guard = self._gate.access.guards.get(name)
        message = await exchange.message()
        if isinstance(message, BadMessageError):
            raise RejectedError(400, message.reason, message.code, message.id if message.kind == "request" else None)
        if exchange.caller:
            add_facts(exchange.caller.facts, message)
        try:
            await self._deliver(name, guard, message, exchange)
        except RejectedError as rejection:
            if message.kind == "request":  # without the id, the Python SDK drops the reason
                rejection.request_id = message.id
            is_stalled = isinstance(rejection, _StalledError)
            turned_away(self._gate, Asker(name, caller=exchange.caller), message, "failed" if is_stalled else "refused")
            raise

    async def _deliver(self, name: str, guard: Guard | None, message: Message, exchange: Exchange) -> None:
        served = self._served(name, guard)
        party, is_stateless = exchange.account.party, eras.is_stateless(message, exchange.headers)
        is_new = not is_stateless and message.method == "initialize" and message.kind == "request"
        if is_stateless:
            eras.check_stateless(message, exchange.headers)
        elif is_new:
            eras.check_session_revision(exchange.headers)
        session = (
            self.sessions.open.get(party) if is_stateless else None if is_new else await self._session_of(exchange)
        )
        if guard:
            if (refusal := await refusal_of_request(self._gate, name, served.on_behalf, exchange, message)) is not None:
                turned_away(self._gate, Asker(name), message)  # the denial has its own audit line
                return await exchange.refuse(refusal, message.id)
            self._served(name, guard)  # an exchange of tokens takes time
        if session is None or not session.started.is_set():
            session = await self.sessions.start(party, stateless=is_stateless)
        if session.ending.is_set():
            raise RejectedError(503, "the session ended meanwhile; ask again", replies.INTERNAL_ERROR)
        if session.server.backed_up:
            raise _StalledError(503, "the server is not reading what it is sent", replies.INTERNAL_ERROR)
        session.exchanges.add(exchange)
        try:
            if message.kind == "request":
                if (request := session.take(message, exchange)) is None:
                    turned_away(self._gate, Asker(name, caller=exchange.caller), message)
                await self._answer(name, session, message, request, exchange, is_new)
            else:
                await session.pass_on(message, exchange)
                await exchange.take_verdict()
        finally:
            self._leave(session, exchange)

    def _served(self, name: str, guard: Guard | None) -> Served:
        if name not in self.sessions.served or guard is not self._gate.access.guards.get(name):
            raise RejectedError(503, "the settings changed meanwhile; ask again", replies.INTERNAL_ERROR)
        # It would list no tools, and a host would believe that. Not every balancer asks /readyz.
        if (
            (store := self._gate.store_sync)
            and not store.was_reached
            and self._gate.availability.policies.has_approvals(name)
        ):
            why = "this replica has yet to reach the store, to learn what is approved; it did not act on this"
            raise RejectedError(503, why, replies.INTERNAL_ERROR)
        return self.sessions.served[name]

    async def _answer(
        self,
        name: str,
        session: HttpSession,
        message: Message,
        request: Request | None,
        exchange: Exchange,
        is_new: bool,
    ) -> None:
        exchange.new_session = session.id if is_new else None
        last = await exchange.relay(
            stateless=session.id is None,
            may_begin=lambda: request is not None and request.wire_id is not None,
            # Any other request keeps its response, since the server may have acted on it.
            is_admitted=self._admission(name, exchange) if message.method == LISTEN else None,
        )
        if last is None:
            if request and session.id is None:
                session.relay.abandon(request)
            # Not a 401, after which a client would send the call again.
            why = "the stream has ended, or a subscription's token has; if this was a call, the tool may have run"
            await exchange.finish(ToHost(text=error_response(message.id, replies.INTERNAL_ERROR, why)))
        if is_new and (last is None or last.error_code is not None):
            session.end()
        elif last is None and request:  # its place and its bytes count for as long as it holds anything
            await session.outlast(request, self._gate.pool.limits.request_ms / 1000)

    async def _on_session(self, name: str, method: str, exchange: Exchange) -> None:
        if method not in ("GET", "DELETE") or SESSION not in exchange.headers:
            allowed = [(b"allow", b"POST, GET, DELETE" if SESSION in exchange.headers else b"POST")]
            raise RejectedError(405, "send messages with POST; GET and DELETE need a session", headers=allowed)
        on_behalf = self.sessions.served[name].on_behalf
        await self._session_of(exchange)
        if (refusal := await refusal_of_request(self._gate, name, on_behalf, exchange, None)) is not None:
            return await exchange.refuse(refusal)
        session = await self._session_of(exchange)  # it may have ended during an exchange of tokens
        session.act_for(exchange.caller)
        if method == "DELETE":
            session.end()
            return await exchange.answer(200)
        session.exchanges.add(exchange)
        try:
            session.listen(exchange)
            await exchange.begin_stream()
            await exchange.relay(stateless=False, may_begin=lambda: True, is_admitted=self._admission(name, exchange))
            return await exchange.finish(ToHost(text=b""))
        finally:
            self._leave(session, exchange)

    async def _session_of(self, exchange: Exchange) -> HttpSession:
        session = self.sessions.open.get(session_id := exchange.headers.get(SESSION, ""))
        if session is None or not session.started.is_set():
            session = await self.sessions.join(exchange.account.party, session_id)
        # Another caller's session is one that does not exist.
        session = session if session and session.party == exchange.account.party else None
        eras.check_session_revision(exchange.headers, session.relay.revision if session else None)
        if SESSION not in exchange.headers:
            raise RejectedError(400, "send initialize first, and then its Mcp-Session-Id with each request")
        if session is None or session.ending.is_set():
            raise RejectedError(404, "no such session; send initialize again")
        return session

    def _admission(self, name: str, exchange: Exchange) -> Callable[[], Awaitable[bool]]:
        return lambda: is_still_admitted(self._gate.access.guards.get(name), exchange)

    @staticmethod
    def _leave(session: HttpSession, exchange: Exchange) -> None:
        session.exchanges.discard(exchange)
        session.used_at = monotonic()
