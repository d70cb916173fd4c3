"""JSON's own equality and arithmetic, which are not Python's. Both tiers share them."""

from collections.abc import Hashable
from decimal import Decimal
from typing import Any

_ATOMS = {True: b"true", False: b"false", None: b"null"}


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
    return _ATOMS[value]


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


def _ratio(number: float) -> tuple[int, int]:
    return (number, 1) if type(number) is int else Decimal(repr(number)).as_integer_ratio()


class Multiples:
    """The multiples of `step`, dividing as the numbers are written: 19.99 is one of 0.01."""

    def __init__(self, step: float) -> None:
        self.step = step
        self._top, self._bottom = _ratio(step)

    def __contains__(self, number: float) -> bool:
        top, bottom = _ratio(number)
        return top * self._bottom % (bottom * self._top) == 0
