"""How a job can end without a worker's answer. None of them reads as valid or invalid."""

from typing import Protocol

from msgspec import Struct

from schemaward_inspect.findings import Finding


class Failure(Struct, frozen=True):
    """A worker overran, died or raised on this job."""

    finding: Finding


class Busy(Struct, frozen=True):
    """The job was not run, through no fault of its own."""

    reason: str
    retry_after_s: int = 1


class Suspect(Protocol):
    """The tool that is to blame if a job fails. It is told so even if the job's caller has stopped waiting."""

    @property
    def name(self) -> str | None: ...

    def held(self) -> Finding | None:
        """Asked after a wait in the queue. A finding ends the job unrun."""

    def hold(self, why: Finding, body_bytes: int) -> Finding:
        """Returns `why`, with what else is known of the cause."""
