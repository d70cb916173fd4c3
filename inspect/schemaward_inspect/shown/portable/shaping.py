"""Writes one alternative as a schema of one type, with a place left for each sub-schema below it.

The keywords are those of Gemini's `Schema`, which is the narrowest of the providers' subsets.
"""

from typing import Any, NamedTuple

from ...graph import Node
from ..keywords import Removal
from .advice import is_unlistable
from .merging import (
    Merger,
    Options,
    Together,
    allows_nothing,
    children,
    choices_of,
    for_other_properties,
    properties_of,
    required_of,
    says_nothing,
    types_of,
    unions_of,
)

_NUMERIC = (("minimum", max), ("maximum", min))
_BOUNDS = {
    "string": (("minLength", max), ("maxLength", min)),
    "array": (("minItems", max), ("maxItems", min)),
    "object": (("minProperties", max), ("maxProperties", min)),
    "number": _NUMERIC,
    "integer": _NUMERIC,
}
_ALL_BOUNDS = tuple(dict.fromkeys(each for bounds in _BOUNDS.values() for each in bounds))
# What a shape carries over, unless it lists the keyword as lost.
CARRIED = frozenset(
    {"type", "enum", "const", "pattern", "format", "required", "properties", "additionalProperties", "items"}
    | {"$ref", "allOf", *(keyword for keyword, _ in _ALL_BOUNDS)}
)


class Place(NamedTuple):
    """`schema` is empty, until it is filled with what accepts any of `options`."""

    schema: dict[str, Any]
    options: Options
    # For a property that only some branches constrain, so that the options are told and not imposed.
    is_hint: bool = False


