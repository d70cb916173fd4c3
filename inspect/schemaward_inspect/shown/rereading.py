"""Bounds how often a stock validator reads any one byte of a result, which a server can make large.

Counting evaluations misses this. The message of each failure quotes the whole of its value, however deep, and a
pattern or `uniqueItems` goes over it again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby

from ..dialects import CONSTRAINT_KEYWORDS
from ..graph import IN_PLACE, Edge, Graph, Node
from ..traversal import children_first, components
from .failing import is_optional
from .keywords import Removal

_MOST_READS = 64
_READS_OF_A_PATTERN = 4
# Their failures have no message of their own, or one without the value.
_SILENT = frozenset(
    {"const", "required", "dependentRequired", "properties", "patternProperties", "prefixItems", "allOf"}
)
_QUOTING = CONSTRAINT_KEYWORDS - _SILENT - {"if", "then", "else", "dependentSchemas", "items", "additionalProperties"}
# A member or an item meets only one of these.
_EXCLUSIVE = frozenset({"properties", "additionalProperties", "propertyNames", "prefixItems", "items"})


def reread_too_often(graph: Graph, may_fail: set[Node], gone: Collection[Removal]) -> Iterator[Removal]:
    """`gone` has the keywords that are removed already."""
    cut = {*gone}
    if graph.component:
        cut.update(recursive := [*_recursion_that_rereads(graph, may_fail)])
        yield from recursive

    def left(node: Node) -> list[Edge]:
        return [edge for edge in node.edges if (node, edge.keyword) not in cut] if cut else node.edges

    def children(node: Node) -> list[Node]:
        return [edge.node for edge in left(node)]

    reads: dict[Node, int] = defaultdict(int)
    if graph.component:
        # Going round the cycles that are left reads nothing, so all that is on one has the same count.
        component = components([graph.root], children)
        groups = [[*nodes] for _, nodes in groupby(reversed(component), component.__getitem__)]
    else:
        groups = [[node] for node in children_first([graph.root], children, set())]
    for group in groups:
        most = 0
        for node in group:
            own = {keyword: count for keyword, count in _own(node, node in may_fail) if (node, keyword) not in cut}
            shares, below = defaultdict(int, own), 0
            for keyword, _, child in left(node):
                if keyword in _EXCLUSIVE:
                    below = max(below, reads[child])
                else:
                    shares[keyword] += reads[child]
            while shares and below + sum(shares.values()) > _MOST_READS:
                del shares[keyword := max(shares, key=shares.__getitem__)]
                yield node, keyword
            most = max(most, below + sum(shares.values()) + (node.raw is False and node in may_fail))
        reads.update(dict.fromkeys(group, most))


def _own(node: Node, may_fail: bool) -> Iterator[tuple[str, int]]:
    for keyword in node.raw if type(node.raw) is dict else ():
        if keyword == "pattern":
            yield keyword, _READS_OF_A_PATTERN
        elif keyword == "patternProperties":
            yield keyword, len(node.raw[keyword])
        elif keyword == "uniqueItems":
            yield keyword, 1 if has_sortable_items(node) else min(node.constraints.get("maxItems", 1), 1000)
        elif may_fail and keyword in _QUOTING:
            yield keyword, 1


def has_sortable_items(node: Node) -> bool:
    """Any others are compared pair by pair."""
    kinds = [edge.node.constraints.get("type") for edge in node.edges if edge.keyword in ("items", "prefixItems")]
    return kinds in (["string"], ["integer"], ["number"]) and type(node.raw.get("items")) is dict


def _recursion_that_rereads(graph: Graph, may_fail: set[Node]) -> Iterator[Removal]:
    """A read on the way round a cycle is repeated at every level of the value."""
    component = graph.component
    rereading = {component[node] for node in component if not _only_passes_on(node, node in may_fail)}
    for node in graph.references:
        if component.get(node) in rereading and any(
            edge.keyword == "$ref" and component[edge.node] is component[node] for edge in node.edges
        ):
            yield node, "$ref"


def _only_passes_on(node: Node, may_fail: bool) -> bool:
    """Whether it hands each part of a value to one sub-schema, and reads none itself."""
    keywords = [edge.keyword for edge in node.edges]
    if may_fail or any(_own(node, may_fail)):
        return False
    if IN_PLACE.isdisjoint(keywords):
        return _EXCLUSIVE.issuperset(keywords)
    return keywords in (["$ref"], ["allOf"]) or (len(keywords) == 2 and is_optional(node))
