"""Quarantines as they are stored."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..api.calls import Party
from . import history
from .database import Database, Transaction, name_bytes, name_text

# No server has this NAME.
TOPIC = "/quarantines"
_MOST_FOR_ONE, _MOST = 4096, 65_536
_DROP_OLDEST = (
    "DELETE FROM quarantines WHERE {0} AND since <= "
    "(SELECT since FROM quarantines WHERE {0} ORDER BY since DESC LIMIT 1 OFFSET ?)"
)


class Place(NamedTuple):
    """`constraints` is the hash of the tool's."""

    party: Party
    tool: str
    constraints: bytes


class Stored(NamedTuple):
    origin: bytes
    since: float
    repeats: int
    code: str
    pointer: str
    message: str


def holder_of(party: Party) -> str:
    return " ".join(filter(None, party))


def save(database: Database, changes: Mapping[Place, Stored | None], releases: Sequence[history.Entry]) -> None:
    with database.transaction(writes=True) as rows:
        write(rows, changes)
        history.add(rows, releases)


def write(rows: Transaction, changes: Mapping[Place, Stored | None]) -> None:
    """None lifts one. The oldest make way, first among those of the same holder."""
    keyed = {(holder_of(party), name_bytes(tool), key): each for (party, tool, key), each in changes.items()}
    rows.execute_many("DELETE FROM quarantines WHERE holder = ? AND tool = ? AND constraints = ?", keyed)
    rows.execute_many(
        "INSERT INTO quarantines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        ((*key, *each) for key, each in keyed.items() if each),
    )
    for holder in {holder for holder, _, _ in keyed}:
        rows.execute(_DROP_OLDEST.format("holder = ?"), holder, holder, _MOST_FOR_ONE)
    rows.execute(_DROP_OLDEST.format("TRUE"), _MOST)
    rows.revise(TOPIC)


def load(rows: Transaction) -> dict[Place, Stored]:
    return {
        Place(Party(*holder.split(" ", 1)), name_text(tool), constraints): Stored(*rest)
        for holder, tool, constraints, *rest in rows.execute("SELECT * FROM quarantines ORDER BY since")
    }
