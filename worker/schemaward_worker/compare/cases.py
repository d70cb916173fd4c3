"""Splits what some schemas take together into cases with no unions. A case may take more than they do, never less."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

from ..engines.linking import Linked, is_additional
from ..engines.patterns import Pattern
from ..engines.reference import Reference, Schema
from ..engines.values import exactly
from .strings import widths

# "integer" has every whole number, and "number" the rest.
KINDS = ("string", "integer", "number", "boolean", "object", "array", "null")
_MOST_CASES, _MOST_LISTED = 512, 64
Nodes = tuple[Linked, ...]
# A number, and whether it is itself left out.
Bound = tuple[Fraction, bool]


class TooManyCasesError(Exception):
    pass


def passes(value: Any, nodes: Sequence[Linked]) -> bool:
    return all(Reference().passes(value, each) for each in nodes)


def kind_of(value: Any) -> str:
    if type(value) in (int, float):
        return "integer" if value == int(value) else "number"
    return {str: "string", bool: "boolean", dict: "object", list: "array"}.get(type(value), "null")


def takes_kind(node: Schema, kind: str) -> bool:
    types = node.get("type", KINDS)
    return kind in types or (kind == "integer" and "number" in types)


def member_of(node: Schema, key: str) -> Iterator[Linked]:
    if key in node.get("properties", ()):
        yield node["properties"][key]
    yield from (each for pattern, each in node.get("patternProperties", {}).items() if pattern.search(key))
    if "additionalProperties" in node and is_additional(node, key):
        yield node["additionalProperties"]


def item_of(node: Schema, index: int) -> Linked:
    found: Linked = node["prefixItems"][index] if index < len(node.get("prefixItems", ())) else node.get("items", True)
    return found


def in_place(nodes: Sequence[Linked], keywords: Sequence[str]) -> list[Schema]:
    """These, and all that they apply to the same value through those keywords."""
    found, known = [each for each in nodes if type(each) is dict], set(map(id, nodes))
    for node in found:
        for keyword in node.keys() & keywords:
            held = node[keyword]
            for each in held.values() if keyword == "dependentSchemas" else held if type(held) is list else [held]:
                if type(each) is dict and id(each) not in known:
                    known.add(id(each))
                    found.append(each)
    return found


def cases(nodes: Nodes, *, is_arguments: bool = False) -> list["Case"]:
    """Their sender uses only the keys that they declare, if they declare any or are a tool's arguments."""
    every = in_place(nodes, ("$ref", "allOf", "anyOf", "oneOf", "if", "then", "else", "dependentSchemas"))
    keys = dict.fromkeys(
        key
        for node in every
        for keys in (node.get("properties", ()), node.get("required", ()), *node.get("dependentRequired", {}).values())
        for key in keys
    )
    found: list[Case] = []
    unfinished: list[tuple[Nodes, tuple[Schema, ...], Nodes, tuple[tuple[list[Linked], bool], ...]]] = [
        (nodes, (), (), ())
    ]
    while unfinished:
        waiting, taken, excluded, unions = unfinished.pop()
        if waiting and type(node := waiting[0]) is dict and not any(node is each for each in taken):
            inner = (*[node.get("$ref", True)], *node.get("allOf", ()))
            unions += tuple((node[each], each == "oneOf") for each in ("anyOf", "oneOf") if each in node)
            unfinished.append(((*waiting[1:], *inner), (*taken, node), (*excluded, node.get("not", False)), unions))
        elif waiting:
            unfinished += [(waiting[1:], taken, excluded, unions)] * (waiting[0] is not False)
        elif unions:
            branches, is_exclusive = unions[0]
            for number in reversed(range(len(branches))):
                others = (*branches[:number], *branches[number + 1 :]) if is_exclusive else ()
                unfinished.append(((branches[number],), taken, excluded + others, unions[1:]))
        else:
            found.append(
                Case(taken, tuple(each for each in excluded if each is not False), [*keys], bool(keys) or is_arguments)
            )
        if len(found) + len(unfinished) > _MOST_CASES:
            raise TooManyCasesError
    return found


