"""Bounds the bytes that requests and sessions keep. They count as they arrive: a promised length reserves nothing."""

import gc
from time import monotonic

from ..api.calls import Party
from .tally import Tally

NO_ROOM = "too many bytes are in flight (limits.inflight_bytes)"
_SMALL = 1 << 16
_BETWEEN_COLLECTIONS_S = 2


def largest_body(limit: int) -> int:
    """Large bodies leave a sixteenth free, so that stalled uploads do not shut out ordinary calls."""
    return max(limit - limit // 16, min(limit, _SMALL))


class Memory:
    """A party may have half of what the others leave. With `alone` there are no others, and it may have all."""

    def __init__(self, limit: int, *, alone: bool = False) -> None:
        self.limit = limit
        self.tally = Tally()
        self._alone = alone
        self._collected_at = 0.0

    def admits(self, party: Party, already: int, size: int) -> bool:
        """Whether something that has `already` bytes may grow to `size`."""
        if self._has_room(party, already, size):
            return True
        if monotonic() < self._collected_at + _BETWEEN_COLLECTIONS_S:
            return False
        gc.collect()  # what a failed request held may be garbage that refers to itself
        self._collected_at = monotonic()
        return self._has_room(party, already, size)

    def _has_room(self, party: Party, already: int, size: int) -> bool:
        limit, others = self.limit, self.tally.total - already
        free = limit - others - size
        if free >= limit - limit // 4 or others <= limit // 16 < size:  # one message has a limit of its own
            return True
        is_small = size <= max(_SMALL, limit >> 8)
        if free < (0 if is_small else limit - largest_body(limit)):
            return False
        claim = self.tally.claim(party)
        if self._alone or claim <= already:
            return True
        # Small messages get further, so that a party's large ones do not stop its ordinary calls.
        return claim + size - already <= (2 * free if size <= _SMALL else free)


class Holding:
    """A charge that lasts as long as this object. Whatever keeps some bytes keeps their holding beside them."""

    __slots__ = ("_memory", "_party", "size")

    def __init__(self, memory: Memory, party: Party) -> None:
        self._memory, self._party = memory, party
        self.size = 0

    def resize(self, size: int) -> bool:
        """False, with nothing changed, if there is no room."""
        if size > self.size and not self._memory.admits(self._party, self.size, size):
            return False
        self.force(size)
        return True

    def force(self, size: int) -> None:
        """For bytes that were admitted when they came in, and that it is too late to refuse."""
        if size != self.size:
            self._memory.tally.add(self._party, size - self.size)
            self.size = size

    def __del__(self) -> None:
        self.force(0)
