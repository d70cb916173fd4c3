"""Records what one replica's views of a server list, without erasing what other replicas and callers have seen."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from schemaward_inspect.likeness import Likeness

from ..config.settings import KINDS, Approval, Covered
from . import approvals, history, replicas
from .approvals import Approvals, Approved, Change, Seen, by_name
from .database import Database, Transaction

MOST_UNAPPROVED_FOR_A_NAME = 16
_MOST_WITNESSES = 4
# For unapproved definitions that nothing lists now.
_MOST_UNLISTED, _MOST_UNLISTED_BYTES = 1024, 16 << 20


class Listed(NamedTuple):
    name: str
    text: bytes
    mode: Approval
    likeness: Likeness


class Sighting(NamedTuple):
    """One whole listing. `witness` stands for whom it was for, if known. The same view listed `dropped` before."""

    witness: str | None
    names: frozenset[str]
    dropped: frozenset[str]


class FirstListing(NamedTuple):
    """`is_late` says that the store could not take it when it came, and `follows_empty` that its server had only
    been warming up. `was_lost` says that an earlier store had the server."""

    listed: Mapping[str, Listed]
    age_s: float
    is_late: bool
    follows_empty: bool
    was_lost: bool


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
        before = approvals.load(rows, server)[server]
        known, update = before.copy(), as_known(before, update)
        claimed, elsewhere = replicas.claim(rows, replica, server, kind, update.listed)
        first = _first_use(rows, update, known) or {}
        earlier, approved = _with(known.seen[kind], first, rows.revision), known.approved[kind]
        still_live = elsewhere | (claimed & update.listed.keys())
        for digest in [key for key, each in approved.items() if each.succession == "replaced"]:
            if digest not in still_live:
                del approved[digest]
                earlier.pop(digest, None)
        known.seen[kind] = earlier
        known.seen[kind], known.unkept = settled(known, update, elsewhere, rows.revision)
        _follow_absences(update, known, earlier)
        if known == before:
            return before, []
        texts = {**update.listed, **first}
        wanted = ((known.seen[kind].keys() | approved.keys()) & texts.keys()) - before.likeness.keys()
        approvals.save(rows, server, before, known, {key: (texts[key].text, texts[key].likeness) for key in wanted})
        return approvals.load(rows, server)[server], _changes(kind, _listed(earlier), _listed(known.seen[kind]))


def as_known(known: Approvals, update: Update) -> Update:
    """A definition that differs from a known one only in an order goes by that one's digest."""
    new: dict[str, tuple[str, Listed]] = {}

    def renamed(listed: Mapping[str, Listed]) -> dict[str, Listed]:
        found = {}
        for digest, each in listed.items():
            stored = known.by_form.get((update.kind, each.likeness.form))
            key, same = (stored, each) if stored else new.setdefault(each.likeness.form, (digest, each))
            found[key] = same._replace(mode=each.mode)
        return found

    first = update.first and update.first._replace(listed=renamed(update.first.listed))
    return update._replace(listed=renamed(update.listed), first=first)


def settled(
    known: Approvals, update: Update, elsewhere: Set[str] = frozenset(), revision: int = 0
) -> tuple[dict[str, Seen], int]:
    """What is seen once `update` is in, and how much is not kept. `elsewhere` is what other live replicas list.

    Only a new listing ends a definition. One that was never approved is then kept as gone, to be reviewed.
    """
    stored, approved = known.seen[update.kind], known.approved[update.kind]
    seen, witnesses = _with(stored, update.listed, revision), _witnesses(stored, update.sightings)
    live = (update.listed.keys() | elsewhere) & seen.keys()
    live_names = {seen[digest].name for digest in live}
    sighted = frozenset[str]().union(*(each.names for each in update.sightings))
    for digest in seen.keys() - live if update.sightings else ():
        name = seen[digest].name
        if name in live_names if name in sighted else not witnesses.get(name):
            if digest in approved or seen[digest].mode == "off":
                del seen[digest]
            else:
                seen[digest] = seen[digest]._replace(is_gone=True)
    approved_gists = known.gists(approved)

    def worth(digest: str) -> tuple[object, ...]:
        """Replicas at the limit must not push each other out, and a flood must not push out what it follows."""
        each = seen[digest]
        if each.is_gone:
            return 3, each.is_rejected, known.gists([digest]) <= approved_gists, each.added, digest
        return 2 if digest not in live else digest not in stored, -each.added, digest

    kept: dict[str, Seen] = {}
    unapproved: Counter[str] = Counter()
    unlisted = unlisted_bytes = 0
    for digest in sorted(seen, key=worth):
        each = seen[digest]
        if digest not in approved:
            unapproved[each.name] += 1
            if unapproved[each.name] > MOST_UNAPPROVED_FOR_A_NAME:
                continue
            if digest not in live and update.sightings:
                unlisted, unlisted_bytes = unlisted + 1, unlisted_bytes + each.size
                if unlisted > _MOST_UNLISTED or unlisted_bytes > _MOST_UNLISTED_BYTES:
                    continue
        kept[digest] = each._replace(witnesses=() if each.is_gone else witnesses.get(each.name, each.witnesses))
    dropped = {digest for digest in seen.keys() - kept.keys() if not seen[digest].is_rejected}
    # One that is still listed comes again at each update, and must count once.
    return kept, max(known.unkept + len(dropped - live), len(dropped))


