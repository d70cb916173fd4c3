"""What a server has listed, what is approved, and the difference between them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from schemaward_inspect.canonical import canonical, digest_of_bytes
from schemaward_inspect.likeness import Likeness, likeness

from ..config.policy import Policies
from ..config.settings import KINDS, Approval, Covered
from .database import Database, Transaction, name_bytes, name_text

HOLDING_MODES = ("freeze", "first_use", "required")
# "unsure" is for a name that has gone from the listings, though perhaps only because its caller has. It is "accepted"
# once the operator has seen that.
Absence = Literal["", "unsure", "accepted"]
# Once another definition is approved in its place, an "awaiting" one stays approved until the server lists something
# else, and a "replaced" one while something live goes on listing it.
Succession = Literal["", "awaiting", "replaced"]


class Seen(NamedTuple):
    """`witnesses` are some of the callers that were last shown this name. `added` is the store's revision then.

    One that `is_gone` was never approved, and is kept for review although it is no longer listed.
    """

    name: str
    mode: Approval
    witnesses: tuple[str, ...]
    size: int
    added: int
    is_gone: bool = False
    is_rejected: bool = False


class Approved(NamedTuple):
    name: str
    by_operator: bool
    absence: Absence = ""
    succession: Succession = ""


class Change(NamedTuple):
    """`before`, `after` and `gone` are digests. A name has several where views differ."""

    kind: Covered
    name: str
    change: Literal["added", "changed", "removed"]
    before: list[str]
    after: list[str]
    gone: Sequence[str] = ()
    mode: Approval = "off"
    # Approving such a removal leaves the approval in place.
    is_unsure: bool = False
    # Only numbers in its prose are new.
    is_quiet: bool = False
    is_rejected: bool = False

    @property
    def title(self) -> str:
        return title_of(self.kind, self.name)

    @property
    def new(self) -> list[str]:
        return [each for each in self.after if each not in self.before]


def title_of(kind: str, name: str) -> str:
    """What the operator calls it."""
    return f"{kind.removesuffix('s')}:{name}" if kind in ("prompts", "skills") else name


@dataclass
class Approvals:
    """All that the store knows of one server but texts, by kind and then by digest."""

    first_used: dict[Covered, float] = field(default_factory=dict)
    seen: dict[Covered, dict[str, Seen]] = field(default_factory=lambda: {kind: {} for kind in KINDS})
    approved: dict[Covered, dict[str, Approved]] = field(default_factory=lambda: {kind: {} for kind in KINDS})
    likeness: dict[str, Likeness] = field(default_factory=dict, compare=False)
    # At least this many definitions were listed, and have not been kept for review.
    unkept: int = 0

    def copy(self) -> "Approvals":
        """One to change and then `save`."""
        seen = {kind: dict(each) for kind, each in self.seen.items()}
        approved = {kind: dict(each) for kind, each in self.approved.items()}
        return replace(self, first_used=dict(self.first_used), seen=seen, approved=approved)

    @cached_property
    def by_form(self) -> dict[tuple[Covered, str], str]:
        """The digest under which each form is known, an approved one before any other."""
        return {
            (kind, self.likeness[digest].form): digest
            for kind in KINDS
            for digest in (*self.seen[kind], *self.approved[kind])
            if digest in self.likeness
        }

    def allows(self, kind: Covered, form: str, mode: str) -> bool:
        if mode not in HOLDING_MODES:
            return True
        approved = self.approved[kind].get(self.by_form.get((kind, form), ""))
        return approved is not None and (approved.by_operator or mode != "required")

    def has_rejected(self, kind: Covered, form: str) -> bool:
        return (seen := self.seen[kind].get(self.by_form.get((kind, form), ""))) is not None and seen.is_rejected

    def pending(self, *, with_rejected: bool = False) -> list[Change]:
        """The changes since each name was last approved, by the mode that it had when it was last listed."""
        return [change for kind in KINDS for change in self._pending(kind, with_rejected)]

    def pending_under(self, policies: Policies, server: str) -> list[Change]:
        """Without those for which approvals have since been turned off."""
        return [each for each in self.pending() if policies.approval(server, each.kind, each.name) != "off"]

    def gists(self, digests: Iterable[str]) -> set[str]:
        return {self.likeness[each].gist if each in self.likeness else each for each in digests}

    def _pending(self, kind: Covered, with_rejected: bool) -> Iterable[Change]:
        seen = self.seen[kind]
        modes = {each.name: each.mode for each in sorted(seen.values(), key=lambda each: not each.is_gone)}
        approved = {
            digest: each
            for digest, each in self.approved[kind].items()
            if each.absence != "accepted" and (each.by_operator or modes.get(each.name) != "required")
        }
        before, listed = by_name(approved), by_name(seen)
        for name in sorted(before.keys() | listed.keys()):
            old = sorted(before.get(name, ()), key=lambda each: approved[each].succession)
            now = [each for each in listed.get(name, ()) if not seen[each].is_gone]
            unreviewed = [each for each in listed.get(name, ()) if each not in approved and not seen[each].is_rejected]
            is_rejected = with_rejected and not unreviewed and not approved.keys() >= set(now)
            if modes.get(name) != "off" and (unreviewed or is_rejected or (old and not now)):
                yield Change(
                    kind,
                    name,
                    "added" if not old else "changed" if now else "removed",
                    old,
                    [each for each in now if is_rejected or each in approved or each in unreviewed],
                    [each for each in unreviewed if seen[each].is_gone],
                    modes.get(name, "off"),
                    is_unsure=bool(old) and not now and approved[old[0]].absence == "unsure",
                    is_quiet=bool(now) and self.gists(unreviewed) <= self.gists(old),
                    is_rejected=is_rejected,
                )


def load(rows: Transaction, server: str | None = None) -> dict[str, Approvals]:
    """One server's, or else every server's."""
    where, values = (" WHERE server = ?", [server]) if server else ("", [])
    found: dict[str, Approvals] = defaultdict(Approvals)
    for name, kind, listed_at, unkept in rows.execute(f"SELECT * FROM first_used{where}", *values):
        found[name].first_used[kind], found[name].unkept = listed_at, max(found[name].unkept, unkept)
    for name, kind, digest, own, mode, witnesses, *rest in rows.execute(f"SELECT * FROM seen{where}", *values):
        size, added, is_gone, is_rejected = rest
        seen = Seen(name_text(own), mode, tuple(witnesses.split()), size, added, is_gone == 1, is_rejected == 1)
        found[name].seen[kind][digest] = seen
    for name, kind, digest, own, by_operator, *rest in rows.execute(f"SELECT * FROM approved{where}", *values):
        found[name].approved[kind][digest] = Approved(name_text(own), by_operator == 1, *rest)
    for name, digest, *hashes in rows.execute(f"SELECT server, digest, form, gist FROM texts{where}", *values):
        if name in found:
            found[name].likeness[digest] = Likeness(*hashes)
    return {server: found[server]} if server else dict(sorted(found.items()))


def save(
    rows: Transaction, server: str, before: Approvals, after: Approvals, texts: Mapping[str, tuple[bytes, Likeness]]
) -> None:
    """Write the difference, with any texts that are new."""
    if (before.first_used, before.unkept) != (after.first_used, after.unkept):
        rows.execute("DELETE FROM first_used WHERE server = ?", server)
        rows.execute_many(
            "INSERT INTO first_used VALUES (?, ?, ?, ?)",
            ((server, *each, after.unkept) for each in after.first_used.items()),
        )
    for table, width in (("seen", 10), ("approved", 7)):
        old, new = (
            {(kind, digest): each for kind in KINDS for digest, each in getattr(side, table)[kind].items()}
            for side in (before, after)
        )
        rows.execute_many(
            f"DELETE FROM {table} WHERE server = ? AND kind = ? AND digest = ?",
            ((server, *key) for key, each in old.items() if new.get(key) != each),
        )
        rows.execute_many(
            f"INSERT INTO {table} VALUES ({', '.join('?' * width)})",
            (
                (server, *key, name_bytes(each.name), *map(_column, each[1:]))
                for key, each in new.items()
                if old.get(key) != each
            ),
        )
    keep_texts(rows, server, texts)
    rows.revise(server)


def _column(value: Any) -> object:
    return " ".join(value) if type(value) is tuple else +value if type(value) is bool else value


def by_name(definitions: Mapping[str, Seen | Approved]) -> dict[str, list[str]]:
    digests: dict[str, list[str]] = {}
    for digest in sorted(definitions):
        digests.setdefault(definitions[digest].name, []).append(digest)
    return digests


def keep_texts(rows: Transaction, server: str, texts: Mapping[str, tuple[bytes, Likeness]]) -> None:
    """Store these by digest, and drop every text of the server's that nothing refers to."""
    rows.execute_many(
        "INSERT INTO texts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        ((server, digest, text, *hashes) for digest, (text, hashes) in texts.items()),
    )
    tables = ("texts", "seen", "approved", "reviewed")
    unused = rows.execute(
        " EXCEPT ".join(f"SELECT digest FROM {each} WHERE server = ?" for each in tables), *[server] * 4
    )
    rows.execute_many("DELETE FROM texts WHERE server = ? AND digest = ?", [(server, each) for (each,) in unused])


def texts_of(database: Database, server: str, digests: Collection[str]) -> dict[str, bytes]:
    with database.transaction(writes=False) as rows:
        return intact_texts(database, rows, server, digests)


def intact_texts(database: Database, rows: Transaction, server: str, digests: Collection[str]) -> dict[str, bytes]:
    """What is read or shown must be what its digest stands for."""
    stored = rows.execute("SELECT digest, text FROM texts WHERE server = ?", server) if digests else ()
    texts = {digest: text for digest, text in stored if digest in digests}
    if not all(is_intact(*each) for each in texts.items()):
        raise database.error("it is damaged: a definition does not have its digest")
    return texts


def canonical_of(text: bytes) -> bytes:
    """Empty for a damaged one."""
    try:
        return canonical(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        return b""


def is_intact(digest: str, text: bytes) -> bool:
    return digest_of_bytes(canonical_of(text)) == digest


def with_likeness(texts: Mapping[str, bytes]) -> dict[str, tuple[bytes, Likeness]]:
    return {digest: (text, likeness(canonical_of(text))) for digest, text in texts.items()}
