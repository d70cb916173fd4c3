"""The kinds of value that settings take, and the error for a wrong one."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from ..api.errors import SchemawardError

Count = Annotated[int, Meta(ge=1, le=1 << 30)]
Milliseconds = Annotated[int, Meta(ge=1, le=3_600_000)]
Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Bytes = Annotated[int, Meta(ge=1, le=1 << 46)]
Text = Annotated[str, Meta(min_length=1)]
# RFC 6749's characters, which also keep a scope harmless in a header.
Scope = Annotated[str, Meta(pattern=r"^[!#-\[\]-~]+\Z")]
Table = dict[str, Any]


class Keys(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class SettingsError(SchemawardError):
    pass
