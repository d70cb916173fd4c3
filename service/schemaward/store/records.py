"""Opaque values with a lifetime, and short messages, by which replicas share what is in progress."""

import hashlib
from typing import NamedTuple

from ..api.calls import Party
from .database import Database, Transaction
from .quarantines import holder_of


class Amount(NamedTuple):
    rows: int
    size: int


LARGEST_VALUE, LARGEST_MESSAGE = 20 << 20, 64 << 10
FOR_ONE_OWNER, IN_ALL = Amount(10_000, 64 << 20), Amount(200_000, 512 << 20)
# What one replica may send within the time for which messages are kept.
FOR_ONE_SENDER, MESSAGE_S = Amount(2048, 8 << 20), 20
_SWEEP_S, _MOST_SWEPT = 10, 20_000


class Message(NamedTuple):
    kind: str
    body: bytes


def stored_key(kind: str, key: bytes) -> bytes:
    """A key may be a secret, such as a session's id."""
    return hashlib.sha256(b"%b\0%b" % (kind.encode(), key)).digest()


def put(database: Database, key: bytes, value: bytes, owner: Party, ttl_s: float, *, may_add: bool) -> None:
    """Without `may_add`, it may only replace a value that is no smaller."""
    holder, size = holder_of(owner), len(value)
    if not may_add:
        if not database.statement(
            "UPDATE records SET size = ?, expires_at = :now + ?, value = ? WHERE key = ? AND owner = ? AND size >= ?",
            *(size, ttl_s, value, key, holder, size),
        ).rowcount:
            raise database.error(f"it has its limit of {_limit(IN_ALL)} of sessions and calls in progress")
    elif not database.statement(
        "INSERT INTO records SELECT ?, ?, ?, :now + ?, ? WHERE (SELECT count(*) < ? AND coalesce(sum(size), 0) <= ? "
        "FROM records WHERE owner = ? AND expires_at > :now AND key != ?) ON CONFLICT (key) DO UPDATE SET "
        "owner = excluded.owner, size = excluded.size, expires_at = excluded.expires_at, value = excluded.value",
        *(key, holder, size, ttl_s, value, FOR_ONE_OWNER.rows, FOR_ONE_OWNER.size - size, holder, key),
    ).rowcount:
        raise database.error(f"this caller has its limit of {_limit(FOR_ONE_OWNER)} of sessions and calls in progress")


def swap(database: Database, key: bytes, old: bytes, new: bytes, owner: Party, ttl_s: float) -> bool:
    is_swapped = database.statement(
        "UPDATE records SET size = ?, expires_at = :now + ?, value = ? WHERE key = ? AND expires_at > :now "
        "AND value = ? AND (size >= ? OR (SELECT sum(size) FROM records WHERE owner = ? AND expires_at > :now) <= ?)",
        *(len(new), ttl_s, new, key, old, len(new), holder_of(owner), FOR_ONE_OWNER.size - len(new) + len(old)),
    ).rowcount
    if not is_swapped and len(new) > len(old) and get(database, key) == old:
        raise database.error(f"this caller has its limit of {_limit(FOR_ONE_OWNER)} of sessions and calls in progress")
    return is_swapped > 0


def prolong(database: Database, key: bytes, ttl_s: float) -> bool:
    statement = "UPDATE records SET expires_at = :now + ? WHERE key = ? AND expires_at > :now"
    return database.statement(statement, ttl_s, key).rowcount > 0


def get(database: Database, key: bytes) -> bytes | None:
    found = database.statement("SELECT value FROM records WHERE key = ? AND expires_at > :now", key)
    return next((value for (value,) in found), None)


def delete(database: Database, key: bytes) -> bool:
    return database.statement("DELETE FROM records WHERE key = ? AND expires_at > :now", key).rowcount > 0


def publish(database: Database, sender: str, message: Message) -> None:
    with database.transaction(writes=True) as rows:
        count, size = rows.first(
            "SELECT count(*), coalesce(sum(length(body)), 0) FROM messages WHERE sender = ? AND sent_at > :now - ?",
            sender,
            MESSAGE_S,
        )
        if count >= FOR_ONE_SENDER.rows or size + len(message.body) > FOR_ONE_SENDER.size:
            raise database.error(f"this replica has sent its limit of messages for {MESSAGE_S} s")
        rows.execute("INSERT INTO messages VALUES (?, :now, ?, ?, ?)", rows.revise(), sender, *message)


def messages_for(rows: Transaction, replica: str, after: int) -> list[Message]:
    found = rows.execute(
        "SELECT kind, body FROM messages WHERE revision > ? AND sender != ? ORDER BY revision", after, replica
    )
    return [Message(*each) for each in found]


def sweep(rows: Transaction) -> tuple[Amount, bool]:
    """How much there is in all, and whether this was the time to drop what has expired and count again."""
    swept_at, *amount = rows.first("SELECT swept_at, record_count, record_bytes FROM store")
    if is_due := abs(rows.now - swept_at) >= _SWEEP_S:
        rows.execute("DELETE FROM messages WHERE sent_at < :now - ?", MESSAGE_S)
        rows.execute(
            "DELETE FROM records WHERE expires_at <= :now AND key IN "
            "(SELECT key FROM records WHERE expires_at <= :now LIMIT ?)",
            _MOST_SWEPT,
        )
        amount = [int(each) for each in rows.first("SELECT count(*), coalesce(sum(size), 0) FROM records")]
        rows.execute("UPDATE store SET swept_at = :now, record_count = ?, record_bytes = ?", *amount)
    return Amount(*amount), is_due


def _limit(amount: Amount) -> str:
    return f"{amount.rows} records or {amount.size >> 20} MiB"
