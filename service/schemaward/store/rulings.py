"""A person's word on what a review showed: approve it, reject it, or forget the server."""

from collections.abc import Collection, Set
from typing import Literal, NamedTuple

from ..config.settings import KINDS, Covered
from . import approvals, history, quarantines, replicas, reviews
from .approvals import Approvals, Approved, Seen, by_name, title_of
from .database import Database, name_bytes
from .reviews import ABSENT, CLEARED, REJECTED, NotReviewedError, Proposal, Proposals

Ruling = Literal["approved", "rejected"]


class Ruled(NamedTuple):
    """`seen` is the id of the rest of that review, and `waiting` counts all the changes that are left."""

    titles: list[str]
    seen: str
    waiting: int


def rule(
    database: Database, ruling: Ruling, server: str, titles: Collection[str], account: str, seen: str | None
) -> Ruled:
    """On these changes, or else all, of the review `seen` or the account's last."""
    with database.transaction(writes=True) as rows:
        before = approvals.load(rows, server)[server]
        review_id, proposals = reviews.find(rows, server, account, seen, before)
        chosen = _chosen(before, proposals, titles, "that review" if seen else "your last review")
        if ruling == "approved" and not titles:  # what a server has withdrawn must not ride along with the rest
            chosen = {key: each for key, each in chosen.items() if not _is_withdrawn(before, key[0], each)} or chosen
        known = before.copy()
        for kind in {kind for kind, _ in chosen}:
            live = replicas.listed_live(rows, server, kind)
            listed, approved = by_name(known.seen[kind]), by_name(known.approved[kind])
            for name, each in ((name, each) for (of, name), each in chosen.items() if of == kind):
                if ruling == "approved" and ABSENT not in each.digests:
                    _approve(known, kind, name, each, listed.get(name, []), approved.get(name, []), live)
                else:
                    _leave_unapproved(known, kind, name, each, approved.get(name, []))
        if not (waiting := len(known.pending())):
            known.unkept = 0
        # No earlier review may approve what is rejected. What format 1 stored has no basis by which to go out of date.
        rows.execute_many(
            "DELETE FROM reviewed WHERE server = ? AND kind = ? AND name = ? AND (reviewer = ? OR ? = 'rejected')",
            ((server, kind, name_bytes(name), reviews.ANYONE, ruling) for kind, name in chosen),
        )
        who = _who(database, account)
        entries = [
            history.Entry(server, rows.now, ruling, *key, sorted(each.wanted), who, review_id)
            for key, each in chosen.items()
        ]
        history.add(rows, entries)
        approvals.save(rows, server, before, known, {})
    rest = {key: each for key, each in proposals.items() if key not in chosen}
    return Ruled([title_of(*key) for key in chosen], reviews.id_of(rest), waiting)


def forget(database: Database, server: str, account: str) -> None:
    """All but its history. Its quarantines are lifted too."""
    with database.transaction(writes=True) as rows:
        for table in ("first_used", "seen", "approved", "texts", "reviews", "reviewed", "audiences"):
            rows.execute(f"DELETE FROM {table} WHERE server = ?", server)
        holders = [each for (each,) in rows.execute("SELECT DISTINCT holder FROM quarantines")]
        own = ((each,) for each in holders if each.partition(" ")[0] == server)
        rows.execute_many("DELETE FROM quarantines WHERE holder = ?", own)
        history.add(rows, [history.Entry(server, rows.now, "forgot", KINDS[0], "", (), _who(database, account))])
        rows.revise(server)
        rows.revise(quarantines.TOPIC)


def _is_withdrawn(known: Approvals, kind: Covered, proposal: Proposal) -> bool:
    seen, wanted = known.seen[kind], proposal.wanted
    return bool(wanted) and all(each in seen and seen[each].is_gone for each in wanted)


def _who(database: Database, account: str) -> str:
    return account + (f", as {database.role}" if database.role else "")


def _approve(
    known: Approvals, kind: Covered, name: str, proposal: Proposal, listed: list[str], old: list[str], live: Set[str]
) -> None:
    """An approval replaces those that its name had."""
    seen, approved, wanted = known.seen[kind], known.approved[kind], proposal.wanted
    current = {each for each in listed if not seen[each].is_gone}
    is_required = any(seen[each].mode == "required" for each in current)
    earlier = {each: approved.pop(each) for each in old}
    kept = {each for each in wanted & earlier.keys() if earlier[each].by_operator or not is_required}
    for digest in wanted:
        if digest not in kept or kept == wanted:
            approved[digest] = Approved(name, True, "" if current else "accepted")
        elif digest in live:
            approved[digest] = Approved(name, True, "", "replaced")
        else:
            seen.pop(digest, None)
    if not wanted & current:  # the server has gone back, or has yet to be upgraded here
        approved |= {each: earlier[each]._replace(succession="awaiting") for each in current & earlier.keys()}
    for digest in seen.keys() & {each.removeprefix(CLEARED) for each in proposal.digests}:
        if seen[digest].is_gone:
            del seen[digest]
        elif digest in approved:
            seen[digest] = seen[digest]._replace(is_rejected=False)


def _leave_unapproved(known: Approvals, kind: Covered, name: str, proposal: Proposal, old: list[str]) -> None:
    """What was approved stays so, even if it is no longer listed."""
    seen, approved = known.seen[kind], known.approved[kind]
    mode = next((each.mode for each in seen.values() if each.name == name), None)
    for digest in {each.removeprefix(CLEARED) for each in proposal.digests} & known.likeness.keys():
        if digest not in approved or (mode == "required" and not approved[digest].by_operator):
            seen[digest] = seen.get(digest, Seen(name, "freeze", (), 0, 0, is_gone=True))._replace(is_rejected=True)
    if not proposal.wanted:
        approved |= {each: approved[each]._replace(absence="accepted") for each in old if each not in seen}


def _chosen(known: Approvals, proposals: Proposals, titles: Collection[str], which: str) -> Proposals:
    shown = [title_of(*key) for key in proposals]
    if unknown := [each for each in titles if each not in shown]:
        raise NotReviewedError(f"{which} showed no change to", unknown)
    if unclear := [each for each in titles if shown.count(each) > 1]:
        raise NotReviewedError(f"rule on all of {which} or none, since a tool has taken the name", unclear)
    if not proposals:
        raise NotReviewedError(f"{which} showed no change to this server")
    bases = reviews.bases(known)

    def is_done(key: tuple[Covered, str], proposal: Proposal) -> bool:
        approved = {digest: known.approved[key[0]][digest] for digest in bases.get(key, "").split()}
        if ABSENT in proposal.digests:
            return all(each.absence == "accepted" for each in approved.values())
        replaced = set((proposal.basis or "").split())
        is_same = approved.keys() <= proposal.wanted <= approved.keys() | replaced and bool(approved) == bool(
            proposal.wanted
        )
        is_new = approved.keys() != replaced or proposal.wanted == replaced
        return is_same and is_new and all(each.by_operator for each in approved.values())

    chosen = {
        key: each
        for key, each in sorted(proposals.items())
        if (title_of(*key) in titles if titles else REJECTED not in each.digests) and not is_done(key, each)
    }
    if stale := [title_of(*key) for key, each in chosen.items() if each.basis not in (None, bases.get(key, ""))]:
        raise NotReviewedError(f"since {which}, something else has been approved for", stale)
    if not chosen:
        raise NotReviewedError(f"what {which} showed has been approved already, or was rejected and must be named")
    return chosen
