"""The definitions that each server lists, those that are approved, and the difference between them.

Only a server's present listing is kept beside what was approved or reviewed, so one that keeps changing takes no more
room. That a server has had its first use is never forgotten.
"""

import json
from collections.abc import Collection, Mapping
from sqlite3 import Connection
from typing import Literal, NamedTuple

from schemaward_inspect.canonical import digest as digest_of

from ..api.calls import servers_meant
from .database import Database, name_bytes, name_text

Kind = Literal["added", "changed", "removed"]
HOLDING_MODES = ("first_use", "required")
# In `reviewed`, the digest of a tool that has gone.
_GONE = ""


class Seen(NamedTuple):
    tool: str
    text: bytes
    mode: str


class Change(NamedTuple):
    """`before` and `after` are digests. A tool has several where views differ."""

    tool: str
    kind: Kind
    before: list[str]
    after: list[str]
    held: bool = False


class Approvals(NamedTuple):
    """`approved` says for each digest whether the operator approved it, rather than first use."""

    approved: dict[str, bool]
    unreviewed: int

    def allows(self, digest: str | None, mode: str) -> bool:
        if mode not in HOLDING_MODES:
            return True
        return digest in self.approved and (self.approved[digest or ""] or mode != "required")


def record(database: Database, server: str, listed: Mapping[str, Seen]) -> list[Change]:
    """Make `listed`, which is by digest, what the server has now. Returns how that differs from the last time."""
    with database.transaction(writes=True) as rows:
        before = _seen(rows, server)
        after = {digest: (each.tool, each.mode) for digest, each in listed.items()}
        if before == after:
            return []
        rows.execute("DELETE FROM seen WHERE server = ?", (server,))
        for digest, (tool, text, mode) in listed.items():
            rows.execute("INSERT INTO seen VALUES (?, ?, ?, ?)", (server, digest, name_bytes(tool), mode))
            if digest not in before:
                rows.execute("INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", (server, digest, text))
        if is_first := bool(listed and rows.execute("INSERT OR IGNORE INTO first_used VALUES (?)", (server,)).rowcount):
            rows.execute(
                "INSERT INTO approved SELECT server, digest, tool, 0 FROM seen WHERE server = ? AND mode != 'required'",
                (server,),
            )
        _drop_unused_texts(rows, server)
        return [] if is_first else _changes(_by_tool(before), _by_tool(after))


def standing(database: Database, server: str) -> Approvals:
    with database.transaction(writes=False) as rows:
        return Approvals(_approved(rows, server), len(_unreviewed(rows, server)))


def server_meant(database: Database, given: str) -> str:
    with database.transaction(writes=False) as rows:
        fitting = servers_meant(given, _servers(rows))
    if len(fitting) != 1:
        advice = f"did you mean {' or '.join(fitting[:5])}?" if fitting else "`schemaward review` shows those that have"
        raise database.error(f"no server named {given} has been recorded; {advice}")
    return fitting[0]


def review(database: Database, only: str | None) -> dict[str, tuple[list[Change], dict[str, bytes]]]:
    """Each server's changes since it was last approved, and their texts by digest."""
    found = {}
    with database.transaction(writes=False) as rows:
        for server in [only] if only else _servers(rows):
            changes = _unreviewed(rows, server)
            wanted = {digest for each in changes for digest in each.before + each.after}
            texts = rows.execute("SELECT digest, text FROM texts WHERE server = ?", (server,))
            found[server] = changes, {digest: text for digest, text in texts if digest in wanted}
            if found[server][1].keys() != wanted or not all(map(_is_intact, found[server][1].items())):
                raise database.error("it is damaged: a definition is missing, or does not have its digest")
    return found


