"""Keeps the quarantines in memory and those in the store in step."""

import asyncio
import time
from collections.abc import Callable, Mapping

from schemaward_inspect.findings import Finding
from schemaward_inspect.text import shown

from ..api.calls import Party
from ..store import history, quarantines
from ..store.database import StateError
from ..store.quarantines import Place, Stored
from .availability import Availability
from .quarantine import Key, QuarantineEntry
from .store_thread import StoreThread

_MOST_UNSAVED_RELEASES = 4096


class QuarantineSync:
    def __init__(
        self,
        thread: StoreThread,
        availability: Availability,
        announce: Callable[[str], None],
        failed: Callable[[StateError], None],
    ) -> None:
        self._thread, self._announce, self._failed = thread, announce, failed
        self._for_all, self._for_callers = availability.quarantine, availability.for_callers.quarantine
        self._for_all.on_change = self._for_callers.on_change = self._changed
        self._unsaved: dict[Place, Stored | None] = {}
        self._releases: list[history.Entry] = []
        self._lock = asyncio.Lock()
        self.saving: asyncio.Future[None] = asyncio.ensure_future(self.save())

    @property
    def is_behind(self) -> bool:
        return bool(self._unsaved or self._releases)

    def released(self, server: str, tool: str, account: str) -> None:
        self._releases.append(history.Entry(server, time.time(), "released", "tools", tool, account=account))
        del self._releases[:-_MOST_UNSAVED_RELEASES]
        self.saving = asyncio.ensure_future(self.save())

    async def save(self) -> None:
        async with self._lock:
            if not self.is_behind:
                return
            changes, releases = dict(self._unsaved), list(self._releases)
            try:
                await self._thread.run(quarantines.save, changes, releases)
            except StateError as error:
                self._failed(error)
                return
            self._unsaved = {at: each for at, each in self._unsaved.items() if changes.get(at, ()) is not each}
            del self._releases[: len(releases)]

    def adopt(self, stored: Mapping[Place, Stored]) -> None:
        """What this replica has yet to save counts over what the store has."""
        entries: dict[Party, dict[Key, QuarantineEntry]] = {}
        for (party, tool, constraints), each in {**stored, **self._unsaved}.items():
            if each:
                began = time.monotonic() - max(time.time() - each.since, 0)
                why = Finding(*map(str, (each.code, each.pointer, each.message)))
                entry = QuarantineEntry(why, began, each.origin, each.repeats)
                entries.setdefault(party, {})[tool or None, constraints] = entry
        before = self._present()
        self._for_all.restore({party: each for party, each in entries.items() if not party.caller})
        self._for_callers.restore({party: each for party, each in entries.items() if party.caller})
        for server in {party.server for party, _, _ in before ^ self._present()}:
            self._announce(server)

    def _present(self) -> set[tuple[Party, Key, int]]:
        parties = self._for_all.parties | self._for_callers.parties
        return {(party, key, each.repeats) for party, entries in parties.items() for key, each in entries.items()}

    def _changed(self, party: Party, key: Key, entry: QuarantineEntry | None) -> None:
        stored = None
        if entry:
            since, why = time.time() - time.monotonic() + entry.since, entry.finding
            texts = shown(why.pointer, 2000), shown(why.message, 2000)
            stored = Stored(entry.origin, since, entry.repeats, why.code, *texts)
        self._unsaved[Place(party, key[0] or "", key[1])] = stored
        self.saving = asyncio.ensure_future(self.save())
        self._announce(party.server)