class Case:
    """All of `nodes` hold, and none of `excluded`. If it `is_closed`, its objects have only `keys`, or a map's."""

    def __init__(self, nodes: tuple[Schema, ...], excluded: Nodes, keys: list[str], is_closed: bool) -> None:
        self.nodes, self.excluded, self.keys, self._is_closed = nodes, excluded, keys, is_closed

    def joined(self, other: "Case") -> "Case":
        return Case(self.nodes + other.nodes, self.excluded + other.excluded, self.keys, not self.has_other_keys)

    def all(self, keyword: str) -> list[Any]:
        return [each[keyword] for each in self.nodes if keyword in each]

    @cached_property
    def kinds(self) -> list[str]:
        return [kind for kind in KINDS if self.has(kind)]

    def has(self, kind: str, depth: int = 2) -> bool:
        """False only if it surely takes no value of this kind."""
        if not all(takes_kind(each, kind) for each in self.nodes):
            return False
        if (listed := self.listed(kind)) is not None:
            return bool(listed)
        if kind in ("integer", "number"):
            low, high = self.bounds(kind)
            is_empty = low and high and (low[0] > high[0] or (low[0] == high[0] and (low[1] or high[1])))
            return not is_empty and not (kind == "number" and any(each.denominator == 1 for each in self.steps))
        if self.sizes(kind)[0] > self.sizes(kind)[1]:
            return False
        members = (cases(self.member(key)) for key in self.required) if kind == "object" and depth else ()
        return all(any(case.has(inner, depth - 1) for case in each for inner in KINDS) for each in members)

    def listed(self, kind: str) -> list[Any] | None:
        """Every value of this kind, if there are few."""
        values: list[Any] | None = [None] if kind == "null" else [True, False] if kind == "boolean" else None
        if choices := self.all("const") + self.all("enum"):
            values = [each for each in choices[0].values if kind_of(each) == kind]
        elif kind == "integer" and (low := self.bounds(kind)[0]) and (high := self.bounds(kind)[1]):
            values = [*range(int(low[0]), int(high[0]) + 1)] if high[0] - low[0] < _MOST_LISTED else None
        if values is None:
            return None
        # Draft 4 tells 1 from 1.0.
        forms = (form for each in values for form in ([each] if type(each) is str else _spellings(each)))
        return [each for each in forms if passes(each, self.nodes)]

    @cached_property
    def steps(self) -> list[Fraction]:
        return [Fraction(exactly(each.step)) for each in self.all("multipleOf")]

    def bounds(self, kind: str) -> tuple[Bound | None, Bound | None]:
        lows = [(Fraction(each), key != "minimum") for key in ("minimum", "exclusiveMinimum") for each in self.all(key)]
        highs = [
            (Fraction(each), key != "maximum") for key in ("maximum", "exclusiveMaximum") for each in self.all(key)
        ]
        if kind == "integer":
            step = math.lcm(*(each.numerator for each in self.steps))
            lows = [(Fraction((at // step + 1 if is_open else -(-at // step)) * step), False) for at, is_open in lows]
            highs = [(Fraction((-(-at // step) - 1 if is_open else at // step) * step), False) for at, is_open in highs]
        return max(lows, default=None), min(highs, key=lambda each: (each[0], not each[1]), default=None)

    def sizes(self, kind: str) -> tuple[int, float]:
        """The least and the most characters, items or members."""
        unit = {"string": "Length", "array": "Items", "object": "Properties"}[kind]
        least, most = [0, *self.all(f"min{unit}")], [math.inf, *self.all(f"max{unit}")]
        if kind == "string":
            least += (widths(each.source)[0] for each in self.all("pattern"))
            most += (widths(each.source)[1] for each in self.all("pattern"))
        elif kind == "array":
            most += (index for index in range(self.prefix + 1) if False in self.item(index))
        else:
            least.append(len(self.required))
            most += (
                []
                if self.has_other_keys or self.patterns
                else [sum(False not in self.member(each) for each in self.keys)]
            )
        return int(max(least)), min(most)

    @cached_property
    def prefix(self) -> int:
        return max(map(len, self.all("prefixItems")), default=0)

    def item(self, index: int) -> Nodes:
        return tuple(item_of(each, index) for each in self.nodes)

    @cached_property
    def required(self) -> list[str]:
        return [*dict.fromkeys(key for each in self.all("required") for key in each)]

    @cached_property
    def patterns(self) -> list[tuple[Pattern, Linked]]:
        return [pair for each in self.all("patternProperties") for pair in each.items()]

    @cached_property
    def has_other_keys(self) -> bool:
        """Whether it takes keys that are neither declared nor fit one of its patterns."""
        rest = self.all("additionalProperties")
        is_map = any(type(each) is dict and each for each in rest + self.all("unevaluatedProperties"))
        return False not in rest and (is_map or not self._is_closed)

    def member(self, key: str) -> Nodes:
        if key not in self.keys and not self.has_other_keys and not any(each.search(key) for each, _ in self.patterns):
            return (False,)
        return tuple(each for node in self.nodes for each in member_of(node, key))


def _spellings(value: Any) -> list[Any]:
    def spelt(part: Any, whole: type) -> Any:
        if type(part) in (dict, list):
            return (
                {k: spelt(v, whole) for k, v in part.items()} if type(part) is dict else [spelt(v, whole) for v in part]
            )
        return whole(part) if kind_of(part) == "integer" and abs(part) < 2**53 else part

    return [*{repr(each): each for each in (value, spelt(value, int), spelt(value, float))}.values()]
