"""Which replicas are alive, and what each of them lists."""

from collections.abc import Iterable

from .database import Database, Transaction

HEARTBEAT_S = 10
# After this long in silence, a replica's listings no longer count. It is forgotten after the second.
LEASE_S, _REMEMBERED_S = 30, 600


def heartbeat(rows: Transaction, replica: str, *, is_behind: bool) -> bool:
    """False if the store had forgotten this replica, or never knew it."""
    if rows.execute(
        "UPDATE replicas SET heard_at = :now, is_behind = ? WHERE replica = ?", +is_behind, replica
    ).rowcount:
        return True
    rows.execute("INSERT INTO replicas VALUES (?, :now, ?)", replica, +is_behind)
    return False


def leave(database: Database, replica: str, *, is_behind: bool) -> None:
    """One that leaves something unrecorded is remembered for a while, so that `review` can say so."""
    with database.transaction(writes=True) as rows:
        rows.execute("DELETE FROM listings WHERE replica = ?", replica)
        rows.execute("DELETE FROM replicas WHERE replica = ?", replica)
        if is_behind:
            heartbeat(rows, replica, is_behind=True)


def heard_within(database: Database, seconds: float) -> set[str]:
    return {each for (each,) in database.statement("SELECT replica FROM replicas WHERE heard_at > :now - ?", seconds)}


def sweep(rows: Transaction) -> None:
    rows.execute("DELETE FROM replicas WHERE heard_at < :now - ?", _REMEMBERED_S)
    rows.execute("DELETE FROM listings WHERE replica NOT IN (SELECT replica FROM replicas)")


def claim(rows: Transaction, replica: str, server: str, kind: str, digests: Iterable[str]) -> tuple[set[str], set[str]]:
    """Say what this replica lists. Returns what it listed before, and what the other live ones do."""
    place = (server, kind, replica)
    before = rows.first("SELECT digests FROM listings WHERE server = ? AND kind = ? AND replica = ?", *place)
    if before:
        rows.execute("DELETE FROM listings WHERE server = ? AND kind = ? AND replica = ?", *place)
    elsewhere = listed_live(rows, server, kind)
    if own := " ".join(sorted(digests)):
        rows.execute("INSERT INTO listings VALUES (?, ?, ?, ?)", *place, own)
    return set(before[0].split() if before else ()), elsewhere


def listed_live(rows: Transaction, server: str, kind: str) -> set[str]:
    found = rows.execute(
        "SELECT DISTINCT digests FROM listings JOIN replicas USING (replica) "
        "WHERE server = ? AND kind = ? AND heard_at > :now - ?",
        server,
        kind,
        LEASE_S,
    )
    return {digest for (listed,) in found for digest in listed.split()}


def why_behind(rows: Transaction) -> str | None:
    """Why the store may lack something that a replica has seen."""
    (count,) = rows.first(
        "SELECT count(*) FROM replicas WHERE heard_at > :now - ? AND (is_behind = 1 OR "
        "(heard_at < :now - ? AND replica IN (SELECT replica FROM listings)))",
        _REMEMBERED_S,
        1.5 * HEARTBEAT_S,
    )
    services = "a service that uses the store has" if count == 1 else f"{count} services that use the store have"
    return f"{services} lately been unable to write to it, or ended without warning" if count else None
