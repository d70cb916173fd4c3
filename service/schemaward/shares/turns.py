"""Shares the event loop among those who have more to read than one small message.

One of them has a turn at a time, of about a millisecond, and they go round by name. While someone else makes
ordinary calls, all turns together take half of the time.
"""

import asyncio
from collections import deque
from time import monotonic

_TURN_S = 0.001
_RECENT_S = 0.1


class Turns:
    def __init__(self) -> None:
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._is_turning = False
        # The last two names that had no need of a turn, each with when.
        self._latest = self._earlier = ("", 0.0)

    def note(self, name: str) -> None:
        if self._latest[0] != name:
            self._earlier = self._latest
        self._latest = name, monotonic()

    async def take(self, name: str) -> float:
        """Returns the time at which the turn ends."""
        loop = asyncio.get_running_loop()
        self._waiting.setdefault(name, deque()).append(turn := loop.create_future())
        if not self._is_turning:
            self._is_turning = True
            loop.call_soon(self._give)
        await turn
        return monotonic() + _TURN_S

    def _give(self, owed_s: float = 0) -> None:
        while self._waiting:
            turns = self._waiting.pop(name := next(iter(self._waiting)))
            turn = turns.popleft()
            if turns:
                self._waiting[name] = turns
            if not turn.done():
                turn.set_result(None)
                # Callbacks run in order, so this follows the turn.
                turn.get_loop().call_soon(self._ended, name, monotonic() - owed_s)
                return
        self._is_turning = False

    def _ended(self, name: str, began: float) -> None:
        loop, now = asyncio.get_running_loop(), monotonic()
        _, seen_at = self._earlier if self._latest[0] == name else self._latest
        if now - seen_at > _RECENT_S:
            self._give()
        elif now - began < _TURN_S:  # a timer cannot wait for less
            self._give(now - began)
        else:
            loop.call_later(min(now - began, _RECENT_S), self._give)
