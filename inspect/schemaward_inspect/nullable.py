"""OpenAPI's `nullable: true`. Beside `type` it admits null, as it does in Ajv. The other keywords still apply."""

from .graph import Graph, Node
from .tool import HEADER


def admit_null(graph: Graph) -> None:
    for node in graph.nullable:
        is_branch = node.parent and node.steps[0] == "oneOf"
        # Only one branch of a `oneOf` may take null, or the whole would refuse it.
        rivals = (
            [each.node for each in node.parent.edges if each.keyword == "oneOf"] if node.parent and is_branch else []
        )
        if _types(node) and not any("null" in _types(each) for each in (node, *rivals)):
            node.constraints["type"] = [*_types(node), "null"]


def _types(node: Node) -> list[object]:
    declared = node.constraints.get("type")
    return [declared] if type(declared) is str else declared if type(declared) is list else []


def write_in_standard_keywords(graph: Graph) -> bool:
    """Edits the schema in place, and says whether it did. MCP wants a single type at the root and for a header."""
    nodes = [
        node
        for node in graph.nullable
        if node.parent and "type" in node.constraints and HEADER not in node.raw and not node.is_data
    ]
    for node in nodes:
        node.raw["type"] = node.constraints["type"]
        del node.raw["nullable"]
    return bool(nodes)
