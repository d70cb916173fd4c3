"""The CPU time that a job may take."""

from msgspec import Struct

# Below this, a body is read in no time, and its size does not count.
SMALL_BYTES = 2048


class Budget(Struct, frozen=True, array_like=True):
    base_ms: int
    per_mib_ms: int
    max_ms: int
    compile_ms: int

    def seconds(self, size: int) -> float:
        """The allowance for a value of `size` bytes."""
        if size < SMALL_BYTES:
            return self.base_ms / 1000
        return max(self.base_ms, min(self.base_ms + self.per_mib_ms * size / (1 << 20), self.max_ms)) / 1000
