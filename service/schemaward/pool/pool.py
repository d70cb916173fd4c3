"""Keeps the workers alive, and runs each job on one when its server's turn comes."""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from time import monotonic
from typing import Any, NoReturn, cast

from schemaward_inspect.findings import Finding, finding
from schemaward_inspect.text import shown
from schemaward_worker.protocol import frames
from schemaward_worker.protocol.frames import Job, Protection, Raised, Ready, Reply, Sandbox, Unconfined

from ..api.calls import Party
from ..api.errors import SchemawardError
from ..config.settings import Limits
from ..telemetry.labels import Level
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .launch import Launcher
from .link import TICK_S, Death, Link
from .outcomes import Busy, Failure, Suspect
from .scheduler import SLOW_JOB_S, SMALL_JOB_BYTES, Charge, Scheduler
from .waiting import Outcome, Waiting, fits_a_batch

# It gets None if the job should go to another worker.
Done = Callable[[Outcome | None], None]
_MISHAPS = (Death, Raised)
_ATTEMPTS, _LARGEST_BATCH = 3, 16
_GATHERING_S = 0.05
_EXPIRED = Busy("no worker came free in time (limits.queue_ms)")
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.05, 5
_TICKS_BETWEEN_SWEEPS = 100
_CHECKS = (frames.CheckArguments, frames.CheckResult, frames.CheckElicitation, frames.CheckValue, frames.CheckBatch)


class StartError(SchemawardError):
    pass


