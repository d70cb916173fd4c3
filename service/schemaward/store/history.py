"""Who approved or released what, and when."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..config.settings import Covered
from .database import Transaction, name_bytes, name_text

# "withdrawn" takes a first use back from a listing that turned out not to be the first. "lost" denies one to a server
# that an earlier store had.
Action = Literal["first_use", "approved", "rejected", "forgot", "lost", "released", "withdrawn"]
_MOST_FOR_A_SERVER = 20_000
_LONGEST_NAME = 1000


class Entry(NamedTuple):
    """An approval without digests is of a removal. `id` is given by the store."""

    server: str
    made_at: float
    action: Action
    kind: Covered
    name: str
    digests: Sequence[str] = ()
    account: str = ""
    review: str = ""
    id: str = ""


def add(rows: Transaction, entries: Sequence[Entry]) -> None:
    """Once in a transaction. A server's oldest entries make way."""
    if not entries:
        return
    revision = rows.revise()
    rows.execute_many(
        "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (revision, place, *each[:4], name_bytes(each.name[:_LONGEST_NAME]), " ".join(each.digests), *each[6:8])
            for place, each in enumerate(entries)
        ),
    )
    for server in {each.server for each in entries}:
        rows.execute(
            "DELETE FROM history WHERE server = ? AND revision < "
            "(SELECT revision FROM history WHERE server = ? ORDER BY revision DESC LIMIT 1 OFFSET ?)",
            server,
            server,
            _MOST_FOR_A_SERVER,
        )


def load(rows: Transaction, server: str | None = None, *, after: int = 0) -> list[Entry]:
    """Oldest first. `after` is a revision."""
    where, values = (" AND server = ?", [server]) if server else ("", [])
    found = rows.execute(f"SELECT * FROM history WHERE revision > ?{where} ORDER BY revision, place", after, *values)
    return [
        Entry(server, made_at, action, kind, name_text(name), digests.split(), account, review, f"{revision}.{place}")
        for revision, place, server, made_at, action, kind, name, digests, account, review in found
    ]
