"""Remembers what was worked out about a token, by its hash. Requests that come together share one attempt."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")
_MOST_REMEMBERED = 4096


class TokenCache(Generic[T]):
    def __init__(self) -> None:
        self._known: dict[bytes, tuple[T, float]] = {}
        self._pending: dict[bytes, asyncio.Task[T]] = {}

    def known(self, token: str) -> T | None:
        value, until = self._known.get(token_hash(token), (None, 0))
        return value if time.time() < until else None

    async def fetch(self, token: str, work_out: Callable[[], Awaitable[tuple[T, float]]]) -> T:
        """`work_out` gives the value, and the Unix time until which it holds."""
        if (key := token_hash(token)) not in self._pending:
            self._pending[key] = asyncio.create_task(self._fill(key, work_out))
            self._pending[key].add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._pending[key])

    def forget(self, value: T) -> None:
        self._known = {key: each for key, each in self._known.items() if each[0] != value}

    async def _fill(self, key: bytes, work_out: Callable[[], Awaitable[tuple[T, float]]]) -> T:
        try:
            value, until = await work_out()
        finally:
            del self._pending[key]
            self._known.pop(key, None)
        self._known[key] = value, until
        if len(self._known) > _MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        return value


def token_hash(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
