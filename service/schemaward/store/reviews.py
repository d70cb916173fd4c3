"""What an operator is shown, and approving exactly that."""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from schemaward_inspect.canonical import digest as digest_of

from ..api.calls import servers_meant
from ..api.errors import SchemawardError
from ..config.settings import Covered
from . import approvals, history
from .approvals import Approvals, Change, by_name, title_of
from .database import Database, Transaction, name_bytes, name_text

_MOST_REVIEWERS = 32
# The reviewer of what format 1 stored.
_ANYONE = ""
# In place of digests, for a name that has gone: surely, or perhaps only with its caller.
_GONE, _ABSENT = "", "?"


class Proposal(NamedTuple):
    """What approving would make of one name. `basis` is what was approved for it at the time, if that is known."""

    digests: list[str]
    basis: str | None


Proposals = dict[tuple[Covered, str], Proposal]


class Review(NamedTuple):
    server: str
    changes: list[Change]
    texts: dict[str, bytes]
    proposals: Proposals

    @property
    def id(self) -> str:
        return _id_of(self.server, self.proposals)


class NotReviewedError(SchemawardError):
    """Nothing was approved. `titles` are what the reason is about, and are the server's own text."""

    def __init__(self, reason: str, titles: Collection[str] = ()) -> None:
        super().__init__(reason)
        self.titles = titles


def servers(database: Database, given: str | None) -> list[str]:
    """The one that `given` means, or else all."""
    with database.transaction(writes=False) as rows:
        found = rows.execute("SELECT server FROM first_used UNION SELECT server FROM history")
        known = sorted(name for (name,) in found)
    if given is None:
        return known
    if not (fitting := servers_meant(given, known)):
        raise database.error(f"no server named {given} has been recorded; `schemaward review` shows those that have")
    if len(fitting) > 1:
        raise SchemawardError(f"several servers are named {given}; give one in full: {', '.join(fitting)}")
    return fitting


def review(database: Database, server: str) -> Review:
    with database.transaction(writes=False) as rows:
        known = approvals.load(rows, server)[server]
        changes = known.pending()
        wanted = {digest for each in changes for digest in each.before + each.after}
        stored = rows.execute("SELECT digest, text FROM texts WHERE server = ?", server) if wanted else ()
        texts = {digest: text for digest, text in stored if digest in wanted}
    if texts.keys() != wanted or not all(is_intact(*each) for each in texts.items()):
        raise database.error("it is damaged: a definition is missing, or does not have its digest")
    return Review(server, changes, texts, _proposals(known, changes))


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
        approvals.keep_texts(rows, server, shown.texts)


def approve(
    database: Database, server: str, titles: Collection[str], account: str, seen: str | None
) -> tuple[list[str], int]:
    """Approve these, or else all, of the review `seen` or the account's last. Returns them, and how many remain."""
    with database.transaction(writes=True) as rows:
        known = approvals.load(rows, server)[server]
        present = _proposals(known, known.pending())
        review_id, proposals = _find(rows, server, account, seen, present)
        chosen = _chosen(known, proposals, titles, "that review" if seen else "your last review")
        _apply(rows, server, known, chosen)
        who = account + (f", as {database.role}" if database.role else "")
        history.add(
            rows,
            [
                history.Entry(server, rows.now, "approved", *key, sorted({*digests} - {_GONE, _ABSENT}), who, review_id)
                for key, (digests, _) in chosen.items()
            ],
        )
        approvals.keep_texts(rows, server, {})
        rows.revise(server)
        return [title_of(*key) for key in chosen], len(approvals.load(rows, server)[server].pending())


def is_intact(digest: str, text: bytes) -> bool:
    """What the operator reads must be what the digest stands for."""
    try:
        return digest_of(json.loads(text)) == digest
    except (ValueError, TypeError, RecursionError):
        return False


