"""Writes a walked schema as a plan: the same constraints in 2020-12, and nothing else.

A plan has no annotations, `$schema` or `$id`, and its references name generated definitions. It has one keyword of
its own, `integerLiteral`, because draft 4 does not count 1.0 as an integer.
"""

from typing import Any

from .canonical import canonical
from .graph import Edge, Graph, Node
from .text import Step, pointer

# Places in a plan, each with the place in the original that it and all below it came from.
Origins = dict[str, str]
_MOST_ORIGINS = 256


def write_plan(graph: Graph) -> tuple[bytes, Origins]:
    """Schemas that differ only in wording, key order or the names of definitions get equal bytes."""
    writer = _Writer(graph)
    return canonical(writer.run()), writer.origins


def original_place(origins: Origins, place: str) -> str:
    head = place
    while head and head not in origins:
        head = head.rpartition("/")[0]
    return origins.get(head, "") + place[len(head) :]


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.names: dict[Node, str] = {}
        self.definitions: dict[str, Any] = {}
        self.origins: Origins = {"": pointer(graph.root.steps)}
        # Where in the plan each node is: below which other, if any, and by which steps.
        self.below: dict[Node, tuple[Node | None, tuple[Step, ...]]] = {}
        self.unwritten: list[tuple[Node, dict[str, Any]]] = []

    def run(self) -> Any:
        plan = self.place(self.graph.root, None, ())
        for node, body in self.unwritten:
            self.write(node, body)
        if self.definitions:
            plan["$defs"] = self.definitions
        return plan

    def place(self, node: Node, parent: Node | None, steps: tuple[Step, ...]) -> Any:
        """What stands where `node` applies: the node itself, or a reference if it applies elsewhere too."""
        if type(node.raw) is bool:
            return node.raw
        if node not in self.names:
            body: dict[str, Any] = {}
            self.unwritten.append((node, body))
            if not node.shared:
                self.below[node] = parent, steps
                if parent and (parent is not node.parent or steps != node.steps):
                    self.note_origin(node)
                return body
            self.names[node] = name = f"d{len(self.names)}"
            self.below[node] = None, ("$defs", name)
            self.note_origin(node)
            self.definitions[name] = body
        return {"$ref": f"#/$defs/{self.names[node]}"}

    def note_origin(self, node: Node) -> None:
        if len(self.origins) < _MOST_ORIGINS:
            parent, steps = self.below[node]
            while parent:
                parent, outer = self.below[parent]
                steps = outer + steps
            self.origins[pointer(steps)] = pointer(node.path())

    def write(self, node: Node, body: dict[str, Any]) -> None:
        body.update(node.constraints)
        for keyword, key, child in sorted(node.edges, key=_edge_order):
            placed = self.place(child, node, (keyword,) if key is None else (keyword, key))
            if keyword == "$ref" and type(placed) is dict:
                body.update(placed)
            elif keyword == "$ref" or type(key) is int:
                _append(body, "allOf" if keyword == "$ref" else keyword, placed)
            elif key is None:
                body[keyword] = placed
            else:
                body.setdefault(keyword, {})[key] = placed
        self.translate(body)

    def translate(self, body: dict[str, Any]) -> None:
        dialect = self.graph.dialect
        if dialect.boolean_bounds:
            for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
                if body.pop(exclusive, False) and bound in body:
                    body[exclusive] = body.pop(bound)
        if dialect.literal_integers:
            types = body["type"] if type(body.get("type")) is list else [body.get("type")]
            if "integer" in types and "number" not in types:
                body["integerLiteral"] = True
        if "contains" not in body:
            body.pop("minContains", None)
            body.pop("maxContains", None)
        elif not dialect.contains_evaluates and "unevaluatedItems" in self.graph.applied:
            # Double negation keeps the verdict, and hides the matched items from unevaluatedItems.
            moved = {key: body.pop(key) for key in ("contains", "minContains", "maxContains") if key in body}
            _append(body, "allOf", {"not": {"not": moved}})


def _append(body: dict[str, Any], keyword: str, schema: Any) -> None:
    body.setdefault(keyword, []).append(schema)


def _edge_order(edge: Edge) -> tuple[str, object]:
    return edge.keyword, edge.key
