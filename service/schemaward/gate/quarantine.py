"""The tools that ended a worker. It is kept apart from the listings, so that no listing can clear it."""

import hashlib
from collections.abc import Callable
from time import monotonic

from msgspec import Struct

from schemaward_inspect.findings import Finding

_MOST_ENTRIES = 65_536
_MOST_DOUBLINGS = 20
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


class Term(Struct):
    """`origin` finds its tool again if a later version hashes the same constraints otherwise."""

    finding: Finding
    since: float
    origin: bytes = b""
    repeats: int = 0
    ended: bool = False

    def holds(self, quarantine_s: float | None) -> bool:
        if quarantine_s and monotonic() >= self.since + quarantine_s * 2 ** min(self.repeats, _MOST_DOUBLINGS):
            self.ended = True
        return not self.ended


class Quarantine:
    """The length of a term is passed in at each question, so a new `quarantine_s` also applies to those running."""

    def __init__(self) -> None:
        self.servers: dict[str, dict[Key, Term]] = {}
        self.on_change: Callable[[str, Key, Term | None], None] = lambda server, key, term: None
        self._entries = 0
        # The keys of terms that came from the store, by server and tool's name, and then by origin.
        self._restored: dict[tuple[str, str | None], dict[bytes, Key]] = {}

    def finding(self, server: str, key: Key, quarantine_s: float | None) -> Finding | None:
        term = self.servers[server].get(key) if server in self.servers else None
        return term.finding if term and term.holds(quarantine_s) else None

    def add(self, server: str, key: Key, finding: Finding, quarantine_s: float | None, origin: bytes = b"") -> bool:
        """False if it was already held, as when two calls overran together."""
        terms = self.servers.setdefault(server, {})
        if (earlier := terms.get(key)) and earlier.holds(quarantine_s):
            return False
        terms[key] = Term(finding, monotonic(), origin, earlier.repeats + 1 if earlier else 0)
        self.on_change(server, key, terms[key])
        self._entries += not earlier
        if self._entries > _MOST_ENTRIES:
            worst = max(self.servers, key=lambda name: len(self.servers[name]))
            self._remove(worst, [next(iter(self.servers[worst]))])
        return True

    def release(self, server: str, tool: str | None) -> bool:
        """Forget every definition of this tool. False if there was none."""
        name = _bounded(tool)
        keys = [key for key in self.servers.get(server, ()) if key[0] == name]
        if keys:
            self._remove(server, keys)
        return bool(keys)

    def restore(self, servers: dict[str, dict[Key, Term]]) -> None:
        """Replace every term with those of the store."""
        self._restored = {}
        for server, terms in servers.items():
            for key, term in terms.items():
                self._restored.setdefault((server, key[0]), {})[term.origin] = key
                known = self.servers.get(server, {}).get(key)
                term.ended = bool(known and known.ended and known.repeats == term.repeats)
        self.servers, self._entries = servers, sum(map(len, servers.values()))

    def recognise(self, server: str, key: Key, origin: Callable[[], bytes]) -> None:
        """Move a stored term to `key`, if it is for the same definition under another."""
        if not (by_origin := self._restored.get((server, key[0]))) or key in (terms := self.servers.get(server, {})):
            return
        if (old := by_origin.get(origin())) and old in terms:
            terms[key] = terms.pop(old)
            self.on_change(server, old, None)
            self.on_change(server, key, terms[key])

    def _remove(self, server: str, keys: list[Key]) -> None:
        for key in keys:
            del self.servers[server][key]
            self.on_change(server, key, None)
        self._entries -= len(keys)
        if not self.servers[server]:
            del self.servers[server]
