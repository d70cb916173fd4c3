"""Finds the keywords that make a stock validator do too much work on some one part of a value.

Such a validator compares an `enum` entry by entry and `uniqueItems` pair by pair, remembers nothing, and goes on
through a branch that has already failed. Work is counted in evaluations of a sub-schema.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ..canonical import compact
from ..graph import IN_PLACE, UNEVALUATED, Edge, Graph, Node
from ..traversal import children_first, everywhere, in_place
from .failing import may_fail
from .keywords import Removal
from .rereading import has_sortable_items, reread_too_often

# What one value may cost, and what each of the many in an array or a map may. A server writes a result, and can make
# it long. A model writes the arguments.
_MOST_ONCE, _MOST_EACH_IN_OUTPUT, _MOST_EACH_IN_INPUT = 256, 24, 96
# Ajv writes code for each sub-schema, and again for each reference to one that has no reference of its own.
MOST_COMPILED = 3000
_REPEATING = frozenset({"items", "contains", "additionalProperties", "patternProperties", "propertyNames"})
_ADDING = frozenset({*IN_PLACE, "patternProperties", "contains"})
_ON_ITEMS = frozenset({"items", "prefixItems", "contains", "unevaluatedItems"})
_MOST_COMPARED_IN_PAIRS = 100
_QUOTED_IN_FAILURES = ("enum", "const", "not", "oneOf")
_WEIGHED = frozenset({*_QUOTED_IN_FAILURES, "required", "properties", "dependentRequired", "dependencies"})


def costly(graph: Graph, *, is_output: bool) -> list[Removal]:
    """The keywords are those of a plan."""
    component = graph.component
    recursive = {(node, edge) for node in component for edge in node.edges if component[edge.node] is component[node]}
    repeated = _below(graph, _REPEATING, (edge.node for _, edge in recursive))
    failing = may_fail(graph) if is_output or any("uniqueItems" in node.constraints for node in graph.nodes) else set()
    found = [
        *_quadratic(graph, failing, is_recursive=bool(recursive)),
        *_branching_recursion(component, recursive),
        *_too_wide(graph, recursive, repeated, _MOST_EACH_IN_OUTPUT if is_output else _MOST_EACH_IN_INPUT),
        *_inlined_too_often(graph),
    ]
    return [*found, *reread_too_often(graph, failing, found)] if is_output else found


def _below(graph: Graph, keywords: frozenset[str], also: Iterable[Node]) -> set[Node]:
    holders = () if graph.applied.isdisjoint(keywords) else graph.nodes
    starts = [edge.node for node in holders for edge in node.edges if edge.keyword in keywords]
    return set(children_first([*starts, *also], everywhere, set()))


def _quadratic(graph: Graph, failing: set[Node], *, is_recursive: bool) -> Iterator[Removal]:
    has_unevaluated = not graph.applied.isdisjoint(UNEVALUATED)
    for node in graph.nodes:
        if node.constraints.get("uniqueItems"):
            are_few = node.constraints.get("maxItems", float("inf")) <= _MOST_COMPARED_IN_PAIRS
            if node in failing or not (are_few or has_sortable_items(node)):
                yield node, "uniqueItems"
        for edge in node.edges if has_unevaluated else ():
            # jsonschema keeps what was evaluated in a list, and evaluates it all again to find out.
            if edge.keyword in UNEVALUATED:
                reach = (each for near in children_first([node], in_place, set()) for each in near.edges)
                if is_recursive or any(
                    each.keyword in _REPEATING or (each.keyword in UNEVALUATED and each.node.raw is not False)
                    for each in reach
                ):
                    yield node, edge.keyword


def _branching_recursion(component: dict[Node, Node], recursive: set[tuple[Node, Edge]]) -> Iterator[Removal]:
    """Two ways round a cycle into the same part of a value double the work at each level of it.

    If one of them leads to another cycle instead, each such link multiplies the work by the value's depth.
    """
    sources: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in component:
        for edge in node.edges:
            sources[edge.node].append(node)
    on_cycles = {node for node, _ in recursive}
    endless = set(children_first(on_cycles, sources.__getitem__, set()))
    # For each node: how often it recurses into the member or item with some key, and under None into any other.
    descents: dict[Node, Counter[tuple[bool, object]]] = {}
    branching = set()
    for node in children_first(on_cycles, in_place, set()):
        ways = descents[node] = Counter()
        edges = [edge for edge in node.edges if edge.node in endless]
        # The keyword for the rest leaves out the keys that its sibling names.
        has_rest = {edge.keyword == "items" for edge in edges if edge.keyword in ("items", "additionalProperties")}
        for keyword, key, child in edges:
            if keyword in IN_PLACE:
                ways.update(descents[child])
            elif keyword in ("properties", "prefixItems"):
                ways[keyword in _ON_ITEMS, key] += (keyword in _ON_ITEMS) not in has_rest
            elif keyword != "propertyNames":
                ways[keyword in _ON_ITEMS, None] += 1
        if any(count + (key is not None) * ways[on_items, None] > 1 for (on_items, key), count in ways.items()):
            branching.add(component[node])
    yield from ((node, "$ref") for node, edge in recursive if edge.keyword == "$ref" and component[node] in branching)


def _too_wide(
    graph: Graph, recursive: set[tuple[Node, Edge]], repeated: set[Node], most_each: int
) -> Iterator[Removal]:
    on_cycles = {
        node: [edge for edge in node.edges if edge.keyword in IN_PLACE or (node, edge) not in recursive]
        for node in {node for node, _ in recursive}
    }

    def followed(node: Node) -> list[Edge]:
        return on_cycles.get(node, node.edges)

    order = children_first(
        [graph.root, *(edge.node for _, edge in recursive)], lambda node: [e.node for e in followed(node)], set()
    )
    has_unevaluated = not graph.applied.isdisjoint(UNEVALUATED)
    # Where no two sub-schemas can meet the same value, each is weighed by itself.
    adds_up = not graph.applied.isdisjoint(_ADDING)
    # The share of its limit that a node spends on its own value, and the most that it spends on any one below.
    spent: dict[Node, tuple[float, float]] = {}
    for node in order if graph.references else reversed(graph.nodes):
        unit = 1 / (most_each if node in repeated else _MOST_ONCE)
        edges = followed(node) if adds_up else ()
        if not edges and (type(node.raw) is not dict or _WEIGHED.isdisjoint(node.raw)):
            spent[node] = unit, 0
            continue
        here: dict[str, float] = defaultdict(float)
        below: dict[str, float] = defaultdict(float)
        _weigh_own_keywords(node, here, unit)
        times = 1 + (has_unevaluated and any(edge.keyword in UNEVALUATED for edge in node.edges))
        for keyword, _, child in edges:
            if keyword in IN_PLACE:
                here[keyword] += times * spent[child][0]
                below[keyword] += times * spent[child][1]
            elif keyword in ("patternProperties", "contains"):
                below[keyword] += max(spent[child])
            else:  # a member or an item meets only one of these
                below[""] = max(below[""], *spent[child])
        for shares in (here, below):
            while sum(shares.values()) > 1:
                keyword = max(filter(None, shares), key=shares.__getitem__)
                here[keyword] = below[keyword] = 0
                yield node, keyword
        spent[node] = min(unit + sum(here.values()), 1), sum(below.values())


def _weigh_own_keywords(node: Node, shares: dict[str, float], unit: float) -> None:
    """A failure's message quotes the operand, so for some keywords its bytes count too."""
    for keyword, held in node.raw.items() if type(node.raw) is dict else ():
        if keyword in _QUOTED_IN_FAILURES:
            entries = len(held) if keyword == "enum" and type(held) is list else 0
            weight = entries / 8 + (len(compact(held)) / 1024 if type(held) is not str or len(held) > 99 else 0)
        elif keyword in ("required", "properties") and type(held) in (list, dict):
            weight = len(held) / 4 + sum(map(len, held)) / 1024 if keyword == "required" else len(held) / 32
        elif keyword in ("dependentRequired", "dependencies") and "dependentRequired" in node.constraints:
            keyword, weight = "dependentRequired", len(compact(node.constraints["dependentRequired"])) / 64
        else:
            continue
        shares[keyword] += weight * unit


def _inlined_too_often(graph: Graph) -> Iterator[Removal]:
    if not graph.references:
        return
    sizes, with_references = Counter(graph.nodes), {each for node in graph.references for each in node.lineage()}
    for node in reversed(graph.nodes):
        if node.parent:
            sizes[node.parent] += sizes[node]
    uses = [(node, edge.node) for node in graph.references for edge in node.edges if edge.keyword == "$ref"]
    inlined = [(node, sizes[target]) for node, target in uses if target not in with_references and sizes[target] > 1]
    if sum(size for _, size in inlined) > 2 * MOST_COMPILED:
        yield from ((node, "$ref") for node, _ in inlined)
