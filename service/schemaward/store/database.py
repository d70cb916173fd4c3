"""The one interface to a store of either kind.

Statements mark parameters with `?`, and may use `:now`, which is Unix time by the store's own clock.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from ..api.errors import SchemawardError

FORMAT = 3
RESTART = "restart the service (the shared one ends if you remove ~/.schemaward/shared.sock)"


class StateError(SchemawardError):
    """The store did not do what was asked."""


class StoreDownError(StateError):
    """It gave no answer, so asking again at once would only wait again."""


class NoStoreError(StateError):
    """It has not been created yet."""


class Result(Protocol):
    @property
    def rowcount(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...


class Transaction(ABC):
    """`revision` counts the changes that replicas must learn of. `now` is by the store's clock."""

    revision: int
    now: float
    _is_revised = False

    @abstractmethod
    def execute(self, statement: str, *values: object) -> Result: ...

    @abstractmethod
    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None: ...

    def first(self, statement: str, *values: object) -> Any:
        return next(iter(self.execute(statement, *values)), None)

    def revise(self, topic: str | None = None) -> int:
        """Have every replica look at this transaction's work. `topic` is a server's NAME, or what else to reload."""
        if not self._is_revised:
            self._is_revised, self.revision = True, self.revision + 1
            self.execute("UPDATE store SET revision = ?", self.revision)
        if topic:
            self.execute(
                "INSERT INTO topics VALUES (?, ?) ON CONFLICT (topic) DO UPDATE SET revision = excluded.revision",
                topic,
                self.revision,
            )
        return self.revision


class Database(ABC):
    """For one thread at a time. Every failure is a StateError."""

    name: str
    # The account that the store itself has authenticated, where it has accounts.
    role: str | None = None
    # After a failover, the store may have lost writes and yet have the same revision. Whoever reads this resets it.
    has_reconnected = False

    @abstractmethod
    def transaction(self, *, writes: bool) -> AbstractContextManager[Transaction]:
        """A reader sees one moment. Writers take turns, so revisions become visible in order."""

    @abstractmethod
    def statement(self, statement: str, *values: object) -> Result:
        """One statement, outside the writers' turns. It may be run twice if the connection was lost."""

    @abstractmethod
    def revision(self) -> int: ...

    @abstractmethod
    def another(self) -> "Database":
        """A second way into the same store, for another thread."""

    @abstractmethod
    def close(self) -> None: ...

    def error(self, reason: str, kind: type[StateError] = StateError) -> StateError:
        return kind(f"the store {self.name}: {reason}")

    def check_format(self, found: int) -> None:
        """It is checked at every use, as a newer version may have migrated the store meanwhile."""
        if found > FORMAT:
            raise self.error(f"a newer Schemaward wrote it (format {found}; this one reads {FORMAT}); upgrade")


def name_bytes(name: str) -> bytes:
    """Names are stored as bytes, since one may hold a NUL or a lone surrogate."""
    return name.encode(errors="surrogatepass")


def name_text(name: bytes) -> str:
    return name.decode(errors="surrogatepass")
