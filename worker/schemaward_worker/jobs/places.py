"""Reads single arguments by their place: those that a header mirrors, and those that are bound to a caller's claims."""

import json
from typing import Any

from schemaward_inspect.keys import folded

from ..jsontext.decoding import UnreadableError
from ..protocol.header_values import header_value

_MOST_HEADER_BYTES = 1 << 15


def mirrored_headers(arguments: dict[str, Any], mirrored: bytes) -> dict[str, str | None]:
    headers: dict[str, str | None] = {}
    for name, path in json.loads(mirrored):
        value: Any = arguments
        for key in path:
            value = value.get(key) if type(value) is dict else None
        if type(value) is float and value.is_integer():
            value = int(value)
        is_absent = value is None or type(value) in (dict, list)
        headers[name] = None if is_absent else header_value(value if type(value) is str else json.dumps(value))
    if sum(len(each or "") for each in headers.values()) > _MOST_HEADER_BYTES:
        raise UnreadableError(
            f"the arguments that x-mcp-header mirrors are over {_MOST_HEADER_BYTES} bytes", "too_large"
        )
    return headers


def first_unbound(arguments: dict[str, Any], bound: bytes) -> int | None:
    """The index of the first binding that does not hold."""
    for index, (pointer, claim) in enumerate(json.loads(bound)):
        value = _unambiguous(arguments, pointer)
        # 7, 7.0, "7" and [7] all differ: a server may read any of them as another tenant.
        allowed = claim if type(claim) is list else [claim]
        if type(value) not in (str, int) or not any(type(each) is type(value) and each == value for each in allowed):
            return index
    return None


def _unambiguous(value: Any, pointer: str) -> Any:
    """None if there is nothing at `pointer`, or a parser that ignores case might find something else there."""
    for token in pointer.split("/")[1:]:
        step = token.replace("~1", "/").replace("~0", "~")
        if type(value) is list and step.isascii() and step.isdigit() and int(step) < len(value):
            value = value[int(step)]
        elif type(value) is dict and [key for key in value if folded(key) == folded(step)] == [step]:
            value = value[step]
        else:
            return None
    return value
