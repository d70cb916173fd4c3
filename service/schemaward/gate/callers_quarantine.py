"""Where calls have callers, an overrun takes a tool from its caller alone, until too many have caused one."""

from time import monotonic

from schemaward_inspect.findings import Finding

from ..api.calls import Party
from ..config.settings import QuarantineLength
from .quarantine import Key, Quarantine, key_of

_CALLERS, _WITHIN_S = 3, 600


class CallersQuarantine:
    def __init__(self) -> None:
        self.quarantine = Quarantine()
        self._recent: dict[tuple[str, Key], dict[Party, float]] = {}

    def add(
        self, server: str, party: Party, key: Key, why: Finding, quarantine_s: QuarantineLength, origin: bytes = b""
    ) -> tuple[bool, bool]:
        """Whether this is a new quarantine, and whether the tool should now be taken from everyone."""
        now = monotonic()
        parties = self._recent.pop((server, key), {})
        parties = {each: at for each, at in parties.items() if now - at < _WITHIN_S} | {party: now}
        self._recent[server, key] = parties
        while now - max(self._recent[oldest := next(iter(self._recent))].values()) > _WITHIN_S:
            del self._recent[oldest]
        return self.quarantine.add(party, key, why, quarantine_s, origin), len(parties) >= _CALLERS

    def parties_of(self, server: str) -> list[Party]:
        return [party for party in self.quarantine.parties if party.server == server]

    def release(self, server: str, tool: str | None) -> bool:
        name = key_of(tool, b"")[0]
        self._recent = {key: each for key, each in self._recent.items() if (key[0], key[1][0]) != (server, name)}
        return sum(self.quarantine.release(party, tool) for party in self.parties_of(server)) > 0
