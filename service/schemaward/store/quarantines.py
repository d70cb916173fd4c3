"""Quarantines as they are stored."""

from collections.abc import Mapping
from typing import NamedTuple

from .database import Database

_MOST_FOR_ONE, _MOST = 4096, 65_536
_DROP_OLDEST = (
    "DELETE FROM quarantines WHERE rowid IN (SELECT rowid FROM quarantines {} ORDER BY rowid DESC LIMIT -1 OFFSET ?)"
)
# A server or one of its callers, a tool's name, and the hash of its constraints.
Place = tuple[str, bytes, bytes]


class Stored(NamedTuple):
    origin: bytes
    since: float
    repeats: int
    code: str
    pointer: str
    message: str


def save(database: Database, changes: Mapping[Place, Stored | None]) -> None:
    """None lifts one. The oldest make way, first among those of the same holder."""
    with database.transaction(writes=True) as rows:
        for place, term in changes.items():
            rows.execute("DELETE FROM quarantines WHERE holder = ? AND tool = ? AND constraints = ?", place)
            if term:
                rows.execute("INSERT INTO quarantines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (*place, *term))
        for holder in {holder for holder, _, _ in changes}:
            rows.execute(_DROP_OLDEST.format("WHERE holder = ?"), (holder, _MOST_FOR_ONE))
        rows.execute(_DROP_OLDEST.format(""), (_MOST,))


def load(database: Database) -> dict[Place, Stored]:
    with database.transaction(writes=False) as rows:
        return {row[:3]: Stored(*row[3:]) for row in rows.execute("SELECT * FROM quarantines ORDER BY rowid")}
