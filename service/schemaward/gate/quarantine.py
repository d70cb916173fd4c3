"""The tools that ended a worker. It is kept apart from the listings, so that no listing can clear it."""

import hashlib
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


class _Term(Struct):
    finding: Finding
    since: float
    repeats: int = 0
    ended: bool = False

    def holds(self, quarantine_s: float | None) -> bool:
        if quarantine_s and monotonic() >= self.since + quarantine_s * 2 ** min(self.repeats, _MOST_DOUBLINGS):
            self.ended = True
        return not self.ended


class Quarantine:
    """The length of a term is passed in at each question, so a new `quarantine_s` also applies to those running."""

    def __init__(self) -> None:
        self.servers: dict[str, dict[Key, _Term]] = {}
        self._entries = 0

    def finding(self, server: str, key: Key, quarantine_s: float | None) -> Finding | None:
        term = self.servers[server].get(key) if server in self.servers else None
        return term.finding if term and term.holds(quarantine_s) else None

    def add(self, server: str, key: Key, finding: Finding, quarantine_s: float | None) -> bool:
        """False if it was already held, as when two calls overran together."""
        terms = self.servers.setdefault(server, {})
        if term := terms.get(key):
            if term.holds(quarantine_s):
                return False
            terms[key] = _Term(finding, monotonic(), term.repeats + 1)
            return True
        terms[key] = _Term(finding, monotonic())
        self._entries += 1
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

    def _remove(self, server: str, keys: list[Key]) -> None:
        for key in keys:
            del self.servers[server][key]
        self._entries -= len(keys)
        if not self.servers[server]:
            del self.servers[server]
