"""OpenAPI's `nullable: true`. Beside `type` it admits null, as it does in Ajv. The other keywords still apply."""

from .graph import Graph, Node
from .tool import HEADER


def admit_null(graph: Graph) -> None:
    """Only one branch of a `oneOf` may take null, or the whole would refuse it."""
    if not graph.nullable:
        return
    holders = {edge.node: node for node in graph.nodes for edge in node.edges if edge.keyword == "oneOf"}
    taken = {holder for branch, holder in holders.items() if "null" in _types(branch)}
    for node in graph.nullable:
        if (types := _types(node)) and "null" not in types and holders.get(node) not in taken:
            node.constraints["type"] = [*types, "null"]
            if node in holders:
                taken.add(holders[node])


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
