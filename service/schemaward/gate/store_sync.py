"""Keeps the gate and the store in step. No decision reads from the store."""

import asyncio
import secrets
from collections.abc import Callable
from time import monotonic
from typing import NoReturn

from ..config.settings import Settings
from ..store import replicas
from ..store.database import StateError, StoreDownError
from ..store.news import check_in, news_since
from ..store.opening import open_database
from ..store.roll import Roll
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .approvals_sync import ApprovalsSync
from .availability import Availability
from .quarantine_sync import QuarantineSync
from .store_records import Records
from .store_thread import Outage, StoreThread

_POLL_S = 0.5


class StoreSync:
    """`on_change` is told a server's NAME soon after what is approved, pending or quarantined for it has changed."""

    def __init__(
        self,
        settings: Settings,
        availability: Availability,
        metrics: Metrics,
        log: Log,
        on_change: Callable[[str], None],
    ) -> None:
        database, outage = open_database(settings, create=True), Outage()
        self._thread, self._records_thread = StoreThread(database, outage), StoreThread(database.another(), outage)
        # For what no decision should wait behind: reviews, approved texts and audiences.
        self.aside = StoreThread(database.another(), outage)
        self._catching_up = asyncio.Lock()
        self._replica = secrets.token_hex(8)
        self._log = log
        self.records = Records(self._records_thread, self._replica, metrics, log)
        self.approvals = ApprovalsSync(
            self._thread, self._replica, Roll(settings), availability, metrics, log, self._announce, self._failed
        )
        self.quarantines = QuarantineSync(self._thread, availability, self._announce, self._failed)
        self._book, self._on_change = availability.book, on_change
        self.failure: str | None = None
        self._revision: int | None = None
        self._may_have_missed = True
        self._check_in_at, self._said_behind = 0.0, False
        self._unannounced: set[str] = set()
        self._watching: asyncio.Task[NoReturn] | None = None

    @property
    def was_reached(self) -> bool:
        return self._revision is not None

    @property
    def saving(self) -> asyncio.Future[None]:
        """It is done when the store has been offered every quarantine and release so far."""
        return self.quarantines.saving

    def unreviewed(self) -> dict[str, int]:
        return {server: len(changes) for server, changes in self._book.pending.items()}

    async def start(self) -> None:
        """A store that cannot be reached is waited for. One that answers and cannot be read is an error."""
        try:
            await self.catch_up()
            try:
                await self._check_in()
            except StateError as error:  # what was approved stays so, even if nothing can be written
                self._failed(error)
        except StoreDownError as error:
            self._failed(error)
        self._watching = asyncio.create_task(self._watch())

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
            await self.saving
            try:
                await self._thread.run(replicas.leave, self._replica, is_behind=self._is_behind())
            except StateError as error:
                self._failed(error)
        await asyncio.gather(self._thread.close(), self._records_thread.close(), self.aside.close())

    async def _watch(self) -> NoReturn:
        while True:
            await asyncio.sleep(_POLL_S)
            try:
                await self.catch_up()
                await self.quarantines.save()
                await self.approvals.flush()
                await self._check_in()
            except StateError as error:
                self._may_have_missed |= isinstance(error, StoreDownError)
                self._failed(error)
            except Exception as error:  # as from a damaged row. Ending here would freeze approvals in silence
                self._failed(self._thread.database.error(f"it could not be read ({type(error).__name__})"))
            else:
                if self.failure and not self._is_behind():
                    self.failure = None
                    self._log("info", "store_recovered")

    async def catch_up(self) -> None:
        """Take in what has been written, here or elsewhere."""
        async with self._catching_up:
            await self._take_news()

    async def _take_news(self) -> None:
        # A store that cannot be read may be in the middle of a restore.
        whole, self._may_have_missed = self._may_have_missed, True
        news = await self._thread.probe(news_since, self._replica, self._revision, whole=whole)
        self._may_have_missed = False
        if news is None:
            return
        self._revision = news.revision
        self.approvals.adopt(news.approvals, is_whole=news.is_whole)
        if news.quarantines is not None:
            self.quarantines.adopt(news.quarantines)
        for each in news.history:
            if each.action != "released":  # the replica that does it logs that, even without a store
                facts = {"server": each.server, "kind": each.kind, "tool": each.name, "digests": each.digests}
                who = {"account": each.account or None, "seen": each.review or None}
                self._log("info", "audit", id=each.id, route="approval", action=each.action, **facts, **who)
        for kind, body in news.messages:
            for receive in self.records.subscribers(kind):
                asyncio.get_running_loop().call_soon(receive, body)

    async def _check_in(self) -> None:
        is_behind = self.approvals.is_behind
        if monotonic() >= self._check_in_at or is_behind != self._said_behind:
            was_known, self.records.in_all = await self._thread.run(check_in, self._replica, is_behind=is_behind)
            self._check_in_at, self._said_behind = monotonic() + replicas.HEARTBEAT_S, is_behind
            if not was_known:
                await self.approvals.flush(everything=True)

    def _is_behind(self) -> bool:
        return self.approvals.is_behind or self.quarantines.is_behind

    def _announce(self, server: str) -> None:
        """Not at once, since the gate may be in the middle of a change."""
        if server not in self._unannounced:
            self._unannounced.add(server)
            asyncio.get_running_loop().call_soon(self._announce_now, server)

    def _announce_now(self, server: str) -> None:
        self._unannounced.discard(server)
        self._on_change(server)

    def _failed(self, error: StateError) -> None:
        if self.failure != str(error):
            self._log("error", "store_failed", message=f"{error}; until then nothing more is approved or remembered")
        self.failure = str(error)
