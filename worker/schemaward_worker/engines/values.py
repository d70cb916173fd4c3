"""JSON's own equality and arithmetic, which are not Python's. Both tiers share them."""

from collections.abc import Hashable
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

_ATOMS = {True: b"true", False: b"false", None: b"null"}
_EXACTLY = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)


def identity(value: Any) -> Hashable:
    """A key that is equal exactly when the values are: 1 is 1.0, and is not true.

    Numbers become bytes, whose hash is keyed per process. Python's own hash of a number is easy to collide.
    """
    kind = type(value)
    if kind is str:
        return value  # type: ignore[no-any-return]
    if kind is int:
        return b"%x" % value
    if kind is float:
        return b"%x" % int(value) if value.is_integer() else b"~%r" % value
    if kind is dict:
        return frozenset([(key, identity(member)) for key, member in value.items()])
    if kind is list:
        return tuple([identity(item) for item in value])
    if kind is Decimal:
        return b"%x" % int(value) if is_whole(value) else b"=%b" % str(value.normalize(_EXACTLY)).encode()
    return _ATOMS[value]


def is_whole(number: Decimal) -> bool:
    return number == number.to_integral_value(context=_EXACTLY)


def exactly(number: float | Decimal) -> int | Decimal:
    """A double stands for its shortest form, as a schema's author wrote it."""
    return Decimal(repr(number)) if isinstance(number, float) else number


def all_distinct(items: list[Any]) -> bool:
    return len({identity(item) for item in items}) == len(items)


class Choices:
    """The values of an `enum` or `const`, with membership in constant time."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values
        self.identities = frozenset(map(identity, values))
        self.only_strings = all(type(value) is str for value in values)
        self._sizes = {len(value) for value in values if type(value) in (dict, list)}

    def __contains__(self, value: Any) -> bool:
        if type(value) in (dict, list) and len(value) not in self._sizes:
            return False
        return identity(value) in self.identities


class Multiples:
    """The multiples of `step`, dividing as the numbers are written: 19.99 is one of 0.01."""

    def __init__(self, step: float) -> None:
        self.step = step
        self._top, self._bottom = exactly(step).as_integer_ratio()

    def __contains__(self, number: float | Decimal) -> bool:
        if type(number) is Decimal and not float(number):  # it is below any step, and its ratio may be vast
            return False
        top, bottom = exactly(number).as_integer_ratio()
        return top * self._bottom % (bottom * self._top) == 0
