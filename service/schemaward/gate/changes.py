"""Tells sessions when a server's available tools may have changed, so that none of them polls."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..api.answers import Decision
from ..api.calls import Call, server_of
from .availability import Availability
from .registry import Registry

# Changes are told this long after the first, so a burst is told once, and after the response that it came of.
_GATHER_S = 0.25
_HELD_S = 30


class Changes:
    def __init__(self, registry: Registry, availability: Availability) -> None:
        self._registry, self._availability = registry, availability
        self._watchers: dict[str, dict[object, Callable[[], None]]] = {}
        self._changed: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        # What each server had in quarantine at the last look. A quarantine may end just by the time passing.
        self._held: dict[str, frozenset[object]] = {}
        self._epoch, self._counts = secrets.token_hex(4), Counter[str]()
        self._waits: dict[asyncio.Event, str] = {}
        self._is_closed = False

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

    async def wait(self, call: Call, _: bytes) -> Decision:
        """For a proxy beside a service. The `id` differs from the call's `digest` if there has been a change."""
        if call.digest == self._mark(call.server) and not self._is_closed:
            self._waits[changed := asyncio.Event()] = call.label
            try:
                with self.watching(call.label, changed.set), suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _HELD_S)
            finally:
                del self._waits[changed]
        return Decision(True, "valid", self._mark(call.server), None, [], [])

    def end_waits(self, label: str | None = None) -> None:
        """Those for one label or, as the service stops, all from now on."""
        self._is_closed |= label is None
        for changed, waited_for in self._waits.items():
            if label in (None, waited_for):
                changed.set()

    def _mark(self, server: str) -> str:
        return f"{self._epoch}-{self._counts[server]}"

    def _look_soon(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(_GATHER_S, self._look)

    def _look(self) -> None:
        self._timer, before, self._held = None, self._held, self._availability.timed_quarantines()
        changed, self._changed = (
            self._changed | {name for name in before if before[name] != self._held.get(name)},
            set(),
        )
        for server in changed & (self._registry.servers.keys() | self._watchers.keys()):
            self._counts[server] += 1
            for on_change in list(self._watchers.get(server, {}).values()):
                on_change()
        if self._held:
            self._look_soon()
