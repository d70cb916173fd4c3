"""The tools that ended a worker. It is kept apart from the listings, so that no listing can clear it."""

import hashlib
from collections.abc import Callable
from time import monotonic

from msgspec import Struct

from schemaward_inspect.findings import Finding

from ..api.calls import Party
from ..config.policy import quarantine_length
from ..config.settings import QuarantineLength

_MOST_ENTRIES = 65_536
_LONGEST_NAME = 128

# A tool's name, and the hash of its constraints.
Key = tuple[str | None, bytes]


def key_of(name: str | None, constraints: bytes) -> Key:
    return _bounded(name), constraints


def _bounded(name: str | None) -> str | None:
    """A name may be megabytes long, and is kept here after its listing has gone."""
    if name is None or len(name) <= _LONGEST_NAME:
        return name
    return name[:_LONGEST_NAME] + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()


class QuarantineEntry(Struct):
    """`origin` finds its tool again if a later version hashes the same constraints otherwise."""

    finding: Finding
    since: float
    origin: bytes = b""
    repeats: int = 0
    ended: bool = False

    def holds(self, quarantine_s: QuarantineLength) -> bool:
        if monotonic() >= self.since + quarantine_length(quarantine_s, self.repeats):
            self.ended = True
        return not self.ended


class Quarantine:
    """Its length is passed in at each question, so a new `quarantine_s` also applies to those running."""

    def __init__(self) -> None:
        self.parties: dict[Party, dict[Key, QuarantineEntry]] = {}
        self.on_change: Callable[[Party, Key, QuarantineEntry | None], None] = lambda party, key, entry: None
        self._count = 0
        # The keys of entries that came from the store, by server and tool's name, and then by origin.
        self._restored: dict[tuple[Party, str | None], dict[bytes, Key]] = {}

    def finding(self, party: Party, key: Key, quarantine_s: QuarantineLength) -> Finding | None:
        entry = self.parties[party].get(key) if party in self.parties else None
        return entry.finding if entry and entry.holds(quarantine_s) else None

    def add(
        self, party: Party, key: Key, finding: Finding, quarantine_s: QuarantineLength, origin: bytes = b""
    ) -> bool:
        """False if it was already held, as when two calls overran together."""
        entries = self.parties.setdefault(party, {})
        if (earlier := entries.get(key)) and earlier.holds(quarantine_s):
            return False
        entries[key] = QuarantineEntry(finding, monotonic(), origin, earlier.repeats + 1 if earlier else 0)
        self.on_change(party, key, entries[key])
        self._count += not earlier
        if self._count > _MOST_ENTRIES:
            worst = max(self.parties, key=lambda name: len(self.parties[name]))
            self._remove(worst, [next(iter(self.parties[worst]))])
        return True

    def release(self, party: Party, tool: str | None) -> bool:
        """Forget every definition of this tool. False if there was none."""
        name = _bounded(tool)
        keys = [key for key in self.parties.get(party, ()) if key[0] == name]
        if keys:
            self._remove(party, keys)
        return bool(keys)

    def restore(self, parties: dict[Party, dict[Key, QuarantineEntry]]) -> None:
        """Replace every entry with those of the store."""
        self._restored = {}
        for party, entries in parties.items():
            for key, entry in entries.items():
                self._restored.setdefault((party, key[0]), {})[entry.origin] = key
                known = self.parties.get(party, {}).get(key)
                entry.ended = bool(known and known.ended and known.repeats == entry.repeats)
        self.parties, self._count = parties, sum(map(len, parties.values()))

    def recognise(self, party: Party, key: Key, origin: Callable[[], bytes]) -> None:
        """Move a stored entry to `key`, if it is for the same definition under another."""
        if not (by_origin := self._restored.get((party, key[0]))) or key in (entries := self.parties.get(party, {})):
            return
        if (old := by_origin.get(origin())) and old in entries:
            entries[key] = entries.pop(old)
            self.on_change(party, old, None)
            self.on_change(party, key, entries[key])

    def _remove(self, party: Party, keys: list[Key]) -> None:
        for key in keys:
            del self.parties[party][key]
            self.on_change(party, key, None)
        self._count -= len(keys)
        if not self.parties[party]:
            del self.parties[party]
