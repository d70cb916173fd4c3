"""Reads untrusted JSON so that it can mean only one thing.

This is the standard library's decoder because it shows duplicate keys and takes lone surrogate escapes, which
JavaScript servers send when they cut text. msgspec does neither.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, NoReturn

from schemaward_inspect.keys import twice
from schemaward_inspect.shapes import nesting


class UnreadableError(Exception):
    def __init__(self, reason: str, verdict: Literal["malformed", "too_large"] = "malformed") -> None:
        super().__init__(reason)
        self.reason = reason
        self.verdict = verdict


class TooDeepError(UnreadableError):
    def __init__(self) -> None:
        super().__init__("the JSON nests too deep to be read, far over value_depth; flatten it", "too_large")


def not_json(error: json.JSONDecodeError) -> UnreadableError:
    return UnreadableError(f"not JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise UnreadableError(twice(Counter(key for key, _ in pairs).most_common(1)[0][0]))
    return members


def _double(literal: str) -> float:
    if math.isinf(number := float(literal)):
        raise UnreadableError("a number overflows a double; send it as an integer or a string")
    return number


def _constant(literal: str) -> NoReturn:
    raise UnreadableError("not JSON: it has no NaN or Infinity")


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_double, parse_constant=_constant)


def text_of(body: bytes) -> str:
    try:
        return body.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise UnreadableError(f"not UTF-8 at byte {error.start}; save or send it as UTF-8") from None


def decode_text(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise not_json(error) from None
    except RecursionError:
        raise TooDeepError from None
    except ValueError:
        raise UnreadableError("an integer has more than 4300 digits; send it as a string", "too_large") from None
    except MemoryError:
        raise UnreadableError("the JSON does not fit in limits.worker_memory_bytes", "too_large") from None


def decode(body: bytes) -> Any:
    return decode_text(text_of(body))


def limit_depth(values: Iterable[Any], limit: int, body: bytes) -> None:
    """Refuse the first of `values`, all decoded from `body`, that nests deeper than `limit`."""
    if body.count(b"{") + body.count(b"[") <= limit:
        return
    for depth in map(nesting, values):
        if depth > limit:
            reason = f"the value nests {depth} deep, over the limit of {limit}; flatten it, or raise value_depth"
            raise UnreadableError(reason, "too_large")
