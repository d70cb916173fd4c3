"""Finds cycles, and measures depth and cost through references, in time linear in the schema's size."""

from collections import deque
from collections.abc import Callable, Iterable

from .graph import IN_PLACE, UNEVALUATED, Edge, Graph, Node
from .limits import SchemaLimits
from .traversal import children_first, children_first_unless_cyclic, components, everywhere, in_place

# Sums stop growing here, or a long ladder would make its own arithmetic quadratic.
_CEILING = 1 << 256


def measure(graph: Graph, limits: SchemaLimits) -> None:
    """Add a finding for a cycle that never descends, or for a depth or cost over its limit."""
    if not graph.references and len(graph.nodes) <= limits.cost and graph.applied.isdisjoint(UNEVALUATED):
        cost = depth = 0  # nothing is evaluated twice, and no path is deeper than the text
    elif order := children_first_unless_cyclic([graph.root, *graph.references]):
        cost, depth = _totals(order, lambda node, edge: True)[graph.root]
    elif looping := _in_place_cycle(graph):
        graph.refuse("ref_cycle", looping, "$ref")
        return
    else:
        graph.component = components([graph.root], everywhere)
        cost, depth = _through_references(graph.root, graph.component)
    deepest = max(graph.nodes, key=lambda node: node.depth)
    if max(depth, deepest.depth) > limits.schema_depth:
        where = deepest if deepest.depth > limits.schema_depth else graph.root
        graph.refuse("schema_depth", where, measured=max(depth, deepest.depth), limit=limits.schema_depth)
    if cost > limits.cost:
        measured = cost if cost < 10**15 else f"at least {cost:.1e}"
        graph.refuse("cost", graph.root, measured=measured, limit=limits.cost)


def _in_place_cycle(graph: Graph) -> Node | None:
    component = components(graph.references, in_place)
    for node in graph.references:
        if any(edge.keyword == "$ref" and component[edge.node] is component[node] for edge in node.edges):
            return node
    return None


def _hops(root: Node) -> dict[Node, int]:
    """The fewest references that lead from the root to each node."""
    hops: dict[Node, int] = {}
    queue = deque([(root, 0)])
    while queue:
        node, count = queue.popleft()
        if node not in hops:
            hops[node] = count
            for edge in node.edges:
                if edge.keyword == "$ref":
                    queue.append((edge.node, count + 1))
                else:
                    queue.appendleft((edge.node, count))
    return hops


def _through_references(root: Node, component: dict[Node, Node]) -> tuple[int, int]:
    """The cost and depth of a schema with a cycle.

    An edge is recursive if it stays on a cycle and gets no further from the root. So the answer does not depend on
    key order, and twenty node types that all refer to each other count as one level of recursion, not twenty.
    """
    hops = _hops(root)

    def onward(node: Node, edge: Edge) -> bool:
        return component[edge.node] is not component[node] or hops[edge.node] >= hops[node] + (edge.keyword == "$ref")

    order = children_first([root], lambda node: (edge.node for edge in node.edges if onward(node, edge)), set())
    whole = _totals(order, onward)[root]
    # Work on a single value has no cycles, so it is counted exactly: a ladder cannot hide behind a back edge.
    on_one_value = _totals(children_first(hops, in_place, set()), lambda node, edge: edge.keyword in IN_PLACE)
    costs, depths = zip(whole, *on_one_value.values(), strict=True)
    return max(costs), max(depths)


def _totals(nodes: Iterable[Node], follow: Callable[[Node, Edge], bool]) -> dict[Node, tuple[int, int]]:
    """Each node's cost and depth, with an edge that is not followed counting once. Children must come first."""
    totals: dict[Node, tuple[int, int]] = {}
    for node in nodes:
        if not node.edges:
            totals[node] = (1, 1)
            continue
        costs: dict[str, list[int]] = {}
        depth = 1
        for edge in node.edges:
            cost, below = totals[edge.node] if follow(node, edge) else (1, 1)
            costs.setdefault(edge.keyword, []).append(cost)
            # A lone $ref stands for its target, and is no level of its own unless it leads to another.
            depth = max(depth, below + (not _is_alias(node) or _is_alias(edge.node)))
        totals[node] = (min(_cost(costs), _CEILING), depth)
    return totals


def _is_alias(node: Node) -> bool:
    return len(node.edges) == 1 and node.edges[0].keyword == "$ref" and not node.constraints


def _cost(costs: dict[str, list[int]]) -> int:
    """Sum what applies to one value, and take the most of what excludes each other."""

    def total(*keywords: str) -> int:
        return sum(cost for keyword in keywords if keyword in costs for cost in costs[keyword])

    def most(*keywords: str) -> int:
        return max((max(costs[keyword]) for keyword in keywords if keyword in costs), default=0)

    here = total("$ref", "allOf", "anyOf", "oneOf", "not", "if", "dependentSchemas") + most("then", "else")
    in_member = max(
        most("properties") + total("patternProperties"),
        most("additionalProperties", "unevaluatedProperties", "propertyNames"),
    )
    in_item = most("prefixItems", "items", "unevaluatedItems") + total("contains")
    evaluates_again = not costs.keys().isdisjoint(UNEVALUATED)
    return 1 + here * (1 + evaluates_again) + max(in_member, in_item)
