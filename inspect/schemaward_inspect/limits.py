"""The limits that the inspector holds one schema to."""

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(ge=1, le=(1 << 63) - 1)]


class SchemaLimits(Struct, frozen=True, forbid_unknown_fields=True):
    schema_bytes: Positive = 1 << 20
    subschemas: Positive = 5000
    schema_depth: Positive = 64
    cost: Positive = 2000
    pattern_length: Positive = 4096

    @property
    def nesting(self) -> int:
        """How deep the JSON itself may nest: a sub-schema takes up to two levels, and `const` holds data below it."""
        return 2 * self.schema_depth + 64
