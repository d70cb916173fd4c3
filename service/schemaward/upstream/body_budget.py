"""Bounds the bodies held in memory. Bytes count as they arrive, so a promised length reserves nothing."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..api.errors import ServerError

_SMALL_BODY = 1 << 16
_WHOLE_ANSWERS = 8


def largest_body(limit: int) -> int:
    """Large bodies leave a sixteenth free, so that stalled uploads do not shut out ordinary calls."""
    return max(limit - limit // 16, min(limit, _SMALL_BODY))


class BodyBudget:
    def __init__(self) -> None:
        self.held = 0
        self._by_server: Counter[str] = Counter()

    def take(self, server: str, more: int, already: int, limit: int) -> bool:
        """Add `more` to a body that has `already`. One server's bodies may fill half, unless it has only this one."""
        of_server = self._by_server[server]
        if self.held + more > (limit if already + more <= _SMALL_BODY else largest_body(limit)):
            return False
        if of_server > already and of_server + more > limit // 2:
            return False
        self.held += more
        self._by_server[server] = of_server + more
        return True

    def give_back(self, server: str, size: int) -> None:
        self.held -= size
        if left := self._by_server.pop(server, 0) - size:
            self._by_server[server] = left


class Unfinished:
    """One remote server's answers that are partly read, over all its sessions."""

    def __init__(self) -> None:
        self._held = 0

    @contextmanager
    def counting(self, cap: int) -> Iterator[Callable[[int], None]]:
        """Yields a function to tell how much one answer holds now. `cap` is the most for one."""
        own = 0

        def holds(size: int) -> None:
            nonlocal own
            self._held, own = self._held + size - own, size
            if size > _SMALL_BODY and self._held > _WHOLE_ANSWERS * cap:
                raise ServerError(
                    f"the server's unfinished answers are over {_WHOLE_ANSWERS} times limits.result_bytes"
                )

        try:
            yield holds
        finally:
            self._held -= own
