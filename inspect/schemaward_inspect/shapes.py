"""Questions about decoded JSON that need no schema."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

_TYPE_NAMES = {
    dict: "object",
    list: "array",
    str: "string",
    int: "integer",
    float: "number",
    Decimal: "number",
    bool: "boolean",
    type(None): "null",
}


def type_name(value: object) -> str:
    return _TYPE_NAMES[type(value)]


def levels(value: Any) -> Iterator[list[Any]]:
    """The objects and arrays in `value`, one level of nesting at a time, without recursion."""
    level = [value] if type(value) in (dict, list) else []
    while level:
        yield level
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]


def nesting(value: Any) -> int:
    """How deep containers nest: 0 for a scalar, 1 for `{}`."""
    return sum(1 for _ in levels(value))
