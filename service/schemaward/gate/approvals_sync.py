"""Keeps the book of approvals current, and has the store record what this replica lists."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping

from ..api.calls import Call, server_of
from ..config.settings import KINDS, Covered
from ..store import listings
from ..store.approvals import Approvals
from ..store.database import StateError
from ..store.listings import Listed, Sighting
from ..store.roll import Roll
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .availability import Availability
from .catalogue import Catalogue
from .store_thread import StoreThread
from .views import View, Views

_MOST_LOGGED = 100


class ApprovalsSync:
    def __init__(
        self,
        thread: StoreThread,
        replica: str,
        roll: Roll,
        availability: Availability,
        metrics: Metrics,
        log: Log,
        announce: Callable[[str], None],
        failed: Callable[[StateError], None],
    ) -> None:
        self._thread, self._replica, self._availability = thread, replica, availability
        self._metrics, self._log, self._announce, self._failed = metrics, log, announce, failed
        self._book, self.known = availability.book, availability.book.of
        self._roll = roll
        self._views: dict[tuple[str, Covered], Views] = {}

    @property
    def is_behind(self) -> bool:
        return any(each.has_failed for each in self._views.values())

    async def record_tools(self, label: str, catalogue: Catalogue, listing: Call | None = None) -> None:
        """`listing` is the call that has just brought the catalogue, if one has."""
        if view := self._view_of(server_of(label), catalogue):
            await self.record(label, "tools", view, listing)

    async def record(self, label: str, kind: Covered, view: View, listing: Call | None) -> None:
        """Until this is done, what is new in the view is not approved."""
        server = server_of(label)
        views = self._views_of(server, kind)
        dropped = views.put(label, view, self.known(server), may_be_first=listing is not None)
        if listing:
            views.sighted(Sighting(_witness(listing), view.names, dropped), self.known(server))
        if views.is_unrecorded or views.lock.locked():
            await asyncio.shield(self._flush(views))

    def forget(self, label: str, kind: Covered) -> None:
        if views := self._views.get((server_of(label), kind)):
            views.end(label)

    async def flush(self, *, everything: bool = False) -> None:
        for key, views in list(self._views.items()):
            views.is_unrecorded |= everything
            if views.is_unrecorded:
                await self._flush(views)
            elif not views.by_label and not views.lock.locked() and self._views.get(key) is views:
                del self._views[key]

    def adopt(self, changed: dict[str, Approvals], *, is_whole: bool) -> None:
        for server in changed.keys() | (self._book.servers.keys() if is_whole else ()):
            known = changed.get(server) or Approvals()
            self._adopt(server, known)
            for views in filter(None, (self._views.get((server, kind)) for kind in KINDS)):
                views.check_against(known)

    async def reconfigure(self, catalogues: Mapping[str, Catalogue]) -> None:
        """A server whose approvals have just been turned on has all of its views as its first listing."""
        recording = set(self._views)
        for label, catalogue in catalogues.items():
            if view := self._view_of(server := server_of(label), catalogue):
                is_new = bool(view.names) and (server, "tools") not in recording
                self._views_of(server, "tools").put(label, view, self.known(server), may_be_first=is_new)
            else:
                self.forget(label, "tools")
        for key in self._views.keys() - recording:
            self._views[key].widen_first()
        for server, known in self._book.servers.items():
            self._adopt(server, known)
        await self.flush()

    def _view_of(self, server: str, catalogue: Catalogue) -> View | None:
        policies = self._availability.policies
        if not policies.has_approvals(server) or "tools" not in policies.of(server).approval_covers:
            return None
        listed = {
            tool.inspected.digest: Listed(
                tool.name, tool.text, policies.of(server, tool.name).approval, tool.inspected.likeness
            )
            for tool in catalogue.tools
            if tool.name is not None and tool.inspected.digest
        }
        return View(listed, frozenset(catalogue.by_name))

    def _views_of(self, server: str, kind: Covered) -> Views:
        if (server, kind) not in self._views:
            self._views[server, kind] = Views(server, kind, was_lost=server in self._roll.earlier)
        return self._views[server, kind]

    def _adopt(self, server: str, known: Approvals) -> None:
        pending = known.pending_under(self._availability.policies, server)
        is_news = pending != self._book.pending.get(server, []) or _grants(known) != _grants(self.known(server))
        self._book.servers[server], self._book.pending[server] = known, pending
        self._book.version += 1
        try:
            self._roll.add([server] if known.first_used else ())
        except OSError as error:
            self._log("error", "store_write_failed", kind="roll", message=error.strerror)
        if is_news:
            self._announce(server)

    async def _flush(self, views: Views) -> None:
        """Listings that come while the store is busy with one share the next write."""
        async with views.lock:
            if not views.is_unrecorded:
                return
            update, put_back = views.take_update()
            try:
                known, changes = await self._thread.run(listings.record, self._replica, update)
            except StateError as error:
                put_back()
                self._failed(error)
                return
            views.recorded(update)
            self._adopt(views.server, known)
        for number, each in enumerate(changes):
            self._metrics.tool_changes[each.change].inc()
            if number < _MOST_LOGGED:
                mode = self._availability.policies.approval(views.server, each.kind, each.name)
                held = not all(known.allows(each.kind, known.likeness[digest].form, mode) for digest in each.after)
                facts = {"tool": each.name, "kind": each.kind, "change": each.change, "digests": each.after}
                self._log("warning", "tool_changed", server=views.server, **facts, held=held)


def _grants(known: Approvals) -> set[tuple[str, str, bool]]:
    return {(kind, key, each.by_operator) for kind in KINDS for key, each in known.approved[kind].items()}


def _witness(listing: Call) -> str | None:
    """Whom a listing is for. A relay makes up a view for each session, which therefore says nothing of that."""
    who = listing.caller.key if listing.caller else listing.asker.named_view
    return who and hashlib.sha256(who.encode()).hexdigest()[:16]
