"""Opens, bounds and ends the gateway's sessions, and with them its servers' processes."""

import asyncio
import itertools
import re
import secrets
from collections.abc import Coroutine
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from ...access.on_behalf import OnBehalf
from ...api.calls import Asker, Label, Party
from ...api.replies import INTERNAL_ERROR
from ...config.network import Access, Connection, Listen
from ...config.settings import Limits, Settings
from ...confine.grants import Wanted
from ...gate.gate import Gate
from ...relay.records import Records
from ...store.database import StateError
from ...upstream.endpoint import Endpoint
from ...upstream.http_client import HttpClient
from ...upstream.lines import longest_line
from ...upstream.remote import RemoteServer
from ...upstream.restarting import RestartingProcess
from ...upstream.shared_remote import SharedRemote
from ...upstream.upstream import Upstream
from .confining import confinement_of
from .eviction import who_makes_way
from .exchange import RejectedError
from .fleet import Fleet
from .session import HttpSession
from .session_record import OtherFormatError, SessionRecord
from .shared_session import SharedSession, has_expired

_SWEEP_S = 1
_is_session_id = re.compile(r"[A-Za-z0-9_-]{32}").fullmatch
_STOPPING = "the gateway is shutting down"


class Served(NamedTuple):
    connection: Connection
    client: HttpClient | None
    on_behalf: OnBehalf | None
    confinement: Wanted | None

    async def close(self) -> None:
        if self.client:
            await self.client.close()
        if self.on_behalf and self.on_behalf.exchange:
            await self.on_behalf.exchange.client.close()


