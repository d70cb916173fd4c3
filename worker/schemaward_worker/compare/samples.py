"""Makes values that a case takes, near the edges of another schema."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, islice
from typing import Any

from ..engines.reference import Schema
from ..engines.values import identity
from .cases import Case, Nodes, TooManyCasesError, cases, passes
from .strings import FORMATS, LONGEST, STOCK, matching

_MOST_ITEMS, _FEW, _MOST_MADE = 2000, 6, 10_000
_OFFSETS = (0, 1, -1, 2, -2, 3, Fraction(1, 2), Fraction(-1, 2), Fraction(1, 1024), Fraction(-1, 1024), Fraction(1, 10))
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


class Samples:
    def __init__(self) -> None:
        # While one is being made it is empty, which ends a recursion. The nodes are kept so that their ids last.
        self._few: dict[tuple[int, ...], tuple[Nodes, list[Any]]] = {}
        self._made = 0

    def few(self, nodes: Nodes) -> list[Any]:
        """Some that differ, the plainest first."""
        if (key := tuple(map(id, nodes))) not in self._few:
            self._few[key] = nodes, []
            found = list(islice(self.any(nodes, _FEW), 2 * _FEW))
            if found:
                self._few[key] = nodes, found
            else:  # it may have failed only for the recursion
                del self._few[key]
            return found
        return self._few[key][1]

    def any(self, nodes: Nodes, most_of_a_kind: int) -> Iterator[Any]:
        known = set()
        for case in cases(nodes):
            for kind in case.kinds:
                for value in islice(
                    self.of(case, kind, {}),
                    1 if kind in ("object", "array") and most_of_a_kind == _FEW else most_of_a_kind,
                ):
                    if identity(value) not in known:
                        known.add(identity(value))
                        yield value

    def of(self, case: Case, kind: str, near: Schema) -> Iterator[Any]:
        if (listed := case.listed(kind)) is not None:
            return iter(listed)
        if kind in ("integer", "number"):
            return self._taken(case, _numbers(case, kind, near))
        (least, most), unit = case.sizes(kind), {"string": "Length", "array": "Items", "object": "Properties"}[kind]
        wanted = (least, near.get(f"max{unit}", -2) + 1, near.get(f"min{unit}", 0) - 1, least + 1, least + 2)
        sizes = [int(each) for each in dict.fromkeys(wanted) if least <= each <= min(most, LONGEST)]
        if kind == "string":
            texts = chain.from_iterable(matching(each.source, sizes) for each in case.all("pattern"))
            formats = FORMATS.values() if case.all("format") else ()
            return self._taken(
                case, chain(formats, texts, STOCK[:1], (fill * size for size in sizes for fill in "a!"), STOCK)
            )
        return self._taken(case, self._arrays(case, sizes) if kind == "array" else self._objects(case, sizes))

    def with_member(self, case: Case, key: str, value: Any) -> Iterator[Any]:
        bases = islice(self._objects(case, [case.sizes("object")[0]]), 4 * _FEW)
        return islice(self._taken(case, (each | {key: value} for each in bases)), 2)

    def with_item(self, case: Case, index: int, value: Any) -> Iterator[Any]:
        size = max(case.sizes("array")[0], index + 1)
        bases = self._arrays(case, [size, size + 1]) if size > 1 else [[value]]
        return islice(self._taken(case, ([*each[:index], value, *each[index + 1 :]] for each in bases)), 2)

    def _taken(self, case: Case, values: Iterable[Any]) -> Iterator[Any]:
        """The search grows with each level, so it gives up well before its budget would end the worker."""
        for each in values:
            self._made += 1
            if self._made > _MOST_MADE:
                raise TooManyCasesError
            if passes(each, case.nodes):
                yield each

    def _arrays(self, case: Case, sizes: list[int]) -> Iterator[list[Any]]:
        for size in (each for each in sizes if each <= _MOST_ITEMS):
            options = [self.few(case.item(index)) for index in range(min(size, case.prefix + 1))]
            if size > _FEW and case.all("uniqueItems"):
                options[-1] = list(islice(self.any(case.item(case.prefix), size + 1), size))
            if all(options):
                for turn, shift in ((0, 0), (1, 0), (1, 1)):
                    columns = (options[min(index, case.prefix)] for index in range(size))
                    yield (items := [each[(index * turn + shift) % len(each)] for index, each in enumerate(columns)])
                for each in case.all("contains"):
                    yield from ([*items, one] for one in self.few((each, *case.item(size)))[:1])

    def _objects(self, case: Case, sizes: list[int]) -> Iterator[dict[str, Any]]:
        def with_keys(keys: Iterable[str], choice: int = 0) -> dict[str, Any]:
            return {key: found[choice % len(found)] for key in keys if (found := self.few(case.member(key)))}

        if len(base := with_keys(case.required)) < len(case.required):
            return
        yield base
        optional = [each for each in (*case.keys, *other_keys(case)) if each not in base]
        for size in sizes:
            spare = [f"key{number}" for number in range(min(size, _MOST_ITEMS))] if case.has_other_keys else []
            yield base | with_keys([*optional, *spare][: size - len(base)])
        yield from (base | with_keys([key]) for key in optional)
        yield from (with_keys(keys, choice) for choice in range(3) for keys in (case.required, (*base, *optional)))


def other_keys(case: Case) -> list[str]:
    """Some that it takes without declaring them."""
    patterns = [each for each, _ in case.patterns] + [
        e["pattern"] for e in case.all("propertyNames") if type(e) is dict and "pattern" in e
    ]
    found = [key for each in patterns for key in islice(filter(each.search, matching(each.source, [])), 3)]
    return [each for each in dict.fromkeys(found + ["other", *STOCK] * case.has_other_keys) if each not in case.keys]


def _numbers(case: Case, kind: str, near: Schema) -> Iterator[int | float]:
    edges = [Fraction(near[each]) for each in _BOUNDS if each in near] + [Fraction(1)]
    low, high = case.bounds(kind)
    edges += [each[0] for each in (low, high) if each] + ([(low[0] + high[0]) / 2] if low and high else [])
    edges += [(one + other) / 2 for one in edges for other in edges if one < other] + [
        Fraction(each) for each in range(4, 64, 4)
    ]
    step = case.steps[0] if case.steps else None
    for edge in edges:
        for offset in _OFFSETS:
            number = (
                (edge // step + int(offset)) * step if step else (edge // 1 if kind == "integer" else edge) + offset
            )
            if (number.denominator == 1) == (kind == "integer") and -(10**300) < number < 10**300:
                yield int(number) if kind == "integer" else float(number)
                yield from [float(number)] * (kind == "integer" and "integerLiteral" in near)