class Pool:
    def __init__(self, size: int, sandbox: Sandbox, limits: Limits, metrics: Metrics, log: Log, *, alone: bool) -> None:
        self.size = size
        self.limits = limits
        self.scheduler: Scheduler[Waiting] = Scheduler(size, alone=alone)
        self.protections: list[Protection] = []
        self._launcher = Launcher(sandbox)
        self._metrics = metrics
        self._log = log
        self._links: set[Link] = set()
        self._ready: set[Link] = set()
        # The last to finish is the first to be used again: its caches are warm.
        self._idle: list[Link] = []
        self._charged: dict[Link, Charge[Waiting]] = {}
        # Whose job each worker had when it failed, until that is logged.
        self._last_jobs: dict[Link, dict[str, object]] = {}
        self._slots: list[asyncio.Task[None]] = []
        self._closing = asyncio.Event()

    @property
    def workers(self) -> int:
        return len(self._ready)

    async def start(self) -> None:
        """Raises StartError unless every worker starts and is confined."""
        self._ticker = asyncio.create_task(self._tick())
        try:
            for each in await asyncio.gather(*(self._fill_slot() for _ in range(self.size)), return_exceptions=True):
                if isinstance(each, BaseException):
                    raise each
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        self._closing.set()
        for link in self._links:
            link.kill("retired")
        try:
            await asyncio.gather(*self._slots)
        finally:
            self._ticker.cancel()
            self._launcher.close()
            self._turn_away(float("inf"))

    def backed_off(self, party: Party) -> bool:
        return party in self.scheduler.queues and self.scheduler.queues[party].closed_until > monotonic()

    async def run(self, party: Party, job: Job, suspect: Suspect | None = None) -> Outcome | Finding:
        """It may be cancelled at any step. A job that has begun then runs to its end, and still counts."""
        large, loop = len(job.body) > SMALL_JOB_BYTES, asyncio.get_running_loop()
        batches, attempts = fits_a_batch(job), _ATTEMPTS
        while attempts:
            queue, asked = self.scheduler.queue(party), monotonic()
            if queue.closed_until > asked:
                reason = "the server is backed off, as its schemas keep ending workers"
                return Busy(reason, math.ceil(queue.closed_until - asked))
            waiting = Waiting(job, suspect, loop.create_future(), asked, batches)
            # While a party's checks come together, each lets the rest of this pass of the loop join it.
            gathers = batches and asked - queue.batched_at < _GATHERING_S
            if gathers and not queue.waiting:
                loop.call_soon(self._dispatch)
            if gathers or not self.start_now(party, job, suspect, waiting.settle):
                deadline = asked + self.limits.queue_ms / 1000
                if not self.scheduler.join(queue, waiting, large, deadline, self.limits.queue_length):
                    return Busy("too many calls are waiting (limits.queue_length)")
            outcome = await waiting.answer
            if outcome is not None and not (outcome is _EXPIRED and self.backed_off(party)):
                return outcome
            batches, attempts = False, attempts - (not batches)
        return Busy("workers are ending before they can begin")

    def start_now(self, party: Party, job: Job, suspect: Suspect | None, done: Done) -> bool:
        """False, with nothing begun, if the job would have to wait."""
        queue, large, now = self.scheduler.queue(party), len(job.body) > SMALL_JOB_BYTES, monotonic()
        if queue.closed_until > now or queue.jobs[large] or not self._has_idle():
            return False
        if (charge := self.scheduler.take(queue, large, now)) is None:
            return False
        link = self._idle.pop()
        link.ask(job, partial(self._finished, link, charge, job, now, suspect, done))
        self._metrics.queue_wait.observe(0)
        return True

    def _start(self, link: Link, charge: Charge[Waiting], first: Waiting, now: float) -> None:
        more = (
            self.scheduler.more(charge.queue, _LARGEST_BATCH - 1, attrgetter("batches"), now) if first.batches else []
        )
        batch = [first, *filter(Waiting.is_wanted, more)]
        for each in batch:
            self._metrics.queue_wait.observe(now - each.since)
        if len(batch) == 1:
            job, suspect, done = first.job, first.suspect, cast(Done, first.settle)
        else:
            job = frames.CheckBatch(b"", first.job.budget, cast(Any, [each.job for each in batch]))
            suspect, done = None, partial(self._share_out, batch)
        link.ask(job, partial(self._finished, link, charge, job, now, suspect, done))

    def _share_out(self, batch: list[Waiting], outcome: Outcome | None) -> None:
        """If a batch ends its worker, no tool is blamed: each job is run again by itself."""
        is_whole = type(outcome) is frames.Passed and len(outcome.verdicts) == len(batch)
        for number, each in enumerate(batch):
            each.settle(cast(frames.Passed, outcome).verdicts[number] if is_whole else None)

    def _finished(
        self,
        link: Link,
        charge: Charge[Waiting],
        job: Job,
        began: float,
        suspect: Suspect | None,
        done: Done,
        reply: Reply | Death,
    ) -> None:
        now = monotonic()
        outcome = self._mishap(charge, job, reply, suspect, now) if isinstance(reply, _MISHAPS) else reply
        if isinstance(reply, _MISHAPS):
            self._last_jobs[link] = {
                "server": charge.queue.party.server or None,
                "tool": suspect and suspect.name,
            }
        if type(reply) is frames.Passed:
            for _ in filter(None, reply.verdicts):
                self._metrics.validation.observe((now - began) / len(reply.verdicts))
        else:
            (self._metrics.validation if type(job) in _CHECKS else self._metrics.inspection).observe(now - began)
        if now - began > SLOW_JOB_S and len(job.body) <= SMALL_JOB_BYTES:
            charge.queue.ran_slowly(now - began, now)
        self._give_back(link, charge)
        done(outcome)

    def _mishap(
        self, charge: Charge[Waiting], job: Job, reply: Death | Raised, suspect: Suspect | None, now: float
    ) -> Outcome | None:
        if isinstance(reply, Raised):
            blame = finding("engine_error", error=shown(reply.error))
        elif reply.verdict:  # explaining is our own extra, and is held against nobody
            return reply.verdict
        elif self._closing.is_set():  # we killed it, and a quarantine would outlive us
            return Busy("the service is stopping")
        elif reply.blame:
            blame = reply.blame
        else:
            return Busy("a worker got too little CPU time to finish") if reply.cause == "starved" else None
        charge.queue.killed(now, self.limits.kills_before_backoff)
        return Failure(suspect.hold(blame, len(job.body)) if suspect else blame)

    def _has_idle(self) -> bool:
        while self._idle and not self._idle[-1].usable:
            self._idle.pop()
        return bool(self._idle)

    def _give_back(self, link: Link, charge: Charge[Waiting]) -> None:
        if link.usable:
            self._idle.append(link)
        elif link in self._links:
            # Until the slot is refilled, so that a server that kills workers uses up only its own share.
            self._charged[link] = charge
            return
        self.scheduler.give_back(charge)
        if self.scheduler.queued:
            self._dispatch()

    def _dispatch(self) -> None:
        while self.scheduler.queued and self._has_idle() and (turn := self.scheduler.next(now := monotonic())):
            waiting, charge = turn
            if waiting.is_wanted():
                self._start(self._idle.pop(), charge, waiting, now)
            else:
                self.scheduler.give_back(charge)

    def _turn_away(self, now: float) -> None:
        for waiting in self.scheduler.expired(now):
            waiting.settle(_EXPIRED)

    async def _fill_slot(self) -> None:
        self._slots.append(asyncio.create_task(self._keep(*await self._spawn())))

    async def _spawn(self) -> tuple[Link, asyncio.Task[Death]]:
        try:
            process = await self._launcher.launch(self.limits.worker_memory_bytes)
        except (OSError, EOFError, RuntimeError) as error:
            raise StartError(f"a worker could not be started: {error!r}") from None
        _, link = await asyncio.get_running_loop().create_unix_connection(partial(Link, process), sock=process.channel)
        self._links.add(link)
        death = asyncio.create_task(link.death())
        greeting = await link.greeting
        if isinstance(greeting, Ready):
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
            whose = self._last_jobs.pop(link, {})
            if not self._closing.is_set():
                self._metrics.deaths[death.cause].inc()
                level: Level = "info" if death.cause == "retired" else "warning"
                self._log(level, "worker_ended", cause=death.cause, how=death.how, **whose)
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
        if charge := self._charged.pop(dead, None):
            self.scheduler.give_back(charge)

    async def _tick(self) -> NoReturn:
        while True:
            for _ in range(_TICKS_BETWEEN_SWEEPS):
                await asyncio.sleep(TICK_S)
                for link in self._links:
                    link.tick()
                self._turn_away(monotonic())
                self._dispatch()
            self.scheduler.forget_idle(monotonic())
