"""Tells sessions when a server's available tools may have changed, so that none of them polls."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..api.calls import server_of
from .availability import Availability
from .registry import Registry

# Changes are told this long after the first, so a burst is told once, and after the response that it came of.
_GATHER_S = 0.25


class Changes:
    def __init__(self, registry: Registry, availability: Availability) -> None:
        self._registry, self._availability = registry, availability
        self._watchers: dict[str, dict[object, Callable[[], None]]] = {}
        self._changed: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        # What each server had in quarantine at the last look. A quarantine may end just by the time passing.
        self._held: dict[str, frozenset[object]] = {}

    @contextmanager
    def watching(self, label: str, on_change: Callable[[], None]) -> Iterator[None]:
        """A view does not expire while it is watched."""
        server, key = server_of(label), object()
        self._watchers.setdefault(server, {})[key] = on_change
        self._registry.watched[label] += 1
        try:
            yield
        finally:
            self._registry.watched[label] -= 1
            if not self._registry.watched[label]:
                del self._registry.watched[label]
            del self._watchers[server][key]
            if not self._watchers[server]:
                del self._watchers[server]

    def announce(self, server: str) -> None:
        self._changed.add(server)
        self._look_soon()

    def announce_all(self) -> None:
        for server in self._registry.servers:
            self.announce(server)

    def _look_soon(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(_GATHER_S, self._look)

    def _look(self) -> None:
        self._timer, before, self._held = None, self._held, self._availability.timed_quarantines()
        changed, self._changed = (
            self._changed | {name for name in before if before[name] != self._held.get(name)},
            set(),
        )
        for server in changed:
            for on_change in list(self._watchers.get(server, {}).values()):
                on_change()
        if self._held:
            self._look_soon()
