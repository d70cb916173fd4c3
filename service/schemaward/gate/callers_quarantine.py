"""Where calls have callers, an overrun takes a tool from its caller alone, until too many have caused one."""

from time import monotonic

from schemaward_inspect.findings import Finding

from .quarantine import Key, Quarantine, key_of

_CALLERS, _WITHIN_S = 3, 600


class CallersQuarantine:
    def __init__(self) -> None:
        # Its "servers" are lanes: a NAME, a space and a caller.
        self.terms = Quarantine()
        self._recent: dict[tuple[str, Key], dict[str, float]] = {}

    def add(
        self, server: str, lane: str, key: Key, why: Finding, quarantine_s: float | None, origin: bytes = b""
    ) -> tuple[bool, bool]:
        """Whether this is a new term, and whether the tool should now be taken from everyone."""
        now = monotonic()
        lanes = self._recent.pop((server, key), {})
        lanes = {each: at for each, at in lanes.items() if now - at < _WITHIN_S} | {lane: now}
        self._recent[server, key] = lanes
        while now - max(self._recent[oldest := next(iter(self._recent))].values()) > _WITHIN_S:
            del self._recent[oldest]
        return self.terms.add(lane, key, why, quarantine_s, origin), len(lanes) >= _CALLERS

    def lanes_of(self, server: str) -> list[str]:
        return [lane for lane in self.terms.servers if lane.startswith(f"{server} ")]

    def release(self, server: str, tool: str | None) -> bool:
        name = key_of(tool, b"")[0]
        self._recent = {key: each for key, each in self._recent.items() if (key[0], key[1][0]) != (server, name)}
        return sum(self.terms.release(lane, tool) for lane in self.lanes_of(server)) > 0
