"""OpenAPI's `nullable: true`. Beside `type` it admits null, as it does in Ajv. The other keywords still apply."""

from .graph import Graph
from .tool import HEADER


def admit_null(graph: Graph) -> None:
    for node in graph.nullable:
        declared = node.constraints.get("type")
        names = [declared] if type(declared) is str else declared
        if type(names) is list and "null" not in names:
            node.constraints["type"] = [*names, "null"]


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
