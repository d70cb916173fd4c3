"""Writes a whole portable schema, from the root outwards, until its room is used. The rest accepts anything."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from ...canonical import compact
from ...dialects import CONSTRAINT_KEYWORDS
from ...graph import Graph, Node
from ...shapes import nesting
from ...tool import HEADER
from ..keywords import Removal
from ..prose import add_prose, as_prose, rules_as_prose
from .advice import holds_reference
from .merging import BYTES_IN_A_STEP, Merger, SpentError, Together, types_of
from .shaping import CARRIED, Place, Shape

_DEEPEST, _DEEPEST_DEFAULT = 24, 16
# A step takes a few microseconds. No schema without references needs this many.
_LEAST_STEPS, _STEPS_FOR_A_NODE, _STEPS_FOR_A_SHAPE = 20_000, 24, 6
_SMALLEST_SCHEMA = len(compact({"type": "object"}))
_ANNOTATIONS = ("title", "description", "default")
_UNTOLD = CARRIED | {*_ANNOTATIONS, HEADER, "$schema", "$defs", "definitions", "$anchor", "$comment", "nullable"}
_RECURSIVE = "Recursive: it has the same form as a value that holds it."
_NOTHING = "No value is allowed here."
Detail = Literal["all", "rules", "types"]


class Header(NamedTuple):
    """An `x-mcp-header`, the path of its property, and that property's type if it is enforced."""

    name: str
    path: list[str]
    type: str | None


class _Draft(NamedTuple):
    """One place's schema, the places in it, and what is still to be told in each part of it."""

    schema: dict[str, Any]
    places: list[Place]
    untold: list[tuple[dict[str, Any], list[Removal]]]


def headers_of(graph: Graph) -> list[Header]:
    hiding = set(graph.references if graph.dialect.ref_hides_siblings else ())
    return [
        Header(
            node.raw[HEADER],
            [str(name) for name in node.path()[len(graph.root.steps) + 1 :: 2]],
            node.raw["type"] if hiding.isdisjoint(node.lineage()) else None,
        )
        for node in graph.nodes
        if type(node.raw) is dict and HEADER in node.raw
    ]


def portable(graph: Graph, headers: Sequence[Header], most_bytes: int) -> dict[str, Any]:
    """It accepts every object that the schema does. A header is put in last, so that none is cut off or repeated."""
    root: dict[str, Any] = {"type": "object", "properties": {}}
    _Writer(graph, most_bytes - len(compact(_with_headers({"properties": {}} | {"type": "object"}, headers)))).write(
        root
    )
    return _with_headers(root, headers)


def _with_headers(root: dict[str, Any], headers: Sequence[Header]) -> dict[str, Any]:
    for header in headers:
        schema = root
        for name in header.path:
            schema = schema.setdefault("properties", {}).setdefault(name, {})
        schema.update({HEADER: header.name} | ({"type": header.type} if header.type else {}))
    return root


