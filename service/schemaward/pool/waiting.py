"""A job that waits for a worker."""

import asyncio

from msgspec import Struct

from schemaward_inspect.findings import Finding
from schemaward_worker.protocol.budget import SMALL_BYTES
from schemaward_worker.protocol.frames import CheckArguments, CheckResult, Job, Reply

from .outcomes import Busy, Failure, Suspect

Outcome = Reply | Failure | Busy
_SMALL_PLAN_BYTES = 1 << 14


class Waiting(Struct, eq=False):
    """`answer` gets None if the job must be asked for again. `batches` says that it may go with others."""

    job: Job
    suspect: Suspect | None
    answer: asyncio.Future[Outcome | Finding | None]
    since: float
    batches: bool

    def settle(self, outcome: Outcome | Finding | None) -> None:
        if not self.answer.done():
            self.answer.set_result(outcome)

    def is_wanted(self) -> bool:
        """Not if its caller has gone, or its tool was quarantined meanwhile."""
        if not self.answer.done() and self.suspect and (quarantined := self.suspect.held()):
            self.settle(quarantined)
        return not self.answer.done()


def fits_a_batch(job: Job) -> bool:
    is_check = isinstance(job, CheckArguments | CheckResult)
    return is_check and len(job.body) < SMALL_BYTES and len(job.plan or b"") < _SMALL_PLAN_BYTES  # type: ignore[attr-defined]
