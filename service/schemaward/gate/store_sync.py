"""Keeps the gate and the store in step. The store has a thread of its own, and no decision reads from it."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from schemaward_inspect.findings import Finding
from schemaward_inspect.text import shown

from ..api.calls import Party
from ..store import approvals, quarantines
from ..store.approvals import Approvals, Seen
from ..store.database import Database, StateError, name_bytes, name_text
from ..store.quarantines import Place, Stored
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .availability import Availability
from .quarantine import Key, QuarantineEntry
from .registry import Registry

_LOOK_S = 0.5
_MOST_LOGGED = 100
_UNRECORDED = Approvals({}, 0)
T = TypeVar("T")


class StoreSync:
    def __init__(
        self, folder: Path, registry: Registry, availability: Availability, metrics: Metrics, log: Log
    ) -> None:
        self._database = Database(folder, create=True)
        self._thread = ThreadPoolExecutor(1)
        self._registry, self._availability = registry, availability
        self._metrics, self._log = metrics, log
        self._standings: dict[str, Approvals] = {}
        # The digests last recorded for each server, and what the store has yet to take.
        self._recorded: dict[str, set[str]] = {}
        self._unrecorded: set[str] = set()
        self._unsaved: dict[Place, Stored | None] = {}
        self._changes_made = 0
        self._watching: asyncio.Task[NoReturn] | None = None
        self._revision: int | None = None
        self.saving: asyncio.Future[None] = asyncio.ensure_future(self._save())
        self.failure: str | None = None

    async def start(self) -> None:
        await self._catch_up()
        self._availability.is_approved = self._is_approved
        self._availability.quarantine.on_change = self._availability.for_callers.terms.on_change = self._changed
        self._watching = asyncio.create_task(self._watch())

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        await self.saving
        await asyncio.get_running_loop().run_in_executor(self._thread, self._database.close)
        self._thread.shutdown()

    def unreviewed(self) -> dict[str, int]:
        return {server: each.unreviewed for server, each in self._standings.items()}

    async def record(self, server: str, *, only_if_new: bool = False) -> None:
        """Record what the server's views list now. Until that is done, what is new in them is not approved."""
        policies, views = self._availability.policies, self._registry.servers.get(server)
        if views is None or not policies.has_approvals(server):
            return self._unrecorded.discard(server)
        tools = {
            tool.inspected.digest: (tool.name, tool.text)
            for catalogue in views.catalogues.values()
            for tool in catalogue.tools
            if tool.name is not None and tool.inspected.digest
        }
        if not only_if_new or not self._recorded.get(server, set()).issuperset(tools):
            listed = {key: Seen(name, text, policies.of(server, name).approval) for key, (name, text) in tools.items()}
            await asyncio.shield(self._record(server, listed))
        return None

    async def _record(self, server: str, listed: dict[str, Seen]) -> None:
        try:
            if server not in self._standings:  # what was approved stays so, even if nothing more can be written
                self._standings[server] = await self._in_thread(approvals.standing, server)
            changes = await self._in_thread(approvals.record, server, listed)
            self._standings[server] = await self._in_thread(approvals.standing, server)
        except StateError as error:
            self._unrecorded.add(server)
            return self._failed(error)
        self._unrecorded.discard(server)
        self._recorded[server] = set(listed)
        for number, (tool, kind, _, after, _) in enumerate(changes):
            self._metrics.tool_changes[kind].inc()
            if number < _MOST_LOGGED:
                held = not all(self._is_approved(server, each, listed[each].mode) for each in after)
                self._log("warning", "tool_changed", server=server, tool=tool, change=kind, digests=after, held=held)
        return None

    def _is_approved(self, server: str, digest: str | None, mode: str) -> bool:
        return self._standings.get(server, _UNRECORDED).allows(digest, mode)

    def _changed(self, party: Party, key: Key, term: QuarantineEntry | None) -> None:
        since = time.time() - time.monotonic() + (term.since if term else 0)
        why = term and (term.finding.code, shown(term.finding.pointer, 2000), shown(term.finding.message, 2000))
        stored = Stored(term.origin, since, term.repeats, *why) if term and why else None
        self._unsaved[" ".join(filter(None, party)), name_bytes(key[0] or ""), key[1]] = stored
        self._changes_made += 1
        self.saving = asyncio.ensure_future(self._save())

    async def _save(self) -> None:
        if changes := dict(self._unsaved):
            try:
                await self._in_thread(quarantines.save, changes)
            except StateError as error:
                return self._failed(error)
            self._unsaved = {at: each for at, each in self._unsaved.items() if changes.get(at, ()) is not each}
        return None

    async def _watch(self) -> NoReturn:
        while True:
            await asyncio.sleep(_LOOK_S)
            await self._save()
            for server in list(self._unrecorded):
                await self.record(server)
            for server in self._standings.keys() - self._registry.servers.keys():
                if not self._standings[server].unreviewed:
                    del self._standings[server]
                    self._recorded.pop(server, None)
            try:
                await self._catch_up()
            except StateError as error:
                self._failed(error)
            else:
                self.failure = self.failure if self._unsaved or self._unrecorded else None

    async def _catch_up(self) -> None:
        """Take in what other processes have written."""
        if (revision := await self._in_thread(Database.revision)) == self._revision:
            return
        for server in list(self._standings):
            self._standings[server] = await self._in_thread(approvals.standing, server)
        made, stored = self._changes_made, await self._in_thread(quarantines.load)
        if made != self._changes_made or self._unsaved:
            return
        terms: dict[Party, dict[Key, QuarantineEntry]] = {}
        for (holder, tool, constraints), (origin, since, repeats, *why) in stored.items():
            began = time.monotonic() - max(time.time() - since, 0)
            term = QuarantineEntry(Finding(*map(str, why)), began, origin, repeats)
            terms.setdefault(Party(*holder.split(" ", 1)), {})[name_text(tool) or None, constraints] = term
        self._availability.quarantine.restore({party: each for party, each in terms.items() if not party.caller})
        self._availability.for_callers.terms.restore({party: each for party, each in terms.items() if party.caller})
        self._revision = revision

    def _in_thread(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, partial(work, self._database, *arguments))

    def _failed(self, error: StateError) -> None:
        if self.failure != str(error):
            self._log("error", "store_failed", message=f"{error}; until then nothing more is approved or remembered")
        self.failure = str(error)
