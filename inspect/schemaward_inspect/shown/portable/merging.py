"""Reads the sub-schemas that all apply to one value as one. Whatever cannot be merged is left out, which loosens."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ...canonical import compact
from ...graph import IN_PLACE, Node
from ...shapes import type_name
from ..keywords import Removal

# Sub-schemas that a value must all pass, and a choice of such.
Together = list[Node]
Options = list[Together]
UNIONS = ("anyOf", "oneOf")
_CONJOINING = frozenset({"$ref", "allOf"})
BYTES_IN_A_STEP = 128
_COPIED = ("title", "description", "default", "enum", "const", "required", "pattern", "format")


class SpentError(Exception):
    pass


class Alternative(NamedTuple):
    """One way through a value's unions. `members` has all that then applies, and `taken` the unions that it settles."""

    members: Together
    taken: tuple[Removal, ...] = ()


class Merger:
    """It raises `SpentError` once it has used its `steps`, since references can multiply its work."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self._costs: dict[Node, int] = {}

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise SpentError

    def charge(self, nodes: Together) -> None:
        for node in nodes:
            self.spend(self._costs.get(node) or self._costs.setdefault(node, _cost(node)))

    def members(self, nodes: Iterable[Node], keywords: frozenset[str] = _CONJOINING) -> Together:
        """These, and all that they apply by `keywords`."""
        found = list(seen := dict.fromkeys(nodes))
        for node in found:
            self.charge([node])
            for keyword, _, child in node.edges:
                if keyword in keywords and child not in seen:
                    seen[child] = None
                    found.append(child)
        return found

    def mentions(self, members: Together) -> dict[str, Together]:
        """The properties that any branch or condition names."""
        return properties_of(self.members(members, IN_PLACE - {"not"}))

    def alternatives(self, members: Together, settled: int = 0) -> Iterator[Alternative]:
        """It splits on one union at a time, and never on one beside `properties`, which each branch would repeat."""
        union = next(unions_of(members[settled:]), None)
        if not union or any(edge.keyword == "properties" for node in members for edge in node.edges):
            yield Alternative(members)
            return
        for branch in children(*union):
            for inner in self.alternatives(self.members([*members, branch]), len(members)):
                yield Alternative(inner.members, (union, *inner.taken))


def _cost(node: Node) -> int:
    """Charged before it is used, so that nothing large is copied many times over."""
    held = [node.raw[keyword] for keyword in _COPIED if keyword in node.raw] if type(node.raw) is dict else []
    size = sum(len(each) if type(each) is str else 4 * len(compact(each)) for each in held)
    return 1 + len(node.edges) + (size + sum(len(str(edge.key)) for edge in node.edges)) // BYTES_IN_A_STEP


def children(node: Node, keyword: str) -> list[Node]:
    return [edge.node for edge in node.edges if edge.keyword == keyword]


def unions_of(members: Together) -> Iterator[Removal]:
    return ((node, keyword) for node in members if node.edges for keyword in UNIONS if children(node, keyword))


def properties_of(members: Together) -> dict[str, Together]:
    found: dict[str, Together] = {}
    for node in members:
        for keyword, name, child in node.edges:
            if keyword == "properties":
                found.setdefault(str(name), []).append(child)
    return found


def for_other_properties(members: Together) -> Together:
    """What applies to a property that none of them names."""
    return [
        child
        for node in members
        if not children(node, "patternProperties")
        for child in children(node, "additionalProperties")
    ]


def allows_nothing(members: Together) -> bool:
    return any(node.raw is False for node in members)


def says_nothing(members: Together) -> bool:
    return all(node.raw is True or node.raw == {} for node in members)


def required_of(members: Together) -> dict[str, None]:
    return {name: None for node in members for name in node.constraints.get("required", ())}


def choices_of(node: Node) -> list[Any] | None:
    choices: list[Any] | None = node.constraints.get("enum")
    return [node.constraints["const"]] if "const" in node.constraints else choices


def types_of(members: Together) -> list[str] | None:
    """The types that a value may have, or None for any."""
    allowed: list[str] | None = [] if allows_nothing(members) else None
    for node in members:
        declared, choices = node.constraints.get("type"), choices_of(node)
        for names in ([declared] if type(declared) is str else declared, choices and map(_type_of, choices)):
            if names is not None:
                names = [*dict.fromkeys(each for name in names for each in (name, "integer")[: 1 + (name == "number")])]
                allowed = names if allowed is None else [name for name in allowed if name in names]
    return allowed and [name for name in allowed if name != "integer" or "number" not in allowed]


def _type_of(value: Any) -> str:
    return "integer" if type(value) is float and value.is_integer() else type_name(value)