def remember(database: Database, server: str, shown: list[Change], texts: Mapping[str, bytes]) -> None:
    """Make these changes what `approve` approves, whatever the server has listed since."""
    with database.transaction(writes=True) as rows:
        rows.execute("DELETE FROM reviewed WHERE server = ?", (server,))
        for change in shown:
            for digest in change.after or [_GONE]:
                rows.execute("INSERT INTO reviewed VALUES (?, ?, ?)", (server, digest, name_bytes(change.tool)))
        rows.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", ((server, *each) for each in texts.items()))
        _drop_unused_texts(rows, server)


def approve(database: Database, server: str, tools: Collection[str]) -> tuple[list[str], list[str]]:
    """Approve these tools, or else all, as last reviewed. Returns them, or nothing and those that were not reviewed."""
    with database.transaction(writes=True) as rows:
        reviewed = {
            name_text(tool) for (tool,) in rows.execute("SELECT tool FROM reviewed WHERE server = ?", (server,))
        }
        if unknown := [tool for tool in tools if tool not in reviewed]:
            return [], unknown
        chosen = sorted(set(tools) or reviewed)
        for key in ((server, name_bytes(tool)) for tool in chosen):
            rows.execute("DELETE FROM approved WHERE server = ? AND tool = ?", key)
            rows.execute(
                "INSERT INTO approved SELECT server, digest, tool, 1 FROM reviewed "
                "WHERE server = ? AND tool = ? AND digest != ?",
                (*key, _GONE),
            )
            rows.execute("DELETE FROM reviewed WHERE server = ? AND tool = ?", key)
        _drop_unused_texts(rows, server)
        return chosen, []


def _servers(rows: Connection) -> list[str]:
    return [name for (name,) in rows.execute("SELECT server FROM first_used ORDER BY 1")]


def _is_intact(stored: tuple[str, bytes]) -> bool:
    """What the operator reads must be what the digest stands for."""
    try:
        return digest_of(json.loads(stored[1])) == stored[0]
    except (ValueError, TypeError, RecursionError):
        return False


def _seen(rows: Connection, server: str) -> dict[str, tuple[str, str]]:
    found = rows.execute("SELECT digest, tool, mode FROM seen WHERE server = ?", (server,))
    return {digest: (name_text(tool), mode) for digest, tool, mode in found}


def _approved(rows: Connection, server: str) -> dict[str, bool]:
    found = rows.execute("SELECT digest, by_operator FROM approved WHERE server = ?", (server,))
    return {digest: by_operator == 1 for digest, by_operator in found}


def _by_tool(definitions: Mapping[str, tuple[str, str]]) -> dict[str, list[str]]:
    by_tool: dict[str, list[str]] = {}
    for digest, (tool, _) in sorted(definitions.items()):
        by_tool.setdefault(tool, []).append(digest)
    return by_tool


def _changes(before: Mapping[str, list[str]], after: Mapping[str, list[str]]) -> list[Change]:
    """That a tool has lost one of several definitions is no change: a view has ended."""
    changes = []
    for tool in sorted(before.keys() | after.keys()):
        old, new = before.get(tool, []), after.get(tool, [])
        if not new or not set(new).issubset(old):
            changes.append(Change(tool, "added" if not old else "changed" if new else "removed", old, new))
    return changes


def _unreviewed(rows: Connection, server: str) -> list[Change]:
    seen = _seen(rows, server)
    modes = dict(seen.values())
    approved = {
        digest: (name, "")
        for digest, tool, by_operator in rows.execute(
            "SELECT digest, tool, by_operator FROM approved WHERE server = ?", (server,)
        )
        if modes.get(name := name_text(tool)) != "required" or by_operator == 1
    }
    changes = _changes(_by_tool(approved), _by_tool(seen))
    return [
        each._replace(held=modes.get(each.tool) in HOLDING_MODES) for each in changes if modes.get(each.tool) != "off"
    ]


def _drop_unused_texts(rows: Connection, server: str) -> None:
    in_use = " UNION ".join(f"SELECT digest FROM {each} WHERE server = :s" for each in ("seen", "approved", "reviewed"))
    rows.execute(f"DELETE FROM texts WHERE server = :s AND digest NOT IN ({in_use})", {"s": server})
