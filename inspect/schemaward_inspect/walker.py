"""Walks a schema by keyword position, and follows every local reference wherever it points.

A keyword of the wrong shape is passed over here: the metaschema check refuses it before any engine sees the plan.
"""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from .dialects import CONSTRAINT_KEYWORDS, FORMATS, Holds, dialect_named
from .findings import MOST_FINDINGS
from .graph import Graph, Node
from .limits import SchemaLimits
from .shapes import levels, type_name
from .text import Step, quoted

_DYNAMIC = frozenset({"$dynamicRef", "$dynamicAnchor", "$recursiveRef", "$recursiveAnchor"})
_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
# Counting goes on this far past the limit, so that the finding can give the size.
_COUNTED_BEYOND = 10


def walk(graph: Graph, limits: SchemaLimits, *, assert_formats: bool = False) -> None:
    """Fill in `graph` from its root."""
    _Walker(graph, limits, FORMATS if assert_formats else frozenset()).run()


def _members(holds: Holds, held: Any) -> Iterable[tuple[Step | None, Any]]:
    if type(held) is list:
        return enumerate(held) if holds in ("list", "one or list") else ()
    if holds == "map":
        return held.items() if type(held) is dict else ()
    return () if holds == "list" else ((None, held),)


def _plan_keyword(keyword: str, raw: dict[str, Any]) -> str | None:
    """The 2020-12 keyword that does this one's work, or None if it has no effect among these siblings."""
    match keyword:
        case "items" if type(raw[keyword]) is list:
            return "prefixItems"
        case "additionalItems":
            return "items" if type(raw.get("items")) is list else None
        case "dependencies":
            return "dependentSchemas"
        case "then" | "else" if "if" not in raw:
            return None
    return keyword


def _holds_external_ref(data: Any) -> bool:
    return any(
        type(each) is dict and type(ref := each.get("$ref")) is str and not ref.startswith("#")
        for level in levels(data)
        for each in level
    )


def _last_segment(uri: str) -> str:
    return uri.partition("#")[0].rpartition("/")[2]


