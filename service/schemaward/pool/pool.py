"""Keeps the workers alive, and runs each job on one when its server's turn comes."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import NoReturn

from schemaward_inspect.findings import Finding, finding
from schemaward_inspect.text import shown
from schemaward_worker.protocol import frames
from schemaward_worker.protocol.frames import Job, Protection, Raised, Ready, Reply, Sandbox, Unconfined

from ..api.errors import SchemawardError
from ..config.settings import Limits
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .launch import launch
from .link import TICK_S, Death, Link
from .outcomes import Busy, Failure
from .scheduler import SLOW_JOB_S, Lane, Scheduler

_Ticket = asyncio.Future[Link | None]
_ATTEMPTS = 3
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.05, 5
_TICKS_BETWEEN_SWEEPS = 100
_LISTING_JOBS = (frames.SplitListing, frames.InspectTool, frames.InspectOperatorSchema)


class StartError(SchemawardError):
    pass


class Pool:
    def __init__(self, size: int, sandbox: Sandbox, limits: Limits, metrics: Metrics, log: Log, *, alone: bool) -> None:
        self.size = size
        self.limits = limits
        self.scheduler: Scheduler[_Ticket] = Scheduler(size, alone=alone)
        self.protections: list[Protection] = []
        self._sandbox = sandbox
        self._metrics = metrics
        self._log = log
        self._links: set[Link] = set()
        self._ready: set[Link] = set()
        # The last to finish is the first to be used again: its caches are warm.
        self._idle: list[Link] = []
        self._charged: dict[Link, Lane[_Ticket]] = {}
        self._slots: list[asyncio.Task[None]] = []
        self._closing = asyncio.Event()

    @property
    def workers(self) -> int:
        return len(self._ready)

    async def start(self) -> None:
        """Raises StartError unless every worker starts and is confined."""
        self._ticker = asyncio.create_task(self._tick())
        started = await asyncio.gather(*(self._spawn() for _ in range(self.size)), return_exceptions=True)
        self._slots = [asyncio.create_task(self._keep(each[0], each[1])) for each in started if isinstance(each, tuple)]
        for each in started:
            if isinstance(each, BaseException):
                await self.close()
                raise each

    async def close(self) -> None:
        self._closing.set()
        for link in self._links:
            link.kill("retired")
        await asyncio.gather(*self._slots)
        self._ticker.cancel()
        for ticket in self.scheduler.expired(float("inf")):
            ticket.set_result(None)

    def backed_off(self, server: str) -> bool:
        return server in self.scheduler.lanes and self.scheduler.lanes[server].closed_until > monotonic()

    async def run(
        self, server: str, job: Job, held: Callable[[], Finding | None] | None = None
    ) -> Reply | Failure | Busy | Finding:
        """`held` is asked after a wait in the queue, and a finding from it ends the job unrun.

        Do not cancel this: its worker would stay charged.
        """
        for _ in range(_ATTEMPTS):
            lane, asked = self.scheduler.lane(server), monotonic()
            if lane.closed_until > asked:
                return Busy("the server is backed off, as its schemas keep ending workers")
            if (link := self._take(lane, asked)) is None:
                ticket: _Ticket = asyncio.get_running_loop().create_future()
                if not self.scheduler.join(lane, ticket, asked + self.limits.queue_ms / 1000, self.limits.queue_length):
                    return Busy("too many calls are waiting (limits.queue_length)")
                if (link := await ticket) is None:
                    if self.backed_off(server):
                        continue
                    return Busy("no worker came free in time (limits.queue_ms)")
                if (quarantined := held and held()) or not link.usable:
                    self._give_back(lane, link)
                    if quarantined:
                        return quarantined
                    continue
            began = monotonic()
            answer = link.ask(job)
            self._metrics.queue_wait.observe(began - asked)
            reply = await answer
            now = monotonic()
            (self._metrics.inspection if type(job) in _LISTING_JOBS else self._metrics.validation).observe(now - began)
            if now - began > SLOW_JOB_S:
                lane.ran_slowly(now)
            if type(reply) is not Death and type(reply) is not Raised:
                self._give_back(lane, link)
                return reply  # type: ignore[return-value]
            if outcome := self._mishap(lane, link, reply, now):
                return outcome
        return Busy("workers are ending before they can begin")

    def _take(self, lane: Lane[_Ticket], now: float) -> Link | None:
        if self._has_idle() and not lane.waiting and self.scheduler.take(lane, now):
            return self._idle.pop()
        return None

    def _has_idle(self) -> bool:
        while self._idle and not self._idle[-1].usable:
            self._idle.pop()
        return bool(self._idle)

    def _mishap(self, lane: Lane[_Ticket], link: Link, reply: Death | Raised, now: float) -> Reply | Failure | None:
        blame = reply.blame if isinstance(reply, Death) else finding("engine_error", error=shown(reply.error))
        self._give_back(lane, link)
        if blame is None:
            return None
        lane.killed(now, self.limits.kills_before_backoff)
        return reply.verdict if isinstance(reply, Death) and reply.verdict else Failure(blame)

    def _give_back(self, lane: Lane[_Ticket], link: Link) -> None:
        if link.usable:
            self._idle.append(link)
        elif link in self._links:
            # Until the slot is refilled, so that a server that kills workers uses up only its own share.
            self._charged[link] = lane
            return
        self.scheduler.give_back(lane)
        self._dispatch()

    def _dispatch(self) -> None:
        while self.scheduler.queued and self._has_idle() and (ticket := self.scheduler.next(monotonic())):
            ticket.set_result(self._idle.pop())

    async def _spawn(self) -> tuple[Link, asyncio.Task[Death]]:
        try:
            process = await launch(self._sandbox, self.limits.worker_memory_bytes)
        except (OSError, EOFError, RuntimeError) as error:
            raise StartError(f"a worker could not be started: {error!r}") from None
        _, link = await asyncio.get_running_loop().create_unix_connection(partial(Link, process), sock=process.channel)
        self._links.add(link)
        death = asyncio.create_task(link.death())
        greeting = await link.answer
        if isinstance(greeting, Ready):
            if not greeting.preloaded and not self.protections:
                self._log("warning", "not_preloaded", message="workers load the engines themselves, and start slowly")
            self.protections = greeting.protections
            return link, death
        link.kill("start")
        how = (await death).how
        self._links.remove(link)
        if isinstance(greeting, Unconfined):
            advice = 'if the cause is seccomp, install libseccomp, or set sandbox = "process" to run without it'
            raise StartError(f"a worker could not be confined ({shown(greeting.reason, 300)}); {advice}")
        raise StartError(f"a worker ended while starting ({how})")

    async def _keep(self, link: Link, ending: asyncio.Task[Death]) -> None:
        """One slot: offer its worker, and replace it whenever it ends."""
        while True:
            if self._closing.is_set():
                link.kill("retired")
            self._ready.add(link)
            self._idle.append(link)
            self._dispatch()
            death = await ending
            self._ready.remove(link)
            self._idle = [each for each in self._idle if each is not link]
            if not self._closing.is_set():
                self._metrics.deaths[death.cause].inc()
                self._log(
                    "info" if death.cause == "retired" else "warning", "worker_ended", cause=death.cause, how=death.how
                )
            replacement = await self._replace(link)
            self._forget(link)
            if replacement is None:
                return
            link, ending = replacement

    async def _replace(self, dead: Link) -> tuple[Link, asyncio.Task[Death]] | None:
        pause = _FIRST_RETRY_S
        while not self._closing.is_set():
            try:
                return await self._spawn()
            except StartError as error:
                self._metrics.deaths["start"].inc()
                self._log("error", "worker_not_started", message=str(error))
            self._forget(dead)
            self._dispatch()
            closing = asyncio.create_task(self._closing.wait())
            await asyncio.wait([closing], timeout=pause)
            closing.cancel()
            pause = min(pause * 2, _LONGEST_RETRY_S)
        return None

    def _forget(self, dead: Link) -> None:
        self._links.discard(dead)
        if lane := self._charged.pop(dead, None):
            self.scheduler.give_back(lane)

    async def _tick(self) -> NoReturn:
        while True:
            for _ in range(_TICKS_BETWEEN_SWEEPS):
                await asyncio.sleep(TICK_S)
                for link in self._links:
                    link.tick()
                for ticket in self.scheduler.expired(monotonic()):
                    ticket.set_result(None)
                self._dispatch()
            self.scheduler.forget_idle(monotonic())
