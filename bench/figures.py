"""One measured figure, and its target if it has one."""

from typing import NamedTuple


class Figure(NamedTuple):
    work: str
    against: str
    ours: float
    theirs: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def ratio(self):
        return self.ours / self.theirs if self.theirs else float("nan")

    @property
    def missed(self):
        return self.ratio > (self.at_most or float("inf")) or self.ratio < (self.at_least or 0)
