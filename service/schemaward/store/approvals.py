"""What a server has listed, what is approved, and the difference between them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..config.policy import Policies
from ..config.settings import Approval, Covered
from .database import Transaction, name_text

HOLDING_MODES = ("first_use", "required")
KINDS: tuple[Covered, ...] = ("tools", "instructions", "prompts")
# "unsure" is for a name that has gone from the listings, though perhaps only because its caller has. It is "accepted"
# once the operator has seen that.
Absence = Literal["", "unsure", "accepted"]


class Seen(NamedTuple):
    """`witnesses` are some of the callers that were last shown this name. `added` is the store's revision then."""

    name: str
    mode: Approval
    witnesses: tuple[str, ...]
    size: int
    added: int


class Approved(NamedTuple):
    name: str
    by_operator: bool
    absence: Absence = ""


class Change(NamedTuple):
    """`before` and `after` are digests. A name has several where views differ."""

    kind: Covered
    name: str
    change: Literal["added", "changed", "removed"]
    before: list[str]
    after: list[str]
    held: bool = False
    # Approving such a removal leaves the approval in place.
    is_unsure: bool = False

    @property
    def title(self) -> str:
        return title_of(self.kind, self.name)


def title_of(kind: str, name: str) -> str:
    """What the operator calls it."""
    return f"prompt:{name}" if kind == "prompts" else name


@dataclass
class Approvals:
    """All that the store knows of one server but texts, by kind and then by digest."""

    first_used: dict[Covered, float] = field(default_factory=dict)
    seen: dict[Covered, dict[str, Seen]] = field(default_factory=lambda: {kind: {} for kind in KINDS})
    approved: dict[Covered, dict[str, Approved]] = field(default_factory=lambda: {kind: {} for kind in KINDS})

    def allows(self, kind: Covered, digest: str | None, mode: str) -> bool:
        if mode not in HOLDING_MODES:
            return True
        approved = self.approved[kind].get(digest or "")
        return approved is not None and (approved.by_operator or mode != "required")

    def pending(self) -> list[Change]:
        """The changes since each name was last approved, by the mode that it had when it was last listed."""
        return [change for kind in KINDS for change in self._pending(kind)]

    def pending_under(self, policies: Policies, server: str) -> list[Change]:
        """Without those for which approvals have since been turned off."""
        return [each for each in self.pending() if policies.approval(server, each.kind, each.name) != "off"]

    def _pending(self, kind: Covered) -> Iterable[Change]:
        modes = {each.name: each.mode for each in self.seen[kind].values()}
        approved = {
            digest: each
            for digest, each in self.approved[kind].items()
            if each.absence != "accepted" and (each.by_operator or modes.get(each.name) != "required")
        }
        for each in changes_between(kind, by_name(approved), by_name(self.seen[kind])):
            if modes.get(each.name) != "off":
                is_unsure = not each.after and approved[each.before[0]].absence == "unsure"
                yield each._replace(held=modes.get(each.name) in HOLDING_MODES, is_unsure=is_unsure)


def load(rows: Transaction, server: str | None = None) -> dict[str, Approvals]:
    """One server's, or else every server's."""
    where, values = (" WHERE server = ?", [server]) if server else ("", [])
    found: dict[str, Approvals] = defaultdict(Approvals)
    for name, kind, listed_at in rows.execute(f"SELECT * FROM first_used{where}", *values):
        found[name].first_used[kind] = listed_at
    for name, kind, digest, own, mode, witnesses, size, added in rows.execute(f"SELECT * FROM seen{where}", *values):
        found[name].seen[kind][digest] = Seen(name_text(own), mode, tuple(witnesses.split()), size, added)
    for name, kind, digest, own, by_operator, absence in rows.execute(f"SELECT * FROM approved{where}", *values):
        found[name].approved[kind][digest] = Approved(name_text(own), by_operator == 1, absence)
    return {server: found[server]} if server else dict(sorted(found.items()))


def by_name(definitions: Mapping[str, Seen | Approved]) -> dict[str, list[str]]:
    digests: dict[str, list[str]] = {}
    for digest in sorted(definitions):
        digests.setdefault(definitions[digest].name, []).append(digest)
    return digests


def changes_between(kind: Covered, before: Mapping[str, list[str]], after: Mapping[str, list[str]]) -> list[Change]:
    """That a name has lost one of several definitions is no change: a view has ended."""
    changes = []
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name, []), after.get(name, [])
        if not new or not set(new).issubset(old):
            changes.append(Change(kind, name, "added" if not old else "changed" if new else "removed", old, new))
    return changes


def keep_texts(rows: Transaction, server: str, texts: Mapping[str, bytes]) -> None:
    """Store these by digest, and drop every text of the server's that nothing refers to."""
    rows.execute_many(
        "INSERT INTO texts VALUES (?, ?, ?) ON CONFLICT DO NOTHING", ((server, *each) for each in texts.items())
    )
    tables = ("texts", "seen", "approved", "reviewed")
    unused = rows.execute(
        " EXCEPT ".join(f"SELECT digest FROM {each} WHERE server = ?" for each in tables), *[server] * 4
    )
    rows.execute_many("DELETE FROM texts WHERE server = ? AND digest = ?", [(server, each) for (each,) in unused])
