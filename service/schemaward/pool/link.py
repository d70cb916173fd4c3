"""The service's side of one worker. It is treated as compromised: any surprise ends it."""

import asyncio
import signal
from collections.abc import Callable
from typing import Any, cast

from msgspec import Struct

from schemaward_inspect.findings import Finding, finding
from schemaward_worker.protocol import frames
from schemaward_worker.protocol.frames import (
    HEADER,
    Compiling,
    FrameError,
    Invalid,
    Job,
    Raised,
    Reply,
    ReplyReader,
    Validating,
    encode,
)

from ..telemetry.labels import DeathCause
from .launch import FORK_SERVER_GONE, Process

TICK_S = 0.1
_START_S = 10
_LARGEST_COPIED = 1 << 16
# The backstop is for a worker that uses no CPU, or has got round its timer.
_BACKSTOP_BUDGETS, _BACKSTOP_SLACK_S = 4, 1
# A worker that is only short of CPU gets this much longer, and then ends with no blame.
_STARVED_S = 30

_CHECKED = (frames.Valid, Invalid, frames.Unreadable, Raised)
_ANSWERS: dict[type, tuple[type, ...]] = {
    frames.SplitListing: (frames.Listing, frames.Unreadable, Raised),
    frames.DigestInstructions: (frames.Digested, frames.Unreadable, Raised),
    frames.DigestList: (frames.Digested, frames.Unreadable, Raised),
    frames.ShowEvents: (frames.Digested, frames.Unreadable, Raised),
    frames.CheckSkillFile: (frames.Valid, frames.SchemaRefused, frames.Unreadable, Raised),
    frames.CompareTools: (frames.Compared, frames.Unreadable, Raised),
    frames.FreezeTool: (frames.Frozen, frames.Unreadable, Raised),
    frames.InspectTool: (frames.Inspected, Raised),
    frames.InspectOperatorSchema: (frames.Inspected, frames.Unreadable, Raised),
    frames.CheckArguments: (*_CHECKED, frames.OtherTenant),
    frames.CheckResult: _CHECKED,
    frames.CheckBatch: (frames.Passed, Raised),
    frames.CheckElicitation: (*_CHECKED, frames.SchemaRefused),
    frames.CheckValue: (*_CHECKED, frames.SchemaRefused),
}
_INSPECTIONS = (
    frames.InspectTool,
    frames.InspectOperatorSchema,
    frames.FreezeTool,
    frames.ShowEvents,
    frames.CompareTools,
)


class Death(Struct, frozen=True):
    """`blame` is None if the job did not end the worker. `verdict` is what it had decided before it died explaining."""

    cause: DeathCause
    how: str
    blame: Finding | None
    verdict: Invalid | None


