"""Lets sessions, rounds and tasks outlive a restart and cross replicas."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from ..api.calls import Party
from ..store import records, replicas
from ..store.database import StateError
from ..store.records import Amount, Message
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .store_thread import StoreThread

_BETWEEN_LOG_LINES_S = 1


class Records:
    """Every failure is a StateError, which comes at once while the store is known to be down."""

    def __init__(self, thread: StoreThread, replica: str, metrics: Metrics, log: Log) -> None:
        self._thread, self.replica = thread, replica
        self._metrics, self._log = metrics, log
        self._logged_at: dict[str, float] = {}
        self._subscribers: dict[str, list[Callable[[bytes], None]]] = {}
        # As the store last counted, with what this replica has added since.
        self.in_all = Amount(0, 0)

    @property
    def is_down(self) -> bool:
        return self._thread.is_down

    async def put(self, kind: str, key: bytes, value: bytes, owner: Party, ttl_s: float) -> None:
        """It replaces any value of that kind and key. At a limit it is refused, and pushes out no other."""
        after = Amount(self.in_all.rows + 1, self.in_all.size + len(value))
        may_add = after.rows <= records.IN_ALL.rows and after.size <= records.IN_ALL.size
        with self._writing(kind):
            if len(value) > records.LARGEST_VALUE:
                raise self._thread.database.error(f"a record may have at most {records.LARGEST_VALUE} bytes")
            await self._thread.run(records.put, records.stored_key(kind, key), value, owner, ttl_s, may_add=may_add)
        self.in_all = Amount(self.in_all.rows + may_add, self.in_all.size + may_add * len(value))

    async def swap(self, kind: str, key: bytes, old: bytes, new: bytes, owner: Party, ttl_s: float) -> bool:
        """False, with nothing changed, unless the value is still `old`."""
        with self._writing(kind):
            return await self._thread.run(records.swap, records.stored_key(kind, key), old, new, owner, ttl_s)

    async def prolong(self, kind: str, key: bytes, ttl_s: float) -> bool:
        """False if there is no such record."""
        with self._writing(kind):
            return await self._thread.run(records.prolong, records.stored_key(kind, key), ttl_s)

    async def get(self, kind: str, key: bytes) -> bytes | None:
        return await self._thread.run(records.get, records.stored_key(kind, key))

    async def delete(self, kind: str, key: bytes) -> bool:
        """True for at most one of those who delete a record."""
        with self._writing(kind):
            return await self._thread.run(records.delete, records.stored_key(kind, key))

    async def publish(self, kind: str, body: bytes) -> None:
        """The other replicas get it within about half a second, in order. One that is long cut off misses it."""
        with self._writing(kind):
            if len(body) > records.LARGEST_MESSAGE:
                raise self._thread.database.error(f"a message may have at most {records.LARGEST_MESSAGE} bytes")
            await self._thread.run(records.publish, self.replica, Message(kind, body))

    async def replicas_heard_within(self, seconds: float) -> set[str]:
        return await self._thread.run(replicas.heard_within, seconds)

    def subscribe(self, kind: str, receive: Callable[[bytes], None]) -> None:
        self._subscribers.setdefault(kind, []).append(receive)

    def subscribers(self, kind: str) -> list[Callable[[bytes], None]]:
        return self._subscribers.get(kind, [])

    @contextmanager
    def _writing(self, kind: str) -> Iterator[None]:
        """Callers go on from memory when a write fails, so the failure is counted and logged here."""
        try:
            yield
        except StateError as error:
            self._metrics.failed_writes.inc()
            if monotonic() >= self._logged_at.get(kind, 0) + _BETWEEN_LOG_LINES_S:
                self._logged_at[kind] = monotonic()
                self._log("error", "store_write_failed", kind=kind, message=str(error))
            raise