class _Walker:
    def __init__(self, graph: Graph, limits: SchemaLimits, formats: frozenset[str]) -> None:
        self.graph = graph
        self.formats = formats
        self.not_local: list[Node] = []
        self.dialect = graph.dialect
        self.limits = limits
        self.known = {id(graph.root.raw): graph.root}
        self.anchors: dict[str, list[Node]] = {}
        self.visited = 0
        self.most = limits.subschemas * _COUNTED_BEYOND

    def run(self) -> None:
        graph = self.graph
        self.visit_new_nodes()
        # An $anchor inside data names nothing, even if a pointer later leads there.
        anchors, self.anchors = self.anchors, {}
        for node in graph.references:
            if len(graph.nodes) > self.most:
                break
            if target := self.resolve(node, anchors):
                target.shared = True
                graph.apply(node, "$ref", None, target)
            self.visit_new_nodes()
        if self.not_local:
            self.refuse_not_local()
        if (count := len(graph.nodes)) > self.limits.subschemas:
            measured = f"more than {self.most}" if count > self.most else count
            graph.refuse("subschemas", graph.root, measured=measured, limit=self.limits.subschemas)

    def visit_new_nodes(self) -> None:
        nodes = self.graph.nodes
        while self.visited < len(nodes) <= self.most:
            node = nodes[self.visited]
            self.visited += 1
            if type(node.raw) is dict:
                self.visit(node)

    def node_at(self, raw: Any, parent: Node, steps: tuple[Step, ...]) -> Node:
        if type(raw) is dict and (node := self.known.get(id(raw))):
            node.shared = True
            return node
        node = self.known[id(raw)] = Node(raw, parent, steps)
        self.graph.nodes.append(node)
        return node

    def visit(self, node: Node) -> None:
        raw, dialect = node.raw, self.dialect
        applies = not (dialect.ref_hides_siblings and "$ref" in raw)
        for keyword, held in raw.items():
            if keyword in dialect.assertions:
                if applies:
                    node.constraints[keyword] = held
                if keyword == "pattern" and type(held) is str:
                    self.note_pattern(node, (keyword,), held)
                elif keyword in ("const", "enum"):
                    self.note_data(node, keyword)
            elif holds := dialect.applicators.get(keyword):
                self.enter(node, keyword, holds, _plan_keyword(keyword, raw) if applies else None)
            elif keyword == "format" and applies and type(held) is str and held in self.formats:
                node.constraints[keyword] = held
            elif keyword != "description":
                self.visit_other(node, keyword, held)

    def enter(self, node: Node, keyword: str, holds: Holds, applied_as: str | None) -> None:
        for key, held in _members(holds, node.raw[keyword]):
            if len(self.graph.nodes) > self.most:
                return
            if type(held) is dict or type(held) is bool:
                child = self.node_at(held, node, (keyword,) if key is None else (keyword, key))
                if applied_as:
                    self.graph.apply(node, applied_as, key, child)
                elif keyword == "$defs" and not self.dialect.metaschema_covers_defs:
                    self.graph.strays.append(child)
                if keyword == "patternProperties":
                    self.note_pattern(node, (keyword, str(key)), str(key))
            elif keyword == "dependencies" and applied_as:
                node.constraints.setdefault("dependentRequired", {})[key] = held

    def visit_other(self, node: Node, keyword: str, held: Any) -> None:
        graph, dialect = self.graph, self.dialect
        if keyword in CONSTRAINT_KEYWORDS:
            graph.warn("ignored_keyword", node, keyword, keyword=keyword, dialect=dialect.name)
        if holds := dialect.shelves.get(keyword):
            self.enter(node, keyword, holds, None)
        elif keyword == "$ref":
            self.note_reference(node, held)
        elif keyword == dialect.id_keyword:
            graph.ids.append(node)
        elif keyword in _DYNAMIC:
            graph.refuse("dynamic_ref", node, keyword, keyword=keyword)
        elif keyword == "$schema" and dialect_named(held) is not dialect:
            graph.refuse("mixed_dialects", node, keyword, uri=quoted(held), dialect=dialect.name)
        elif keyword == "$anchor" and dialect.has_anchors and type(held) is str:
            self.anchors.setdefault(held, []).append(node)
        elif keyword == "nullable" and held is True:
            graph.warn("nullable", node, keyword)
            graph.nullable.append(node)
        elif type(held) is dict or type(held) is list:
            self.note_data(node, keyword)

    def note_data(self, node: Node, keyword: str) -> None:
        if _holds_external_ref(node.raw[keyword]):
            self.graph.warn("ref_in_data", node, keyword)

    def note_pattern(self, node: Node, steps: tuple[Step, ...], pattern: str) -> None:
        if len(pattern) > self.limits.pattern_length:
            self.graph.refuse("pattern_length", node, *steps, measured=len(pattern), limit=self.limits.pattern_length)
        self.graph.patterns.append((node, steps, pattern))

    def note_reference(self, node: Node, ref: Any) -> None:
        if type(ref) is not str:
            self.graph.refuse("ref_type", node, "$ref", got=type_name(ref))
        elif ref.startswith("#"):
            self.graph.references.append(node)
        else:
            self.not_local.append(node)

    def refuse_not_local(self) -> None:
        keyword = self.dialect.id_keyword
        ids = {_last_segment(uri) for node in self.graph.ids if type(uri := node.raw[keyword]) is str}
        written = {uri.partition("#")[0] for node in self.graph.ids if type(uri := node.raw[keyword]) is str}
        for node in self.not_local[:MOST_FINDINGS]:
            target = node.raw["$ref"].partition("#")[0]
            # A relative reference or id is resolved against another id, and keeps its last segment.
            is_relative = ":" not in target or _last_segment(target) in written
            is_own = target in written or (is_relative and _last_segment(target) in ids)
            reason = "ref_by_id" if is_own else "external_ref"
            self.graph.refuse(reason, node, "$ref", ref=quoted(node.raw["$ref"]), keyword=keyword)

    def resolve(self, node: Node, anchors: dict[str, list[Node]]) -> Node | None:
        ref = node.raw["$ref"]
        fragment = unquote(ref[1:])
        targets = self.follow(fragment) if fragment[:1] in ("", "/") else anchors.get(fragment, [])
        if len(targets) == 1:
            return targets[0]
        self.graph.refuse("ambiguous_anchor" if targets else "unresolved_ref", node, "$ref", ref=quoted(ref))
        return None

    def follow(self, fragment: str) -> list[Node]:
        """The one schema at this pointer, or none."""
        holder = self.graph.root
        here = holder.raw
        steps: list[Step] = []
        for token in fragment.split("/")[1:]:
            if type(here) is dict and (known := self.known.get(id(here))):
                holder, steps = known, []
            name = token.replace("~1", "/").replace("~0", "~")
            if type(here) is dict and name in here:
                here = here[name]
            elif type(here) is list and _INDEX.fullmatch(name) and int(name) < len(here):
                here = here[int(name)]
            else:
                return []
            steps.append(name)
        if type(here) is not dict and type(here) is not bool:
            return []
        is_stray = type(here) is dict and id(here) not in self.known
        target = self.node_at(here, holder, tuple(steps))
        if is_stray:
            self.graph.strays.append(target)
        return [target]
