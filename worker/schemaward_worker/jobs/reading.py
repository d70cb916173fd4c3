"""Decodes a body natively where that gives the same value by the same rules, and carefully where it might not."""

import re
from collections.abc import Iterable
from typing import Any

import jiter
import msgspec

from schemaward_inspect.canonical import compact

from ..engines.native import nests_within
from ..jsontext.decoding import decode, limit_depth
from .numbers import FEWEST_INEXACT_DIGITS, as_written, has_inexact_digits

# From here on, a value is worth a second compiled validator.
LARGE_BYTES = 1 << 13
_NUMBER_SHAPES = bytes.maketrans(b"123456789E]} \t\r\n", b"000000000e,,,,,,")
# jiter reads 1e400 as infinity. To get that far, or to underflow, takes three digits of exponent or two hundred others.
_long_exponent = re.compile(rb"e-?000+(?:,|\Z)").search
# jiter aborts if memory runs out, which would be blamed on a tool. No text grows more than this when decoded.
_MOST_GROWTH = 60
_MANY_DIGITS, _LONG_DIGITS = b"0" * 200, b"0" * FEWEST_INEXACT_DIGITS
_escaped_colon = re.compile(rb"\\u003[aA]").search
_encode = msgspec.json.Encoder().encode


class Body:
    """`is_unicode` promises that `value` has no lone surrogate. `as_written` is None unless doubles change it."""

    __slots__ = ("_sizes", "_text", "as_written", "is_unicode", "value")

    def __init__(self, text: bytes, memory_bytes: int) -> None:
        self._text = text
        # Of the value and its members, by their ids, where reading has found them out.
        self._sizes: dict[int, int] = {}
        shapes = text.translate(_NUMBER_SHAPES, b"+.")
        has_long_digits = _LONG_DIGITS in shapes
        is_extreme = bool(_long_exponent(shapes)) or (has_long_digits and _MANY_DIGITS in shapes)
        self.is_unicode = len(text) * _MOST_GROWTH <= memory_bytes and not is_extreme
        if self.is_unicode:
            try:
                self.value = self._read_natively(text)
            except ValueError:  # the careful decoder takes it, or says what is wrong
                self.is_unicode = False
        if not self.is_unicode:
            self.value = decode(text)
        self.as_written = as_written(text) if is_extreme or (has_long_digits and has_inexact_digits(text)) else None

    def _read_natively(self, text: bytes) -> Any:
        """Raises ValueError for a repeated key too.

        jiter's own search for one doubles its time. A large object is written out anyway, to size its budget, and then
        has lost a colon exactly if a key was repeated.
        """
        counts_colons = len(text) >= LARGE_BYTES and text.startswith(b"{") and not _escaped_colon(text)
        value = jiter.from_json(text, allow_inf_nan=False, cache_mode="keys", catch_duplicate_keys=not counts_colons)
        if counts_colons:
            members = {key: msgspec.Raw(_encode(each)) for key, each in value.items()}
            if (whole := _encode(members)).count(b":") != text.count(b":"):
                raise ValueError
            self._sizes = {id(value[key]): len(each) for key, each in members.items()} | {id(value): len(whole)}
        return value

    def limit_depth(self, values: Iterable[Any], limit: int) -> None:
        if self.is_unicode and len(self._text) >= LARGE_BYTES:
            values = [each for each in values if not nests_within(limit)(each)]
            if not values:
                return
        limit_depth(values, limit, self._text)

    def size_of(self, value: Any) -> int:
        """The bytes that earn `value` its budget. Padding around it earns none."""
        return self._sizes.get(id(value)) or len(_encode(value) if self.is_unicode else compact(value))
