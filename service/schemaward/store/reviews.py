"""What an operator is shown, and remembering exactly that until it is approved or rejected."""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..api.calls import servers_meant
from ..api.errors import SchemawardError
from ..config.settings import KINDS, Covered
from . import approvals
from .approvals import Approvals, Change, by_name
from .database import Database, Transaction, name_bytes, name_text

_MOST_REVIEWERS = 32
# The reviewer of what format 1 stored.
ANYONE = ""
# Among a proposal's digests: for a name that has gone, surely or perhaps only with its caller; for a change that was
# rejected; and before the digest of a definition that came and went, which approving only clears.
REMOVED, ABSENT, REJECTED, CLEARED = "", "?", "!", "-"


class Proposal(NamedTuple):
    """What approving would make of one name. `basis` is what was approved for it at the time, if that is known."""

    digests: list[str]
    basis: str | None

    @property
    def wanted(self) -> set[str]:
        return {each for each in self.digests if each.startswith("sha256:")}


Proposals = dict[tuple[Covered, str], Proposal]


class Review(NamedTuple):
    server: str
    changes: list[Change]
    texts: dict[str, bytes]
    proposals: Proposals
    known: Approvals

    @property
    def id(self) -> str:
        return id_of(self.proposals)


class NotReviewedError(SchemawardError):
    """Nothing was done. `titles` are what the reason is about, and are the server's own text."""

    def __init__(self, reason: str, titles: Collection[str] = ()) -> None:
        super().__init__(reason)
        self.titles = titles


class UnknownServerError(SchemawardError):
    pass


def servers(database: Database, given: str | None, also: Collection[str] = ()) -> list[str]:
    """Those that `given` means, which has commas between names, or else all."""
    with database.transaction(writes=False) as rows:
        found = rows.execute("SELECT server FROM first_used UNION SELECT server FROM history")
        known = sorted({name for (name,) in found}.union(also))
    if given is None:
        return known
    meant = []
    for name in given.split(","):
        if not (fitting := servers_meant(name, known)):
            raise UnknownServerError(
                f"the store {database.name}: no server named {name} has been recorded; "
                "`schemaward review` shows those that have"
            )
        if len(fitting) > 1:
            raise UnknownServerError(f"several servers are named {name}; give one in full: {', '.join(fitting)}")
        meant += fitting
    return meant


def review(database: Database, server: str, *, everything: bool = False) -> Review:
    """With `everything`, it also has what was rejected, and the texts of all that is approved."""
    with database.transaction(writes=False) as rows:
        known = approvals.load(rows, server)[server]
        changes = known.pending(with_rejected=everything)
        wanted = {digest for each in changes for digest in (*each.before, *each.after, *each.gone)}
        wanted.update(*(known.approved[kind] for kind in KINDS if everything))
        texts = approvals.intact_texts(database, rows, server, wanted)
    if texts.keys() != wanted:
        raise database.error("it is damaged: a definition is missing")
    return Review(server, changes, texts, proposals_for(known, changes), known)


def remember(database: Database, shown: Review, account: str) -> None:
    """Make this the account's last review, whatever the server has listed since."""
    server = shown.server
    with database.transaction(writes=True) as rows:
        others = rows.execute(
            "SELECT reviewer FROM reviews WHERE server = ? AND reviewer != ? ORDER BY made_at DESC", server, account
        )
        dropped = [(server, account), *((server, each) for (each,) in list(others)[_MOST_REVIEWERS - 1 :])]
        for table in ("reviews", "reviewed"):
            rows.execute_many(f"DELETE FROM {table} WHERE server = ? AND reviewer = ?", dropped)
        rows.execute("INSERT INTO reviews VALUES (?, ?, ?, :now)", server, account, shown.id)
        rows.execute_many(
            "INSERT INTO reviewed VALUES (?, ?, ?, ?, ?, ?)",
            (
                (server, account, kind, name_bytes(name), digest, basis)
                for (kind, name), (digests, basis) in shown.proposals.items()
                for digest in digests
            ),
        )
        approvals.keep_texts(rows, server, approvals.with_likeness(shown.texts))


def bases(known: Approvals) -> dict[tuple[Covered, str], str]:
    """For each name, the digests that are approved for good."""
    return {
        (kind, name): " ".join(digests)
        for kind, approved in known.approved.items()
        for name, digests in by_name({key: each for key, each in approved.items() if not each.succession}).items()
    }


def proposals_for(known: Approvals, changes: list[Change]) -> Proposals:
    """A definition that came and went is approved only where there is nothing else to approve."""
    proposals, approved = {}, bases(known)
    for each in changes:
        if each.change == "removed" or each.new:
            digests = each.after or [ABSENT if each.is_unsure else REMOVED]
            digests = digests + [CLEARED + gone for gone in each.gone] + [REJECTED] * each.is_rejected
        else:
            digests = list(each.gone)
        proposals[each.kind, each.name] = Proposal(sorted(digests), approved.get((each.kind, each.name), ""))
    return proposals


def id_of(proposals: Proposals) -> str:
    """Long enough that a server cannot make two sets of changes that share one."""
    return hashlib.sha256(json.dumps(sorted(proposals.items())).encode()).hexdigest()[:24]


def find(rows: Transaction, server: str, account: str, seen: str | None, known: Approvals) -> tuple[str, Proposals]:
    """The review with the id `seen`, or else the account's last."""
    if seen == id_of(present := proposals_for(known, known.pending())):
        return seen, present
    ids: Mapping[str, str] = dict(iter(rows.execute("SELECT reviewer, id FROM reviews WHERE server = ?", server)))
    if seen is None:
        if (reviewer := next((each for each in (account, ANYONE) if each in ids), None)) is None:
            raise NotReviewedError("this account has not reviewed it on this machine")
    elif (reviewer := next((each for each, review_id in ids.items() if review_id == seen), None)) is None:
        raise NotReviewedError("no review has that id, or the changes are no longer those that it showed")
    proposals: Proposals = {}
    for kind, name, digest, basis in rows.execute(
        "SELECT kind, name, digest, basis FROM reviewed WHERE server = ? AND reviewer = ?", server, reviewer
    ):
        proposals.setdefault((kind, name_text(name)), Proposal([], basis)).digests.append(digest)
    return ids[reviewer], {key: Proposal(sorted(each.digests), each.basis) for key, each in proposals.items()}