class Sessions:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.listen = Listen()
        self.served: dict[str, Served] = {}
        # By their id or, where they are stateless, by their party.
        self.open: dict[str | Party, HttpSession] = {}
        # With those that are ending.
        self._running: dict[HttpSession, asyncio.Task[None]] = {}
        self.processes = 0
        self._has_stopped = False
        self._records = Records(shared=True)
        self._fleet = Fleet(gate.store_sync.records) if gate.store_sync else None
        self._numbers = itertools.count(1)
        self._tasks: set[asyncio.Task[None]] = set()
        # Each NAME's last view outlives its session, so that the next does not have its tools inspected again.
        self._last_labels: dict[str, str] = {}

    def served_by(self, settings: Settings) -> dict[str, Served]:
        """Raises SettingsError, and changes nothing."""
        served = {}
        for name, connection in settings.connections().items():
            if name in self.served and _reach_of(self.served[name].connection) == _reach_of(connection):
                served[name] = self.served[name]._replace(connection=connection)
            elif connection.is_served:
                endpoint = Endpoint.of(connection, name) if connection.url else None
                client = HttpClient(endpoint, self._gate.log, interactive=False) if endpoint else None
                tells_callers = connection.claim_headers or connection.exchanges_tokens
                on_behalf = OnBehalf(name, connection, self._gate.log) if tells_callers else None
                if client and on_behalf and on_behalf.exchange:
                    client.on_rejected = on_behalf.exchange.forget
                served[name] = Served(
                    connection, client, on_behalf, confinement_of(name, connection, settings, self._gate.log)
                )
        return served

    def adopt(self, served: dict[str, Served], listen: Listen, limits: Limits) -> None:
        """A server that is reached in another way, or has another issuer, starts afresh."""
        changed = {
            name: each
            for name, each in self.served.items()
            if name not in served or _reach_of(served[name].connection) != _reach_of(each.connection)
        }
        self.served, self.listen = served, listen
        for name in changed.keys() - served.keys():
            self._gate.metrics.drop_server(name)
        for name in served:
            self._gate.metrics.calls_to(name)
        exchanges = {name: each.on_behalf.exchange for name, each in served.items() if each.on_behalf}
        self._gate.access.exchanges = {name: each for name, each in exchanges.items() if each}
        for session in list(self.open.values()):
            if session.party.server in changed:
                session.end()
            else:
                session.relay.limits, session.server.cap = limits, longest_line(limits)
        self._track(self._close_clients(list(changed.values()), self._ending()))

    async def start(self, party: Party, *, stateless: bool) -> HttpSession:
        session_id = None if stateless else secrets.token_urlsafe(24)
        await self._make_room(party, session_id or party)
        session = self.open.get(session_id or party) or self._open(party, session_id)
        await session.started.wait()
        return session

    async def join(self, party: Party, session_id: str) -> HttpSession | None:
        """A session that began at another replica, or before a restart, if the store has it for this caller."""
        served = self.served.get(party.server)
        if not (self._fleet and served and served.client and _is_session_id(session_id)):
            return None
        record = SessionRecord(self._fleet.records, session_id, party, _reach_of(served.connection))
        try:
            if record.tag in self._fleet.ending or not await record.read(or_stored_under=served.connection):
                return None
        except OtherFormatError as error:
            raise RejectedError(503, f"{error}; it did not act on this", INTERNAL_ERROR) from None
        except StateError:
            why = "this replica does not know the session, and cannot reach the store; it did not act on this"
            raise RejectedError(503, why, INTERNAL_ERROR) from None
        if has_expired(record.state, self.listen.session_idle_s):
            return None
        await self._make_room(party, session_id)
        if self.served[party.server].client is not served.client or record.tag in self._fleet.ending:
            return None
        session = self.open.get(session_id) or self._open(party, session_id, record)
        await session.started.wait()
        return session

    def _forget(self, session: HttpSession) -> None:
        if self.open.get(key := session.id or session.party) is session:
            del self.open[key]

    async def tend(self) -> None:
        async with asyncio.TaskGroup() as group:
            if self._fleet:
                group.create_task(self._fleet.run())
            while True:
                await asyncio.sleep(_SWEEP_S)
                for session in list(self.open.values()):
                    # A task lives in its server's process.
                    if session.id or not _has_process(session) or not self._records.has_tasks(session.party):
                        session.expire(self.listen.session_idle_s)

    def stop(self) -> int:
        """Answer what is still open, and take no more. Returns how many requests that was."""
        self._has_stopped, unfinished = True, 0
        for session in list(self.open.values()):
            unfinished += len(session.relay.host.requests.open)
            session.relay.answer_all(_STOPPING)
            session.leave()
        return unfinished

    async def close_all(self) -> None:
        self.adopt({}, self.listen, self._gate.pool.limits)
        await asyncio.gather(*self._tasks)

    async def _make_room(self, party: Party, key: str | Party) -> None:
        has_process = party.server in self.served and self.served[party.server].client is None
        while key not in self.open and (shortage := self._shortage(has_process)):
            await self._make_way(party, shortage)
        if self._has_stopped:
            raise RejectedError(503, f"{_STOPPING}, and did not act on this; ask again", INTERNAL_ERROR)
        if party.server not in self.served:
            raise RejectedError(404, "no such server is served here")

    def _open(self, party: Party, session_id: str | None, record: SessionRecord | None = None) -> HttpSession:
        gate, (connection, client, _, confinement) = self._gate, self.served[party.server]
        label, account = str(Label.for_gateway(party.server, next(self._numbers))), gate.account(party)
        cap, timeout_s = longest_line(gate.pool.limits), gate.pool.limits.request_ms / 1000
        session: HttpSession
        if client and session_id and (fleet := self._fleet):
            record = record or SessionRecord(fleet.records, session_id, party, _reach_of(connection))
            shared = SharedRemote(client, cap, timeout_s, account, gate.log)
            session = SharedSession(session_id, label, account, shared, gate, fleet, record, self.listen.session_idle_s)
        else:
            server: Upstream = (
                RemoteServer(client, cap, timeout_s, account, gate.log, keeps_cookies=bool(session_id or party.caller))
                if client
                else RestartingProcess(connection, confinement, cap, account, gate.log)
            )
            session = HttpSession(session_id, label, account, server, gate, None if session_id else self._records)
        self.open[session_id or party], self._running[session] = session, self._track(self._run(session))
        session.on_leave = partial(self._forget, session)
        self.processes += _has_process(session)
        return session

    def _shortage(self, has_process: bool) -> str | None:
        if has_process and self.processes >= self.listen.processes:
            return "processes"
        return "sessions" if len(self.open) >= self.listen.sessions else None

    async def _make_way(self, party: Party, shortage: str) -> None:
        rivals = [each for each in self._running if shortage == "sessions" or _has_process(each)]
        if shortage == "processes" and (ending := [self._running[each] for each in rivals if each.ending.is_set()]):
            await asyncio.wait(ending, return_when=asyncio.FIRST_COMPLETED)
        elif session := who_makes_way(party, rivals):
            facts = {"server": session.party.server, "for_server": party.server, "in_use": bool(session.exchanges)}
            self._gate.log("warning", "session_evicted", limit=f"listen.{shortage}", **facts)
            session.leave()
        else:
            raise RejectedError(503, f"too many sessions are in use (listen.{shortage})", INTERNAL_ERROR)

    def _ending(self) -> list[asyncio.Task[None]]:
        return [task for session, task in self._running.items() if session.ending.is_set()]

    def _track(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _run(self, session: HttpSession) -> None:
        try:
            await session.run()
        finally:
            session.leave()
            del self._running[session]
            self.processes -= _has_process(session)
        self._gate.view_ended(session.relay.label)
        if (label := session.relay.label) in self._gate.registry.labels:
            earlier, self._last_labels[session.party.server] = self._last_labels.get(session.party.server), label
            if earlier in self._gate.registry.labels:
                await self._gate.forget(Asker(earlier))

    @staticmethod
    async def _close_clients(served: list[Served], sessions_ending: list[asyncio.Task[None]]) -> None:
        if sessions_ending:
            await asyncio.wait(sessions_ending)
        await asyncio.gather(*(each.close() for each in served))


def _reach_of(connection: Connection) -> Connection:
    """Without the rules of access, to which each request is held anew. The issuer says whose a session is."""
    access = connection.access
    return replace(
        connection, access=access and Access(access.issuer, ca_file=access.ca_file, allow_http=access.allow_http)
    )


def _has_process(session: HttpSession) -> bool:
    return isinstance(session.server, RestartingProcess)
