"""Sums up what report mode would have refused, so that an operator can tell when it is safe to enforce."""

from collections import Counter

from schemaward_inspect.text import shown

from ..api.answers import Reported
from ..api.calls import Call

_MOST_TOOLS, _MOST_PLACES = 4096, 20


class ReportTally:
    def __init__(self) -> None:
        # The tool that was reported longest ago comes first, and makes way first.
        self._tools: dict[tuple[str, str, str], tuple[int, Counter[str]]] = {}

    def add(self, call: Call, places: list[str]) -> None:
        key = call.server, shown(call.tool or "", 200), str(call.topic)
        values, counts = self._tools.pop(key, (0, Counter()))
        counts.update(place for place in places if place in counts or len(counts) < _MOST_PLACES)
        self._tools[key] = values + 1, counts
        if len(self._tools) > _MOST_TOOLS:
            del self._tools[next(iter(self._tools))]

    def totals(self) -> list[Reported]:
        return [
            Reported(*key, values, dict(counts.most_common())) for key, (values, counts) in sorted(self._tools.items())
        ]
