"""What a replica regularly asks the store, and tells it."""

from typing import NamedTuple

from . import approvals, audiences, history, quarantines, records, replicas
from .approvals import Approvals
from .database import Database
from .quarantines import Place, Stored


class News(NamedTuple):
    """With `is_whole`, a server that `approvals` lacks has none."""

    revision: int
    is_whole: bool
    approvals: dict[str, Approvals]
    quarantines: dict[Place, Stored] | None
    history: list[history.Entry]
    messages: list[records.Message]


def news_since(database: Database, replica: str, revision: int | None, *, whole: bool) -> News | None:
    """One query, unless something has changed."""
    if not whole and database.revision() == revision and not database.has_reconnected:
        return None
    with database.transaction(writes=False) as rows:
        after = rows.revision if revision is None else revision
        # A revision goes back when a backup is restored.
        whole, database.has_reconnected = whole or database.has_reconnected or rows.revision < after, False
        if whole:
            changed, topics = approvals.load(rows), {quarantines.TOPIC}
        else:
            topics = {topic for (topic,) in rows.execute("SELECT topic FROM topics WHERE revision > ?", after)}
            changed = {each: approvals.load(rows, each)[each] for each in topics - {quarantines.TOPIC}}
        return News(
            rows.revision,
            whole,
            changed,
            quarantines.load(rows) if quarantines.TOPIC in topics else None,
            history.load(rows, after=after) if changed else [],
            records.messages_for(rows, replica, after),
        )


def check_in(database: Database, replica: str, *, is_behind: bool) -> tuple[bool, records.Amount]:
    """Whether the store still knew this replica, and how much all records come to."""
    with database.transaction(writes=True) as rows:
        was_known = replicas.heartbeat(rows, replica, is_behind=is_behind)
        amount, is_swept = records.sweep(rows)
        if is_swept:
            replicas.sweep(rows)
            audiences.sweep(rows)
        return was_known, amount