def _apply(rows: Transaction, server: str, known: Approvals, chosen: Proposals) -> None:
    """An approval replaces those that its name had."""
    absent = {key for key, each in chosen.items() if each.digests == [_ABSENT]}
    earlier = [
        ((kind, each.name), (server, kind, digest))
        for kind, approved in known.approved.items()
        for digest, each in approved.items()
        if (kind, each.name) in chosen
    ]
    where = "WHERE server = ? AND kind = ? AND digest = ?"
    rows.execute_many(
        f"UPDATE approved SET absence = 'accepted' {where} AND absence = 'unsure'",
        (row for key, row in earlier if key in absent),
    )
    rows.execute_many(f"DELETE FROM approved {where}", (row for key, row in earlier if key not in absent))
    rows.execute_many(
        "INSERT INTO approved VALUES (?, ?, ?, ?, 1, '')",
        (
            (server, kind, digest, name_bytes(name))
            for (kind, name), (digests, _) in chosen.items()
            for digest in set(digests) - {_GONE, _ABSENT}
        ),
    )
    # What format 1 stored has no basis by which to tell that it is out of date.
    place = (server, _ANYONE)
    if old := list(rows.execute("SELECT * FROM reviewed WHERE server = ? AND reviewer = ?", *place)):
        rows.execute("DELETE FROM reviewed WHERE server = ? AND reviewer = ?", *place)
        kept = (row for row in old if (row[2], name_text(row[3])) not in chosen)
        rows.execute_many("INSERT INTO reviewed VALUES (?, ?, ?, ?, ?, ?)", kept)


def _bases(known: Approvals) -> dict[tuple[Covered, str], str]:
    return {
        (kind, name): " ".join(digests)
        for kind, approved in known.approved.items()
        for name, digests in by_name(approved).items()
    }


def _proposals(known: Approvals, changes: list[Change]) -> Proposals:
    bases = _bases(known)
    return {
        (each.kind, each.name): Proposal(
            each.after or [_ABSENT if each.is_unsure else _GONE], bases.get((each.kind, each.name), "")
        )
        for each in changes
    }


def _id_of(server: str, proposals: Proposals) -> str:
    """Long enough that a server cannot make two sets of changes that share one."""
    return hashlib.sha256(json.dumps([server, sorted(proposals.items())]).encode()).hexdigest()[:24]


def _find(rows: Transaction, server: str, account: str, seen: str | None, present: Proposals) -> tuple[str, Proposals]:
    if seen == _id_of(server, present):
        return seen, present
    ids: Mapping[str, str] = dict(iter(rows.execute("SELECT reviewer, id FROM reviews WHERE server = ?", server)))
    if seen is None:
        if (reviewer := next((each for each in (account, _ANYONE) if each in ids), None)) is None:
            raise NotReviewedError("this account has not reviewed it on this machine")
    elif (reviewer := next((each for each, review_id in ids.items() if review_id == seen), None)) is None:
        raise NotReviewedError("no review has that id, or the changes are no longer those that it showed")
    proposals: Proposals = {}
    for kind, name, digest, basis in rows.execute(
        "SELECT kind, name, digest, basis FROM reviewed WHERE server = ? AND reviewer = ?", server, reviewer
    ):
        proposals.setdefault((kind, name_text(name)), Proposal([], basis)).digests.append(digest)
    return ids[reviewer], proposals


def _chosen(known: Approvals, proposals: Proposals, titles: Collection[str], which: str) -> Proposals:
    shown = [title_of(*key) for key in proposals]
    if unknown := [each for each in titles if each not in shown]:
        raise NotReviewedError(f"{which} showed no change to", unknown)
    if unclear := [each for each in titles if shown.count(each) > 1]:
        raise NotReviewedError(f"approve all of {which} or none, since a tool has taken the name", unclear)
    if not proposals:
        raise NotReviewedError(f"{which} showed no change to this server")
    bases = _bases(known)

    def is_done(key: tuple[Covered, str], digests: list[str]) -> bool:
        approved = [known.approved[key[0]][digest] for digest in bases.get(key, "").split()]
        if digests == [_ABSENT]:
            return all(each.absence == "accepted" for each in approved)
        return bases.get(key, _GONE) == " ".join(sorted(digests)) and all(each.by_operator for each in approved)

    chosen = {
        key: each
        for key, each in sorted(proposals.items())
        if (not titles or title_of(*key) in titles) and not is_done(key, each.digests)
    }
    if stale := [title_of(*key) for key, each in chosen.items() if each.basis not in (None, bases.get(key, ""))]:
        raise NotReviewedError(f"since {which}, something else has been approved for", stale)
    if not chosen:
        raise NotReviewedError(f"what {which} showed has been approved already")
    return chosen
