"""What this replica's views of one server list of one kind, and how much of that the store has yet to be told."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from time import monotonic
from typing import NamedTuple

from ..config.settings import Covered
from ..store.approvals import Approvals, Seen
from ..store.listings import FirstListing, Listed, Sighting, Update, as_known, settled

# The store keeps what another replica lists, so asking again at once to drop it is of no use.
_RETRY_S = 5
_MOST_SIGHTINGS = 64
# A server whose first listing is empty keeps its first use for this long, in that same view.
_WARMING_UP_S = 120


class View(NamedTuple):
    """`listed` is by digest. `names` also has those whose definitions could not be read."""

    listed: Mapping[str, Listed]
    names: frozenset[str]


class Views:
    """Taking a listing in costs its own size, however many views there are."""

    def __init__(self, server: str, kind: Covered, *, was_lost: bool) -> None:
        self.server, self.kind, self._was_lost = server, kind, was_lost
        self.by_label: dict[str, View] = {}
        self.lock = asyncio.Lock()
        self.is_unrecorded = self.has_failed = False
        self._listed: dict[str, Listed] = {}
        self._holders: Counter[str] = Counter()
        self._sightings: list[Sighting] = []
        # It is kept until the store has it, or the next listing would get the first use.
        self._first: tuple[Mapping[str, Listed], float, bool] | None = None
        self._warming_up: tuple[str, float] | None = None
        self._last_asked: tuple[Mapping[str, Seen], float] = ({}, 0)

    def put(self, label: str, view: View, known: Approvals, *, may_be_first: bool) -> frozenset[str]:
        """Returns the names that the view has lost."""
        for digest, each in view.listed.items():
            self._holders[digest] += 1
            if digest not in self._listed or self._listed[digest].mode != each.mode:
                self._listed[digest], self.is_unrecorded = each, True
        previous = self.forget(label)
        self.by_label[label] = view
        if may_be_first and self._first is None and self.kind not in known.first_used:
            self._first, self.is_unrecorded = (view.listed, monotonic(), False), True
            self._warming_up = (label, monotonic() + _WARMING_UP_S) if self.kind == "tools" and not view.names else None
        elif may_be_first and view.names and self._warming_up and self._warming_up[0] == label:
            if monotonic() < self._warming_up[1]:
                self._first, self.is_unrecorded = (view.listed, monotonic(), True), True
            self._warming_up = None
        return previous.names - view.names if previous else frozenset()

    def widen_first(self) -> None:
        self._first = self._first and (dict(self._listed), *self._first[1:])

    def end(self, label: str) -> None:
        self.forget(label)
        if self._warming_up and self._warming_up[0] == label:
            self._warming_up = None

    def forget(self, label: str) -> View | None:
        view = self.by_label.pop(label, None)
        for digest in view.listed if view else ():
            self._holders[digest] -= 1
            if not self._holders[digest]:
                del self._holders[digest], self._listed[digest]
                self.is_unrecorded = True
        return view

    def sighted(self, sighting: Sighting, known: Approvals) -> None:
        """Note a new listing, unless it would change nothing in the store."""
        if not self.is_unrecorded and not self.lock.locked():
            outcome = settled(known, as_known(known, Update(self.server, self.kind, self._listed, [sighting])))[0]
            asked, when = self._last_asked
            if outcome == known.seen[self.kind] or (outcome == asked and monotonic() - when < _RETRY_S):
                return
            self._last_asked = outcome, monotonic()
        others = (each for each in self._sightings[1 - _MOST_SIGHTINGS :] if each != sighting)
        self._sightings, self.is_unrecorded = [*others, sighting], True

    def check_against(self, known: Approvals) -> None:
        """The store may have dropped, or had no room for, something that is listed here."""
        stored = (known.by_form.get((self.kind, each.likeness.form)) for each in self._listed.values())
        self.is_unrecorded |= not set(stored) <= {
            key for key, each in known.seen[self.kind].items() if not each.is_gone
        }

    def take_update(self) -> tuple[Update, Callable[[], None]]:
        """Also returns what to call if the store does not take it."""
        first, sightings = self._first, self._sightings
        self._sightings, self.is_unrecorded = [], False

        def failed() -> None:
            self._sightings = (sightings + self._sightings)[-_MOST_SIGHTINGS:]
            self.is_unrecorded = self.has_failed = True

        first_listing = first and FirstListing(
            first[0], monotonic() - first[1], self.has_failed, first[2], self._was_lost
        )
        return Update(self.server, self.kind, dict(self._listed), sightings, first_listing), failed

    def recorded(self, update: Update) -> None:
        self.has_failed = False
        if update.first and self._first and self._first[0] is update.first.listed:
            self._first = None
