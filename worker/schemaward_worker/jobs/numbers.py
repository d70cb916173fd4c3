"""Finds the numbers that a double cannot hold. A server that reads decimals exactly gets other values for them."""

import json
import re
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from ..jsontext.decoding import UnreadableError, text_of

# Within a double's normal range, a number with fewer digits is the shortest form of its nearest double.
FEWEST_INEXACT_DIGITS = 16
_MOST_DIGITS = 4300
_long_numbers = re.compile(rb"[0-9](?=[0-9.]{15})[0-9]*+(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?").findall
_encode = msgspec.json.Encoder().encode


def has_inexact_digits(text: bytes) -> bool:
    """It also counts what looks like such a number inside a string. It does not look for huge exponents."""
    literals = [each for each in _long_numbers(text) if not each.isdigit()]
    # Nearly all are a double's shortest form, which this finds in bulk.
    shortest = _encode(list(map(float, literals)))[1:-1].split(b",")
    return any(len(each) > 100 or _is_inexact(each.decode()) for each in set(literals).difference(shortest))


def as_written(text: bytes) -> Any:
    """The value with a Decimal for each such number, or None if it has none. `text` has been decoded once."""
    inexact = False

    def number(literal: str) -> float | Decimal:
        nonlocal inexact
        if len(literal) > _MOST_DIGITS:
            raise UnreadableError(f"a number has more than {_MOST_DIGITS} digits; send it as a string", "too_large")
        if not _is_inexact(literal):
            return float(literal)
        inexact = True
        return Decimal(literal)

    try:
        value = json.loads(text_of(text), parse_float=number)
    except InvalidOperation:
        raise UnreadableError("a number's exponent has too many digits; send it as a string", "too_large") from None
    return value if inexact else None


def _is_inexact(literal: str) -> bool:
    """A double's shortest form is that double, and so are the 17 digits that C and PHP print."""
    if (shortest := repr(double := float(literal))) == literal:
        return False
    try:
        return Decimal(literal) not in (Decimal(shortest), Decimal(f"{double:.17g}"), Decimal(double))
    except InvalidOperation:
        return True