class _Writer:
    def __init__(self, graph: Graph, room: int) -> None:
        self._graph = graph
        self._room = room
        self._steps = _LEAST_STEPS + _STEPS_FOR_A_NODE * min(len(graph.nodes), room // 16) + room // 64
        self._merger = Merger(self._steps)
        self._untold: list[tuple[dict[str, Any], list[Removal], bool]] = []

    def write(self, root: dict[str, Any]) -> None:
        for_prose = self._room // 8
        self._room -= for_prose
        waiting = deque([(Place(root, [[self._graph.root]]), frozenset[Node | None](), 0)])
        with suppress(SpentError):
            while waiting and self._room >= _SMALLEST_SCHEMA:
                place, holders, depth = waiting.popleft()
                for inner in self._fill(place, holders, depth):
                    outer = holders.union(node.parent for nodes in inner.options for node in nodes)
                    waiting.append((inner, outer, depth + 1))
        self._room += for_prose
        self._merger.steps = self._steps // 2
        with suppress(SpentError):
            for schema, keywords, is_hint in self._untold:
                self._tell(schema, keywords, is_hint=is_hint)

    def _fill(self, place: Place, holders: frozenset[Node | None], depth: int) -> list[Place]:
        """With as much as there is room for. It lies in `holders`, so to meet one of them is to recurse."""
        details: tuple[Detail, ...] = ("all", "rules", "types") if depth < _DEEPEST else ("types",)
        for detail in details:
            draft = (
                self._hint(place, detail) if place.is_hint else self._draft(place, holders, detail, is_root=not depth)
            )
            size = len(compact(draft.schema))
            if size <= self._room:
                self._room -= size
                place.schema.update(draft.schema)
                self._untold += [
                    (place.schema if part is draft.schema else part, keywords, place.is_hint)
                    for part, keywords in draft.untold
                    if keywords
                ]
                return draft.places
        return []

    def _draft(self, place: Place, holders: frozenset[Node | None], detail: Detail, *, is_root: bool) -> _Draft:
        merger = self._merger
        starts = [merger.members(nodes) for nodes in place.options]
        # What is said of every alternative is said once, above them.
        shared = starts[0] if len(starts) == 1 else []
        whole = _Draft({}, [], [])
        shapes: list[tuple[Shape, list[Removal]]] = []
        lost_above: list[Removal] = []
        taken_above: set[Removal] = set()
        for start in starts:
            for members, taken in [(start, ())] if is_root else merger.alternatives(start):
                taken_above.update(taken)
                own = members[len(shared) :]
                is_own = set(own).__contains__
                types = ["object"] if is_root else types_of(members)
                for kind in (None,) if types is None else types:
                    merger.spend(_STEPS_FOR_A_SHAPE)
                    merger.charge(members)
                    shape = Shape(kind, is_root=is_root)
                    recurses = kind in (None, "object", "array") and not holders.isdisjoint(members)
                    if detail != "types" and not recurses:
                        shape.constrain(members, taken, merger)
                    if detail == "all":
                        shape.schema |= _annotations(own) if not recurses else {"description": _RECURSIVE}
                    lost = [] if recurses else [*shape.lost, *self._uncarried(own, taken)]
                    lost_above += [each for each in lost if not is_own(each[0])]
                    shapes.append((shape, [each for each in lost if is_own(each[0])]))
        shapes = _without_repeats(shapes)
        if len(shapes) == 1:
            whole.schema.update(shapes[0][0].schema)
            lost_above += shapes[0][1]
        elif shapes:
            whole.schema["anyOf"] = [shape.schema for shape, _ in shapes]
            whole.untold.extend((shape.schema, lost) for shape, lost in shapes)
        if detail == "all":
            below = whole.schema.get("description", "" if shapes else _NOTHING)
            whole.schema.update(_annotations(shared))
            if below and below != whole.schema.get("description"):
                add_prose(whole.schema, below)
        whole.places.extend(inner for shape, _ in shapes for inner in shape.places)
        whole.untold.append((whole.schema, [*lost_above, *self._uncarried(shared, taken_above)]))
        return whole

    def _hint(self, place: Place, detail: Detail) -> _Draft:
        starts = [self._merger.members(nodes) for nodes in place.options]
        found = [types_of(members) for start in starts for members, _ in self._merger.alternatives(start)]
        members = [node for start in starts for node in start if type(node.raw) is dict]
        schema = {key: held for key, held in _annotations(members).items() if key == "description" and detail == "all"}
        if names := dict.fromkeys(name for types in found for name in types or ()):
            add_prose(schema, f"Its type is {' or '.join(names)}.")
        rules = [(node, key) for node in members for key in node.raw if key not in ("type", "$ref", *_ANNOTATIONS)]
        return _Draft(schema, [], [(schema, rules)])

    def _uncarried(self, members: Together, taken: Iterable[Removal]) -> list[Removal]:
        found = [(node, keyword) for node in members if type(node.raw) is dict for keyword in node.raw]
        self._merger.spend(len(found) // 4)
        return [
            (node, keyword)
            for node, keyword in found
            if (keyword not in _UNTOLD and (node, keyword) not in taken)
            or (keyword == "default" and not _is_plain(node.raw[keyword]))
        ]

    def _tell(self, schema: dict[str, Any], keywords: list[Removal], *, is_hint: bool) -> None:
        dialect = self._graph.dialect
        by_node: dict[Node, dict[str, Any]] = {}
        for node, keyword in keywords:
            is_hidden = dialect.ref_hides_siblings and "$ref" in node.raw and keyword in CONSTRAINT_KEYWORDS
            if keyword in node.raw and not is_hidden:
                by_node.setdefault(node, {})[keyword] = node.raw[keyword]
        for dropped in by_node.values() if self._room >= _SMALLEST_SCHEMA else ():
            self._merger.spend(_STEPS_FOR_A_SHAPE + 4 * len(compact(dropped)) // BYTES_IN_A_STEP)
            notes = {key: held for key, held in dropped.items() if key not in CONSTRAINT_KEYWORDS}
            told = (
                [as_prose("Where it applies", dropped)]
                if is_hint
                else [rules_as_prose(dropped, dialect), as_prose("Also", notes)]
            )
            for prose in filter(None, told):
                if (size := len(compact({"description": prose}))) <= self._room:
                    self._room -= size
                    add_prose(schema, prose)


def _annotations(members: Together) -> dict[str, Any]:
    """The nearest title and default, and every description."""
    raws = [node.raw for node in members if type(node.raw) is dict]
    nearest = {key: raw[key] for raw in reversed(raws) for key in _ANNOTATIONS if key in raw and _is_plain(raw[key])}
    if "description" in nearest:
        nearest["description"] = " ".join(dict.fromkeys(raw["description"] for raw in raws if "description" in raw))
    return nearest


def _is_plain(data: Any) -> bool:
    return type(data) not in (dict, list) or (nesting(data) <= _DEEPEST_DEFAULT and not holds_reference(data))


def _without_repeats(shapes: list[tuple[Shape, list[Removal]]]) -> list[tuple[Shape, list[Removal]]]:
    """Finished shapes that differ at most in their `enum` become one."""
    if len(shapes) < 2:
        return shapes
    kept: dict[object, tuple[Shape, list[Removal]]] = {}
    for shape, lost in shapes:
        key = shape if shape.places or lost else compact(shape.schema | {"enum": "enum" in shape.schema})
        first = kept.setdefault(key, (shape, lost))[0]
        if first is not shape and "enum" in shape.schema:
            first.schema["enum"] = [*dict.fromkeys(first.schema["enum"] + shape.schema["enum"])]
    return [*kept.values()]
