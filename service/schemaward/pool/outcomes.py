"""How a job can end without a worker's answer. None of them reads as valid or invalid."""

from msgspec import Struct

from schemaward_inspect.findings import Finding


class Failure(Struct, frozen=True):
    """A worker overran, died or raised on this job."""

    finding: Finding


class Busy(Struct, frozen=True):
    """The job was not run, through no fault of its own."""

    reason: str
