"""Finds the keywords that a stock validator would hang on, misjudge or fail to compile, whatever surrounds them."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ..dialects import APPLICATOR_KEYWORDS, CONSTRAINT_KEYWORDS
from ..graph import UNEVALUATED, Graph, Node
from ..shapes import levels

Removal = tuple[Node, str]

# ajv-formats checks these with patterns that backtrack, or by compiling the value.
_SLOW_FORMATS = ("url", "uri-reference", "regex")
# Ajv gives these a meaning of its own, or refuses them.
_NOT_FOR_AJV = frozenset(
    {"id", "$async", "$anchor", "formatMinimum", "formatMaximum", "formatExclusiveMinimum", "formatExclusiveMaximum"}
)
_COSTLY_ASSERTIONS = frozenset({"pattern", "enum", "const", "uniqueItems"})
_NOT_SEARCHED_BY_AJV = CONSTRAINT_KEYWORDS | {"default"}
# Draft 7 lacks all but the last, with which Ajv lets null through.
_LOOSER_FOR_AJV = frozenset(
    {"prefixItems", "dependentRequired", "dependentSchemas", "minContains", "maxContains", *UNEVALUATED, "nullable"}
)
_NAMING = frozenset({"$id", "$anchor", "$dynamicAnchor"})
_is_plain_pointer = re.compile(r"#(/[A-Za-z0-9_$.:@-]+)*").fullmatch


def hazards(graph: Graph, is_safe_pattern: Callable[[str], bool], *, is_output: bool) -> Iterator[Removal]:
    """SDKs compile every output schema as they list, so there one that does not compile costs all the tools."""
    for node, steps, pattern in graph.patterns:
        if not is_safe_pattern(pattern):
            yield node, str(steps[0])
    dialect = graph.dialect
    # A host may read the schema as another dialect, and so apply what nobody has inspected.
    unknown = (
        (CONSTRAINT_KEYWORDS if is_output else APPLICATOR_KEYWORDS) - dialect.applicators.keys() - dialect.assertions
    )
    for node in graph.nodes:
        if type(raw := node.raw) is dict:
            if not unknown.isdisjoint(raw):
                yield from ((node, keyword) for keyword in unknown.intersection(raw))
            if "format" in raw and raw["format"] in _SLOW_FORMATS:
                yield node, "format"
            if type(raw.get("multipleOf")) is float:  # hosts divide floats, and so refuse 19.99 for 0.01
                yield node, "multipleOf"
            if is_output:
                yield from ((node, keyword) for keyword, held in raw.items() if _stops_ajv(graph, raw, keyword, held))
                # The older TypeScript client reads every schema as draft 7.
                if "prefixItems" in raw and "prefixItems" in dialect.applicators and "items" in raw:
                    yield node, "items"
                if node.constraints.get("minContains") == 0 and "contains" in raw:
                    yield node, "contains"
    for node in graph.references:
        if dialect.ref_hides_siblings:
            # Ajv applies them all the same. MCP wants the root's `type`.
            siblings = CONSTRAINT_KEYWORDS if is_output else APPLICATOR_KEYWORDS | _COSTLY_ASSERTIONS
            hidden = siblings.intersection(node.raw) - ({"type"} if node is graph.root else set())
            yield from ((node, keyword) for keyword in hidden)
        if is_output and not _is_plain_pointer(node.raw["$ref"]):
            yield node, "$ref"


def read_more_loosely(graph: Graph, *, is_output: bool) -> Iterator[Node]:
    """Where a host may ignore a keyword, which is as if it had been removed."""
    for node in graph.nodes:
        if "format" in node.constraints or (
            is_output and type(node.raw) is dict and not _LOOSER_FOR_AJV.isdisjoint(node.raw)
        ):
            yield node


def _stops_ajv(graph: Graph, raw: dict[str, Any], keyword: str, held: Any) -> bool:
    if keyword == "nullable":
        return held is not True or "type" not in raw
    if type(held) is dict and keyword not in _NOT_SEARCHED_BY_AJV and keyword not in graph.dialect.shelves:
        return any(type(each) is dict and not _NAMING.isdisjoint(each) for level in levels(held) for each in level)
    return keyword in _NOT_FOR_AJV or (keyword == "enum" and not held)
