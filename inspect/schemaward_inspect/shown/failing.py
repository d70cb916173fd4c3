"""Finds the sub-schemas that a host may apply to a value that fails them, though the whole value is valid.

Our verdict stops at a branch's first fault. A stock validator goes on through it, and words every fault that it finds.
"""

from collections.abc import Iterator

from ..graph import Graph, Node
from ..traversal import children_first, everywhere

_MAY_FAIL = frozenset({"anyOf", "oneOf", "not", "if", "contains"})
# Under these too, where a host reads a pattern or finds a member differently and so applies what we did not.
_MAY_FAIL |= {"then", "else", "patternProperties", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems"}


def may_fail(graph: Graph) -> set[Node]:
    return set(children_first(_entrances(graph), everywhere, set()))


def is_optional(node: Node) -> bool:
    """Whether its `anyOf` is one schema or else null, so that the first decides on every value of any size."""
    branches = [edge.node for edge in node.edges if edge.keyword == "anyOf"]
    return len(branches) == 2 and branches[1].constraints == {"type": "null"} and not branches[1].edges


def _entrances(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        for keyword, _, child in node.edges:
            if keyword in _MAY_FAIL:
                if keyword != "anyOf" or not is_optional(node):
                    yield child
            # For what a sibling leaves over, where a host may ignore or misread that sibling.
            elif (keyword == "items" and "prefixItems" in node.raw) or (
                keyword == "additionalProperties" and "patternProperties" in node.raw
            ):
                yield child
