"""Removes keywords from a schema, and with them all that must go for it to accept whatever it did."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ..dialects import CONSTRAINT_KEYWORDS
from ..graph import UNEVALUATED, Graph, Node
from .costs import costly
from .keywords import Removal, not_known_cheap, read_more_loosely
from .prose import add_prose, rules_as_prose

# What a keyword's siblings leave alone only because it is there.
_GOES_WITH = {
    "properties": ("additionalProperties",),
    "patternProperties": ("additionalProperties",),
    "prefixItems": ("items",),
    "items": ("additionalItems",),
    "contains": ("minContains", "maxContains"),
    "if": ("then", "else"),
}
# Stands among a node's removed keywords for a `oneOf` that stays, as `anyOf`.
_RENAMED = "oneOf "


def relax(
    graph: Graph, is_safe_pattern: Callable[[str], bool], *, is_output: bool, is_form: bool = False
) -> list[Removal]:
    """Change the schema in place, and return the keywords that were too costly. An input's are kept as prose."""
    found = [*not_known_cheap(graph, is_safe_pattern, is_output=is_output)]
    found += [(node, _as_written(graph, node, keyword)) for node, keyword in costly(graph, is_output=is_output)]
    if is_form:
        found = [each for each in found if not _is_menu(*each)]
    unchecked = [*read_more_loosely(graph, is_output=is_output)]
    if not found and not unchecked:
        return []
    removals = _Removals(graph)
    removals.follow(found, unchecked)
    edits = [(node, keywords) for node, keywords in removals.keywords.items() if keywords and not node.is_data]
    said = ["" if is_output else _prose(node.raw, keywords, graph) for node, keywords in edits]
    for (node, keywords), prose in zip(edits, said, strict=True):
        raw = node.raw
        if _RENAMED in keywords and "oneOf" not in keywords:
            raw["anyOf"] = raw.pop("oneOf")
        for keyword in keywords.intersection(raw):
            del raw[keyword]
        add_prose(raw, prose)
    return [*dict.fromkeys(found)] or [(node, min(keywords).strip()) for node, keywords in edits]


def _as_written(graph: Graph, node: Node, keyword: str) -> str:
    """The dialect's own word for a plan's keyword."""
    if type(node.raw.get("items")) is list:
        keyword = {"prefixItems": "items", "items": "additionalItems"}.get(keyword, keyword)
    is_dependent = keyword in ("dependentRequired", "dependentSchemas")
    return "dependencies" if is_dependent and "dependencies" in graph.dialect.applicators else keyword


def _is_menu(node: Node, keyword: str) -> bool:
    """A form's list of choices stays however long it is: a person picks from it, and so gives only a few values."""
    branches = [edge.node for edge in node.edges if edge.keyword == keyword]
    is_titled = keyword in ("oneOf", "anyOf") and all(
        "const" in each.constraints and not each.edges for each in branches
    )
    return not node.shared and (keyword == "enum" or is_titled)


def _prose(raw: dict[str, Any], keywords: set[str], graph: Graph) -> str:
    return rules_as_prose({key: held for key, held in raw.items() if key in keywords}, graph.dialect)


class _Removals:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.keywords: defaultdict[Node, set[str]] = defaultdict(set)
        self._looser: set[Node] = set()
        self._waiting: list[Node] = []
        self._users: defaultdict[Node, list[tuple[Node, str]]] = defaultdict(list)
        # The references that point at or through each keyword.
        self._pointing: defaultdict[Removal, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for keyword, _, child in node.edges:
                self._users[child].append((node, keyword))
                for each in child.lineage() if keyword == "$ref" else ():
                    if each.parent:
                        self._pointing[each.parent, str(each.steps[0])].append(node)

    def follow(self, removals: Iterable[Removal], looser: Iterable[Node]) -> None:
        for removal in removals:
            self._remove(*removal)
        for node in looser:
            self._loosen(node)
        self._spread()
        # What has gone no longer marks anything as evaluated, and what is looser may mark more.
        for node in self.graph.nodes if any(self.keywords.values()) else ():
            for edge in node.edges:
                if edge.keyword in UNEVALUATED:
                    self._remove(node, edge.keyword)
        self._spread()

    def _spread(self) -> None:
        while self._waiting:
            child = self._waiting.pop()
            for node, keyword in self._users[child]:
                is_fixed = (keyword == "$ref" and child.is_data) or (keyword == "oneOf" and "anyOf" in node.raw)
                if keyword in ("not", "if") or is_fixed:
                    self._remove(node, keyword)
                elif keyword == "oneOf":  # more than one of the looser branches may pass
                    self.keywords[node].add(_RENAMED)
                    self._cut_references(node, keyword)
                elif keyword == "contains":
                    self._remove(node, "maxContains")
                self._loosen(node)

    def _remove(self, node: Node, keyword: str) -> None:
        if keyword not in node.raw or keyword in self.keywords[node]:
            return
        self.keywords[node].add(keyword)
        self._loosen(node)
        self._cut_references(node, keyword)
        siblings: Iterable[str] = _GOES_WITH.get(keyword, ()) if keyword in self.graph.dialect.applicators else ()
        if keyword == "$ref" and self.graph.dialect.ref_hides_siblings:  # they would come into force
            siblings = CONSTRAINT_KEYWORDS - (
                {"type"} if node is self.graph.root and node.steps == ("inputSchema",) else set()
            )
        for sibling in siblings:
            self._remove(node, sibling)

    def _cut_references(self, node: Node, keyword: str) -> None:
        for reference in self._pointing.pop((node, keyword), ()):
            self._remove(reference, "$ref")

    def _loosen(self, node: Node) -> None:
        if node not in self._looser:
            self._looser.add(node)
            self._waiting.append(node)