class Link(asyncio.Protocol):
    def __init__(self, process: Process) -> None:
        self._loop = asyncio.get_running_loop()
        self._process = process
        self._reader = ReplyReader()
        self._serial = 0
        self._job: Job | None = None
        self._expected: tuple[type, ...] = (frames.Ready, frames.Unconfined)
        self._notices: dict[type, Reply] = {}
        # Since the job's present step began: the time, that since the worker last ran, and its CPU time then and now.
        self._waited = self._motionless = self._first_cpu_s = self._cpu_s = 0.0
        self._killed_for: DeathCause | None = None
        self._closed: asyncio.Future[Exception | None] = self._loop.create_future()
        self.usable = True
        self.greeting: asyncio.Future[Reply | Death] = self._loop.create_future()
        self._on_answer: Callable[[Reply | Death], None] | None = self._greeted

    def ask(self, job: Job, on_answer: Callable[[Reply | Death], None]) -> None:
        """Only for a link that is `usable` and has no job. `on_answer` is called exactly once."""
        self._job, self._expected, self._on_answer = job, _ANSWERS[type(job)], on_answer
        self._waited = 0
        self._serial = self._serial % 0xFFFF + 1
        payload = encode(job)
        self._reader.expect(self._serial, (1 << 20) + 16 * len(payload))
        header = HEADER.pack(len(payload), self._serial, False)
        if len(payload) < _LARGEST_COPIED:
            self._transport.write(header + payload)
        else:
            self._transport.writelines((header, payload))

    def tick(self) -> None:
        """Counting ticks rather than reading a clock means that a pause of the service itself blames nobody."""
        if not self._expected or self._killed_for:
            return
        cpu_s, backstop_s = self._process.cpu_s(), self._backstop_s()
        if not self._waited:
            self._motionless, self._first_cpu_s, self._cpu_s = 0, cpu_s, cpu_s
        self._waited += TICK_S
        self._motionless = 0 if cpu_s > self._cpu_s else self._motionless + TICK_S
        self._cpu_s = cpu_s
        if max(self._motionless, cpu_s - self._first_cpu_s) > backstop_s:
            self.kill("stalled")
        elif self._waited - self._motionless > backstop_s + _STARVED_S:
            self.kill("starved")

    def kill(self, cause: DeathCause) -> None:
        self._killed_for = self._killed_for or cause
        self.usable = False
        self._process.kill()

    async def death(self) -> Death:
        """Wait until the worker is gone, and tell whoever waits for its answer."""
        reset = await self._closed
        self._process.kill()
        code = await self._process.exit_code()
        death = self._account(code, unread=reset is not None)
        self._answer(death)
        return death

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.usable = False
        self._closed.set_result(exc)

    def data_received(self, data: bytes) -> None:
        if self._killed_for:
            return None
        try:
            if not self._expected:
                raise FrameError("it spoke without a job")
            if (passed := self._reader.passed(data)) and Invalid in self._expected:
                return self._finish(passed)
            replies = self._reader.feed(data)
            for reply in replies:
                if type(reply) in (Compiling, Validating) or (type(reply) is Invalid and reply.provisional):
                    self._note(reply)
                elif type(reply) in self._expected and reply is replies[-1] and not self._reader.mid_frame:
                    self._finish(reply)
                else:
                    raise FrameError("a reply that fits no job")
        except FrameError:
            self.kill("protocol")
        return None

    def _note(self, notice: Reply) -> None:
        if type(notice) in self._notices or Invalid not in self._expected:
            raise FrameError("a notice that fits no job")
        self._notices[type(notice)] = notice
        self._waited = 0

    def _finish(self, reply: Reply) -> None:
        self._job, self._expected = None, ()
        self._notices.clear()
        if self._reader.retiring or type(reply) is Raised:
            self.kill("retired")
        self._answer(reply)

    def _answer(self, outcome: Reply | Death) -> None:
        on_answer, self._on_answer = self._on_answer, None
        if on_answer:
            on_answer(outcome)

    def _greeted(self, outcome: Reply | Death) -> None:
        if not self.greeting.cancelled():
            self.greeting.set_result(outcome)

    def _budget(self, job: Job) -> tuple[float, str]:
        """The seconds that the job has at its present step, and the setting behind them."""
        if isinstance(job, _INSPECTIONS) or (Compiling in self._notices and Validating not in self._notices):
            return job.budget.compile_ms / 1000, "compile_budget_ms"
        return job.budget.seconds(len(job.body)), "budget_ms"

    def _backstop_s(self) -> float:
        return _BACKSTOP_BUDGETS * self._budget(self._job)[0] + _BACKSTOP_SLACK_S if self._job else _START_S

    def _account(self, code: int | None, *, unread: bool) -> Death:
        """A socket that closes with bytes unread is reset, which shows that the worker never began the job."""
        job, killed_for = self._job, self._killed_for
        how = "it broke the protocol" if killed_for == "protocol" else _exit_text(code)
        if job is None or unread or (code == FORK_SERVER_GONE and not killed_for):
            starting = frames.Ready in self._expected
            cause: Any = killed_for if killed_for in ("retired", "protocol") else "start" if starting else "idle"
            return Death(cause, how, None, None)
        verdict = cast(Invalid | None, self._notices.get(Invalid))
        if killed_for == "starved":
            return Death("starved", how, None, verdict)
        if killed_for == "stalled":
            return Death("stalled", how, finding("stalled", seconds=round(self._waited, 1)), verdict)
        if code == -signal.SIGPROF:
            seconds, setting = self._budget(job)
            return Death("timeout", how, finding("timeout", budget_ms=round(seconds * 1000), setting=setting), verdict)
        return Death(killed_for or "crash", how, finding("crash", how=how), verdict)


def _exit_text(code: int | None) -> str:
    return f"signal {-code}: {signal.strsignal(-code)}" if code and code < 0 else f"exit status {code}"
