"""A schema as the walker found it: its sub-schemas, and which of them apply where."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .dialects import Dialect
from .findings import MOST_FINDINGS, Finding, finding
from .text import Step

# The keywords whose sub-schemas see the same value as the schema that holds them.
IN_PLACE = frozenset({"$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"})
UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")


class Node:
    """One sub-schema. Its path is worked out only for a finding, so long keys cost nothing per node."""

    __slots__ = ("constraints", "depth", "edges", "parent", "raw", "shared", "steps")

    def __init__(self, raw: Any, parent: "Node | None", steps: tuple[Step, ...]) -> None:
        self.raw = raw
        self.parent = parent
        self.steps = steps
        self.depth: int = parent.depth + 1 if parent else 1
        self.constraints: dict[str, Any] = {}
        self.edges: list[Edge] = []
        self.shared = False

    def lineage(self) -> Iterator["Node"]:
        """This node, then each that holds it."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    @property
    def is_data(self) -> bool:
        """A reference may point into a constant, which must stay as it is."""
        return any(each.parent and each.steps[0] in ("const", "enum") for each in self.lineage())

    def path(self) -> list[Step]:
        return [step for node in reversed(list(self.lineage())) for step in node.steps]


class Edge(NamedTuple):
    """`node` is applied by a 2020-12 `keyword`, under `key` if that holds a list or a map."""

    keyword: str
    key: Step | None
    node: Node


class Graph:
    def __init__(self, schema: Any, dialect: Dialect, at: tuple[Step, ...]) -> None:
        self.dialect = dialect
        self.root = Node(schema, None, at)
        self.nodes = [self.root]
        self.references: list[Node] = []
        # The keywords of all the edges.
        self.applied: set[str] = set()
        # If some of them form a cycle, one member of each node's strongly connected component.
        self.component: dict[Node, Node] = {}
        self.patterns: list[tuple[Node, tuple[Step, ...], str]] = []
        self.ids: list[Node] = []
        # Those with OpenAPI's `nullable: true`.
        self.nullable: list[Node] = []
        # Sub-schemas that checking the root against its metaschema does not reach.
        self.strays: list[Node] = []
        self.findings: list[Finding] = []
        self.warnings: list[Finding] = []

    def apply(self, node: Node, keyword: str, key: Step | None, child: Node) -> None:
        node.edges.append(Edge(keyword, key, child))
        self.applied.add(keyword)

    def refuse(self, reason: str, node: Node, /, *steps: Step, **facts: object) -> None:
        if len(self.findings) < MOST_FINDINGS:
            self.findings.append(finding(reason, [*node.path(), *steps], **facts))

    def warn(self, reason: str, node: Node, /, *steps: Step, **facts: object) -> None:
        if len(self.warnings) < MOST_FINDINGS:
            self.warnings.append(finding(reason, [*node.path(), *steps], **facts))
