"""Opens, bounds and ends the listener's sessions, and with them its servers' processes."""

import asyncio
import itertools
import secrets
from collections import Counter
from time import monotonic
from typing import NamedTuple

from ...api.calls import Call, listeners_label, server_of
from ...api.replies import INTERNAL_ERROR
from ...config.network import Connection, Listen
from ...config.settings import Limits, Settings
from ...gate.gate import Gate
from ...upstream.endpoint import Endpoint
from ...upstream.exchange import RejectedError
from ...upstream.http_client import HttpClient
from ...upstream.lines import longest_line
from ...upstream.remote import RemoteServer
from ...upstream.restarting import RestartingProcess
from ...upstream.upstream import Upstream
from .session import Session

_SWEEP_S = 1


class Served(NamedTuple):
    connection: Connection
    client: HttpClient | None


class Sessions:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._listen = Listen()
        self.served: dict[str, Served] = {}
        # By their id or, where they are stateless, by their owner.
        self.open: dict[str, Session] = {}
        self.processes = 0
        self._numbers = itertools.count(1)
        self._closing: set[asyncio.Task[None]] = set()
        # Each NAME's last view outlives its session, so that the next does not have its tools inspected again.
        self._last_labels: dict[str, str] = {}

    def served_by(self, settings: Settings) -> dict[str, Served]:
        """Raises SettingsError, and changes nothing."""
        served = {}
        for name, connection in settings.connections().items():
            if name in self.served and self.served[name].connection == connection:
                served[name] = self.served[name]
            elif connection.is_served:
                endpoint = Endpoint.of(connection, name) if connection.url else None
                client = HttpClient(endpoint, self._gate.log, interactive=False) if endpoint else None
                served[name] = Served(connection, client)
        return served

    def adopt(self, served: dict[str, Served], listen: Listen, limits: Limits) -> None:
        """A server that is reached or guarded in another way starts afresh."""
        changed = {name: each for name, each in self.served.items() if served.get(name) is not each}
        self.served, self._listen = served, listen
        for session in list(self.open.values()):
            if server_of(session.label) in changed:
                self.close(session)
            else:
                session.reconfigure(limits, longest_line(limits))
        self._track(asyncio.create_task(self._close_clients(list(changed.values()), set(self._closing))))

    async def start(self, name: str, owner: str, *, stateless: bool) -> Session:
        has_process = self.served[name].client is None
        while shortage := self._shortage(has_process):
            if self._closing and shortage == "processes" and self._live_processes() < self._listen.processes:
                await asyncio.wait(self._closing, return_when=asyncio.FIRST_COMPLETED)
            else:
                self._make_way(owner, shortage)
        if name not in self.served:
            raise RejectedError(404, "no such server is served here")
        if stateless and owner in self.open:
            return self.open[owner]
        session_id = None if stateless else secrets.token_urlsafe(24)
        label = listeners_label(name, next(self._numbers))
        session = self.open[session_id or owner] = Session(session_id, owner, label, self._upstream(name), self._gate)
        self.processes += isinstance(session.server, RestartingProcess)
        return session

    def close(self, session: Session) -> None:
        if self.open.get(key := session.id or session.owner) is session:
            del self.open[key]
            self._track(asyncio.create_task(self._close(session)))

    async def expire(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_S)
            idle_since = monotonic() - self._listen.session_idle_s
            for session in [each for each in self.open.values() if not each.exchanges and each.used_at < idle_since]:
                self.close(session)

    async def close_all(self) -> None:
        self.adopt({}, self._listen, self._gate.pool.limits)
        await asyncio.gather(*self._closing)

    def _upstream(self, name: str) -> Upstream:
        (connection, client), limits = self.served[name], self._gate.pool.limits
        if client:
            return RemoteServer(client, longest_line(limits), limits.request_ms / 1000, self._gate.log)
        return RestartingProcess(name, connection.command or (), connection.env, longest_line(limits), self._gate.log)

    def _shortage(self, has_process: bool) -> str | None:
        if has_process and self.processes >= self._listen.processes:
            return "processes"
        return "sessions" if len(self.open) >= self._listen.sessions else None

    def _live_processes(self) -> int:
        return sum(isinstance(each.server, RestartingProcess) for each in self.open.values())

    def _make_way(self, owner: str, shortage: str) -> None:
        """Whoever has the most sessions loses one: an idle one or, if that is another with far more, the oldest."""
        rivals = [
            each for each in self.open.values() if shortage == "sessions" or isinstance(each.server, RestartingProcess)
        ]
        held = Counter(each.owner for each in rivals)
        spare = [
            each
            for each in rivals
            if (not each.exchanges and (each.owner == owner or held[each.owner] > held[owner]))
            or held[each.owner] > held[owner] + 1
        ]
        if not spare:
            raise RejectedError(503, f"too many sessions are in use (listen.{shortage})", INTERNAL_ERROR)
        self.close(min(spare, key=lambda each: (-held[each.owner], bool(each.exchanges), each.used_at)))

    def _track(self, task: asyncio.Task[None]) -> None:
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    async def _close(self, session: Session) -> None:
        try:
            await session.close()
        finally:
            self.processes -= isinstance(session.server, RestartingProcess)
        if session.label in self._gate.registry.labels:
            name = server_of(session.label)
            earlier, self._last_labels[name] = self._last_labels.get(name), session.label
            if earlier in self._gate.registry.labels:
                await self._gate.ask(Call("forget", earlier))

    @staticmethod
    async def _close_clients(served: list[Served], sessions_closing: set[asyncio.Task[None]]) -> None:
        if sessions_closing:
            await asyncio.wait(sessions_closing)
        await asyncio.gather(*(each.client.close() for each in served if each.client))
