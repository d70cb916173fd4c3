"""Holds each caller to `calls_per_minute`, over any 60 seconds."""

import math
from collections import OrderedDict, deque
from collections.abc import Hashable

_WINDOW_S = 60


class CallRates:
    def __init__(self) -> None:
        # The times of each key's recent calls. The key that has been idle longest comes first.
        self._calls: OrderedDict[Hashable, deque[float]] = OrderedDict()

    def wait_s(self, key: Hashable, limit: int, now: float) -> int:
        """How long until it may call, which is 0 if it may now."""
        calls = self._calls.get(key, ())
        return max(math.ceil(calls[-limit] + _WINDOW_S - now), 0) if len(calls) >= limit else 0

    def count(self, key: Hashable, now: float) -> None:
        calls = self._calls.setdefault(key, deque())
        calls.append(now)
        self._calls.move_to_end(key)
        while calls[0] <= now - _WINDOW_S:
            calls.popleft()
        while next(iter(self._calls.values()))[-1] <= now - _WINDOW_S:
            self._calls.popitem(last=False)