class Shape:
    def __init__(self, kind: str | None, *, is_root: bool) -> None:
        """A `kind` of None stands for any type. As it is, it accepts every value of that kind."""
        self.kind = kind
        self._is_root = is_root
        self.schema: dict[str, Any] = {"type": kind} if kind else {}
        if kind == "array":
            self.schema["items"] = {}
        self.places: list[Place] = []
        self.lost: list[Removal] = []

    def constrain(self, members: Together, taken: tuple[Removal, ...], merger: Merger) -> None:
        ruling = [node for node in members if node.constraints]
        for keyword, strictest in _BOUNDS.get(self.kind, ()) if self.kind else _ALL_BOUNDS:
            if bounds := [bound for node in ruling for bound in self._bounds(node, keyword)]:
                self.schema[keyword] = strictest(bounds)
        self._choices(ruling)
        if self.kind in (None, "string"):
            self._first("pattern", [node for node in ruling if "pattern" in node.constraints])
        if self.kind != "null":
            self._first("format", [each for each in members if type(each.raw) is dict and _has_format(each)])
        if self.kind in (None, "array"):
            self._items(members)
        if self.kind in (None, "object"):
            self._properties(members, [union for union in unions_of(members) if union not in taken], merger)

    def _place(self, options: Options, *, is_hint: bool = False) -> dict[str, Any]:
        self.places.append(Place({}, options, is_hint))
        return self.places[-1].schema

    def _bounds(self, node: Node, keyword: str) -> list[Any]:
        bounds = [node.constraints[keyword]] if keyword in node.constraints else []
        exclusive = node.constraints.get(f"exclusive{keyword.title()}")
        # A step further, a huge bound might have more digits than can be written.
        if type(exclusive) is int and self.kind == "integer" and abs(exclusive) < 1 << 64:
            return [*bounds, exclusive + (1 if keyword == "minimum" else -1)]
        return [*bounds, exclusive] if type(exclusive) in (int, float) else bounds

    def _first(self, keyword: str, holders: Together) -> None:
        if holders:
            self.schema[keyword] = kept = holders[0].raw[keyword]
            self.lost += [(node, keyword) for node in holders if node.raw[keyword] != kept]

    def _choices(self, members: Together) -> None:
        for node in members if self.kind != "null" else ():
            if (choices := choices_of(node)) is None:
                continue
            if self.kind == "string":
                texts = dict.fromkeys(each for each in choices if type(each) is str)
                common = [each for each in self.schema.get("enum", texts) if each in texts]
                self.schema["enum"] = common or [*texts]
            else:
                self.lost.append((node, "const" if "const" in node.constraints else "enum"))

    def _items(self, members: Together) -> None:
        tuples = [node for node in members if children(node, "prefixItems")]
        self.lost += [(node, "items") for node in tuples if "items" in node.raw]
        if for_all := [child for node in members if node not in tuples for child in children(node, "items")]:
            self.schema["items"] = self._place([for_all])
        elif tuples:
            first, rest = children(tuples[0], "prefixItems"), children(tuples[0], "items")
            if allows_nothing(rest):
                self.schema["maxItems"] = min(self.schema.get("maxItems", len(first)), len(first))
            if self.schema.get("maxItems", len(first) + 1) <= len(first):
                self.schema["items"] = self._place([[each] for each in first])
            elif rest:
                self.schema["items"] = self._place([[each] for each in (*first, *rest)])

    def _properties(self, members: Together, unions: list[Removal], merger: Merger) -> None:
        declared, others, required = properties_of(members), for_other_properties(members), required_of(members)
        is_closed = allows_nothing(others)
        self.lost += [
            (node, "additionalProperties")
            for node in members
            if children(node, "patternProperties") and "additionalProperties" in node.raw
        ]
        choices = [found for union in unions if (found := _object_branches(union, merger))]
        for branches in choices:
            required |= {name: None for name in branches[0].required if all(name in each.required for each in branches)}
        mentioned = merger.mentions(members)
        listed = {}
        for name in declared | ({} if is_closed else mentioned) | required:
            own = declared.get(name, [])
            if is_unlistable(name, is_root=self._is_root):
                rules = {"properties": {name: own[0].raw if own else {}}} | (
                    {"required": [name]} if name in required else {}
                )
                told = Node(rules, None, ())
                self.lost += [(told, keyword) for keyword in rules]
                others, choices = [], []
            elif not says_nothing(own):
                if not (is_closed and allows_nothing(own)):
                    listed[name] = self._place([own])
            else:
                merger.spend(sum(map(len, choices)))
                options = next(filter(None, (_options_for(name, branches) for branches in choices)), None)
                hints = [[each] for each in mentioned.get(name, ()) if not says_nothing([each])]
                listed[name] = self._place(options or hints, is_hint=not options) if options or hints else {}
        if listed or any(type(node.raw) is dict and "properties" in node.raw for node in members):
            self.schema["properties"] = listed
        if names := [name for name in required if name in listed]:
            self.schema["required"] = names
        if allows_nothing(others) or any(all(each.is_closed for each in branches) for branches in choices):
            self.schema["additionalProperties"] = False
        elif others:
            self.schema["additionalProperties"] = True if says_nothing(others) else self._place([others])


class _Branch(NamedTuple):
    properties: dict[str, Together]
    required: dict[str, None]
    is_closed: bool


def _object_branches(union: Removal, merger: Merger) -> list[_Branch]:
    """The branches of a union that an object can pass."""
    return [
        _Branch(properties_of(members), required_of(members), allows_nothing(for_other_properties(members)))
        for branch in children(*union)
        for members, _ in merger.alternatives(merger.members([branch]))
        if (types := types_of(members)) is None or "object" in types
    ]


def _options_for(name: str, branches: list[_Branch]) -> Options:
    """What the property must be in one branch or another, or nothing if some branch leaves it open."""
    options = [each.properties.get(name, []) for each in branches if name in each.properties or not each.is_closed]
    return [] if any(map(says_nothing, options)) else options


def _has_format(node: Node) -> bool:
    """Not beside a reference, which may hide it."""
    return type(node.raw.get("format")) is str and ("$ref" not in node.raw or bool(node.constraints))
