"""Records what one replica's views of a server list, without erasing what other replicas and callers have seen."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from ..config.settings import Approval, Covered
from . import approvals, history, replicas
from .approvals import Approvals, Change, Seen, by_name, changes_between
from .database import Database, Transaction, name_bytes

MOST_UNAPPROVED_FOR_A_NAME = 16
_MOST_WITNESSES = 4
# For unapproved definitions that only absent callers have seen.
_MOST_UNLISTED, _MOST_UNLISTED_BYTES = 1024, 16 << 20


class Listed(NamedTuple):
    name: str
    text: bytes
    mode: Approval


class Sighting(NamedTuple):
    """One whole listing. `witness` stands for whom it was for, if known. The same view listed `dropped` before."""

    witness: str | None
    names: frozenset[str]
    dropped: frozenset[str]


class FirstListing(NamedTuple):
    """`is_late` says that the store could not take it when it came."""

    listed: Mapping[str, Listed]
    age_s: float
    is_late: bool


class Update(NamedTuple):
    """`listed` is all that the replica lists now, by digest. `sightings` have come since its last update."""

    server: str
    kind: Covered
    listed: Mapping[str, Listed]
    sightings: Sequence[Sighting]
    first: FirstListing | None = None


def record(database: Database, replica: str, update: Update) -> tuple[Approvals, list[Change]]:
    """Returns how things now stand, and what is new to the store."""
    server, kind = update.server, update.kind
    with database.transaction(writes=True) as rows:
        elsewhere = replicas.claim(rows, replica, server, kind, update.listed)
        known = approvals.load(rows, server)[server]
        before, first = known.seen[kind], _first_use(rows, update, known)
        if first is not None:
            known = approvals.load(rows, server)[server]
            known.seen[kind] = _with(before, first, rows.revision)
        after = settled(known, update, elsewhere, rows.revision)
        if after == before and first is None:
            return known, []
        _write(rows, update, known, before, after)
        texts = {**(first or {}), **update.listed}
        wanted = (after.keys() - before.keys()) | (first or {}).keys()
        approvals.keep_texts(rows, server, {digest: texts[digest].text for digest in wanted})
        rows.revise(server)
        changes = changes_between(kind, by_name(known.seen[kind]), by_name(after))
        return approvals.load(rows, server)[server], changes


def settled(known: Approvals, update: Update, elsewhere: Set[str] = frozenset(), revision: int = 0) -> dict[str, Seen]:
    """What is seen once `update` is in. `elsewhere` is what other live replicas list.

    Only a new listing drops a definition, so a change can still be reviewed after its host has gone.
    """
    seen, approved = _with(known.seen[update.kind], update.listed, revision), known.approved[update.kind]
    witnesses = _witnesses(known.seen[update.kind], update.sightings)
    live = (update.listed.keys() | elsewhere) & seen.keys()
    live_names = {seen[digest].name for digest in live}
    sighted = frozenset[str]().union(*(each.names for each in update.sightings))
    kept: dict[str, Seen] = {}
    unapproved: Counter[str] = Counter()
    unlisted = unlisted_bytes = 0
    # What the store has already comes first, so that replicas at the limit do not push each other out.
    for digest in sorted(seen, key=lambda each: (each not in known.seen[update.kind], -seen[each].added, each)):
        name, mode, own_witnesses, size, added = seen[digest]
        if digest not in live and update.sightings:
            if name in live_names if name in sighted else not witnesses.get(name):
                continue
            if digest not in approved:
                unlisted, unlisted_bytes = unlisted + 1, unlisted_bytes + size
                if unlisted > _MOST_UNLISTED or unlisted_bytes > _MOST_UNLISTED_BYTES:
                    continue
        unapproved[name] += digest not in approved
        if digest in approved or unapproved[name] <= MOST_UNAPPROVED_FOR_A_NAME:
            kept[digest] = Seen(name, mode, witnesses.get(name, own_witnesses), size, added)
    return kept


def _with(seen: Mapping[str, Seen], listed: Mapping[str, Listed], revision: int) -> dict[str, Seen]:
    merged = dict(seen)
    for digest, (name, text, mode) in listed.items():
        if (known := seen.get(digest)) is None:
            merged[digest] = Seen(name, mode, (), len(text), revision)
        elif known.mode != mode:
            merged[digest] = known._replace(mode=mode)
    return merged


def _witnesses(seen: Mapping[str, Seen], sightings: Sequence[Sighting]) -> dict[str, tuple[str, ...]]:
    """A name has been removed only when those who were shown it are shown it no longer."""
    witnesses = {each.name: each.witnesses for each in seen.values()}
    for witness, names, _ in sightings:
        for name in witnesses.keys() | names if witness else ():
            known = witnesses.get(name, ())
            if name not in names:
                witnesses[name] = tuple(each for each in known if each != witness)
            elif witness and witness not in known and len(known) < _MOST_WITNESSES:
                witnesses[name] = (*known, witness)
    return witnesses


def _first_use(rows: Transaction, update: Update, known: Approvals) -> Mapping[str, Listed] | None:
    """Give the first use to the update's first listing, if it has the right to it. Returns what that listed."""
    if (first := update.first) is None:
        return None
    place, listed_at = (update.server, update.kind), rows.now - first.age_s
    if update.kind in known.first_used and not (first.is_late and listed_at < known.first_used[update.kind]):
        return None
    rows.execute("DELETE FROM first_used WHERE server = ? AND kind = ?", *place)
    rows.execute("INSERT INTO first_used VALUES (?, ?, ?)", *place, listed_at)
    # After an outage, a replica with a later listing may have reached the store first.
    approved = known.approved[update.kind]
    withdrawn = {key: each for key, each in approved.items() if not each.by_operator and key not in first.listed}
    rows.execute_many(
        "DELETE FROM approved WHERE server = ? AND kind = ? AND digest = ?", ((*place, each) for each in withdrawn)
    )
    is_reviewed = any(each.by_operator for each in approved.values())
    granted = {
        digest: approvals.Approved(each.name, False)
        for digest, each in first.listed.items()
        if each.mode != "required" and digest not in approved and not is_reviewed
    }
    rows.execute_many(
        "INSERT INTO approved VALUES (?, ?, ?, ?, 0, '')",
        ((*place, digest, name_bytes(each.name)) for digest, each in granted.items()),
    )
    actions: dict[history.Action, Mapping[str, approvals.Approved]] = {"withdrawn": withdrawn, "first_use": granted}
    history.add(
        rows,
        [
            history.Entry(update.server, rows.now, action, update.kind, name, digests)
            for action, definitions in actions.items()
            for name, digests in sorted(by_name(definitions).items())
        ],
    )
    return first.listed


def _write(
    rows: Transaction, update: Update, known: Approvals, before: Mapping[str, Seen], after: Mapping[str, Seen]
) -> None:
    place = (update.server, update.kind)
    rows.execute_many(
        "DELETE FROM seen WHERE server = ? AND kind = ? AND digest = ?",
        ((*place, digest) for digest, each in before.items() if after.get(digest) != each),
    )
    rows.execute_many(
        "INSERT INTO seen VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (*place, digest, name_bytes(each.name), each.mode, " ".join(each.witnesses), each.size, each.added)
            for digest, each in after.items()
            if before.get(digest) != each
        ),
    )
    names, names_before = ({each.name for each in side.values()} for side in (after, known.seen[update.kind]))
    surely_removed = {each.name for each in before.values() if each.witnesses}.union(
        *(each.dropped for each in update.sightings)
    )
    absences = dict.fromkeys(names_before - surely_removed, "unsure") | dict.fromkeys(names, "")
    rows.execute_many(
        "UPDATE approved SET absence = ? WHERE server = ? AND kind = ? AND digest = ?",
        (
            (absences[each.name], *place, digest)
            for digest, each in known.approved[update.kind].items()
            if absences.get(each.name, each.absence) != each.absence
        ),
    )