def _with(seen: Mapping[str, Seen], listed: Mapping[str, Listed], revision: int) -> dict[str, Seen]:
    merged = dict(seen)
    for digest, (name, text, mode, _) in listed.items():
        if (known := seen.get(digest)) is None:
            merged[digest] = Seen(name, mode, (), len(text), revision)
        elif known.mode != mode or known.is_gone:
            merged[digest] = known._replace(mode=mode, is_gone=False)
    return merged


def _witnesses(seen: Mapping[str, Seen], sightings: Sequence[Sighting]) -> dict[str, tuple[str, ...]]:
    """A name has been removed only when those who were shown it are shown it no longer."""
    witnesses = {each.name: each.witnesses for each in seen.values() if not each.is_gone}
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
    server, kind, listed_at = update.server, update.kind, rows.now - first.age_s
    approved = known.approved[kind]
    if first.was_lost and not known.first_used and not rows.first("SELECT 1 FROM history WHERE server = ?", server):
        known.first_used |= dict.fromkeys(KINDS, 0)
        history.add(rows, [history.Entry(server, rows.now, "lost", kind, "")])
        return None
    if kind in known.first_used:
        # After an outage, a replica with a later listing may have reached the store first.
        is_earlier = first.is_late and listed_at < known.first_used[kind]
        if not is_earlier and not (first.follows_empty and known.first_used[kind] and not approved):
            return None
    known.first_used[kind] = listed_at
    withdrawn = {key: each for key, each in approved.items() if not each.by_operator and key not in first.listed}
    is_reviewed = any(each.by_operator for each in approved.values())
    granted = {
        digest: Approved(each.name, False)
        for digest, each in first.listed.items()
        if each.mode != "required" and digest not in approved and not is_reviewed
    }
    known.approved[kind] = {key: each for key, each in approved.items() if key not in withdrawn} | granted
    actions: dict[history.Action, Mapping[str, Approved]] = {"withdrawn": withdrawn, "first_use": granted}
    history.add(
        rows,
        [
            history.Entry(server, rows.now, action, kind, name, digests)
            for action, definitions in actions.items()
            for name, digests in sorted(by_name(definitions).items())
        ],
    )
    return first.listed


def _follow_absences(update: Update, known: Approvals, before: Mapping[str, Seen]) -> None:
    seen, approved = known.seen[update.kind], known.approved[update.kind]
    surely_removed = {each.name for each in before.values() if each.witnesses}.union(
        *(each.dropped for each in update.sightings)
    )
    absences: dict[str, approvals.Absence] = dict.fromkeys(_listed(before).keys() - surely_removed, "unsure")
    absences |= dict.fromkeys(_listed(seen), "")
    for digest, each in list(approved.items()):
        if each.succession == "awaiting" and digest not in seen:
            del approved[digest]
        else:
            approved[digest] = each._replace(absence=absences.get(each.name, each.absence))


def _listed(seen: Mapping[str, Seen]) -> dict[str, list[str]]:
    return by_name({digest: each for digest, each in seen.items() if not each.is_gone})


def _changes(kind: Covered, before: Mapping[str, list[str]], after: Mapping[str, list[str]]) -> list[Change]:
    """That a name has lost one of several definitions is no change: a view has ended."""
    pairs = ((name, before.get(name, []), after.get(name, [])) for name in sorted(before.keys() | after.keys()))
    return [
        Change(kind, name, "added" if not old else "changed" if new else "removed", old, new)
        for name, old, new in pairs
        if not new or not set(new).issubset(old)
    ]
