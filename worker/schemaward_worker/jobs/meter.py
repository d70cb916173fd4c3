"""Moves one job between its budgets, and keeps the service told so that its backstop fits."""

from collections.abc import Callable

from ..protocol.budget import SMALL_BYTES
from ..protocol.frames import Compiling, Frame, Invalid, Job, Validating

_LEAST_EXPLAIN_S = 0.025


class Meter:
    """Starts on the budget for reading the job's body. `arm` sets the CPU timer."""

    __slots__ = ("_announced", "_arm", "_budget", "_seconds", "_send", "is_small")

    def __init__(self, job: Job, send: Callable[[Frame], None], arm: Callable[[float], None]) -> None:
        self._arm = arm
        self._budget = job.budget
        self._send = send
        self._announced = False
        self.is_small = len(job.body) < SMALL_BYTES
        self._seconds = self._budget.seconds(len(job.body))
        self._arm(self._seconds)

    def compiling(self, *, announce: bool = True) -> None:
        """Start the compile budget, once for all that is compiled before the next `validating`."""
        if not self._announced:
            self._arm(self._budget.compile_ms / 1000)
            if announce:
                self._announced = True
                self._send(Compiling())

    def validating(self, size: int) -> None:
        if self.is_small and not self._announced:
            return  # the budget that it was read on serves
        self._seconds = self._budget.seconds(size)
        self._arm(self._seconds)
        if self._announced:
            self._announced = False
            self._send(Validating())

    def repairing(self) -> float:
        """The seconds that one round of repair may take, out of the value's own budget."""
        return self._seconds / 6

    def explaining(self, verdict: Invalid) -> float:
        """Hand over the verdict first, so that nothing after can change it. Returns the seconds to explain in."""
        seconds = max(self._seconds / 4, _LEAST_EXPLAIN_S)
        # Explaining stops by itself. The timer is for a pattern that the verdict never had to run.
        self._arm(seconds * 3)
        self._send(verdict)
        return seconds
