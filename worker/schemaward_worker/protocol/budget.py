"""The CPU time that a job may take."""

from msgspec import Struct


class Budget(Struct, frozen=True, array_like=True):
    base_ms: int
    per_mib_ms: int
    max_ms: int
    compile_ms: int

    def seconds(self, size: int) -> float:
        """The allowance for a value of `size` bytes."""
        return max(self.base_ms, min(self.base_ms + self.per_mib_ms * size / (1 << 20), self.max_ms)) / 1000
