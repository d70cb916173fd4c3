"""A connection to the store on a thread of its own, so that the event loop never waits for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from ..store.database import Database, StoreDownError

_MOST_WAITING = 4096
P = ParamSpec("P")
T = TypeVar("T")


class Outage:
    """Once one job has waited in vain, the others fail at once, until a probe gets through."""

    def __init__(self) -> None:
        self.reason: str | None = None

    def check(self) -> None:
        if reason := self.reason:
            raise StoreDownError(reason)


class StoreThread:
    """Jobs run, and their results arrive, in the order that they were given."""

    def __init__(self, database: Database, outage: Outage) -> None:
        self.database = database
        self._outage = outage
        self._thread = ThreadPoolExecutor(1)
        self._turn, self._waiting = asyncio.Lock(), 0

    @property
    def is_down(self) -> bool:
        return self._outage.reason is not None

    async def run(self, job: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        self._outage.check()
        if self._waiting >= _MOST_WAITING:
            raise self.database.error("too many requests are waiting for it")
        return await self._submit(partial(job, self.database, *args, **kwargs), is_probe=False)

    async def probe(self, job: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs even in an outage, and may end it."""
        return await self._submit(partial(job, self.database, *args, **kwargs), is_probe=True)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self.database.close)
        self._thread.shutdown()

    async def _submit(self, job: Callable[[], T], *, is_probe: bool) -> T:
        self._waiting += 1
        try:
            async with self._turn:
                return await asyncio.get_running_loop().run_in_executor(self._thread, self._do, job, is_probe)
        finally:
            self._waiting -= 1

    def _do(self, job: Callable[[], T], is_probe: bool) -> T:
        if not is_probe:
            self._outage.check()
        try:
            result = job()
        except StoreDownError as error:
            self._outage.reason = str(error)
            raise
        if is_probe:
            self._outage.reason = None
        return result
