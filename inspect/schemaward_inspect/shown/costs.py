"""Finds the keywords that make a stock validator do too much work on some one part of a value.

Such a validator compares an `enum` entry by entry and `uniqueItems` pair by pair, remembers nothing, and goes on
through a branch that has already failed. Work is counted in evaluations of a sub-schema.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ..canonical import compact
from ..graph import IN_PLACE, UNEVALUATED, Edge, Graph, Node
from ..traversal import children_first, components, everywhere, in_place
from .hazards import Removal

# What one value may cost, and what each of the many in an array or a map may. A server writes a result, and can make
# it long. A model writes the arguments.
_MOST_ONCE, _MOST_EACH_IN_OUTPUT, _MOST_EACH_IN_INPUT = 256, 24, 96
# Ajv writes code for each sub-schema, and again for each reference to one that has no reference of its own.
MOST_COMPILED = 3000
_REPEATING = frozenset({"items", "contains", "additionalProperties", "patternProperties", "propertyNames"})
# Under these, a value may fail and the whole still pass. Our verdict stops at its first fault, and a host's does not.
_MAY_FAIL = frozenset({"anyOf", "oneOf", "not", "if", "contains"})
# Under these too, where a host reads a pattern or finds a member differently and so applies what we did not.
_MAY_FAIL |= {"then", "else", "patternProperties", "dependentSchemas"}
_ON_ITEMS = frozenset({"items", "prefixItems", "contains", "unevaluatedItems"})
_MOST_COMPARED_IN_PAIRS = 100
_QUOTED_IN_FAILURES = ("enum", "const", "not", "oneOf")
_WEIGHED = frozenset({*_QUOTED_IN_FAILURES, "required", "properties", "dependentRequired", "dependencies"})


def costly(graph: Graph, *, is_output: bool) -> Iterator[Removal]:
    """The keywords are those of a plan."""
    component = components([graph.root], everywhere) if graph.has_cycle else {}
    recursive = {(node, edge) for node in component for edge in node.edges if component[edge.node] is component[node]}
    repeated = _below(graph, _REPEATING, (edge.node for _, edge in recursive))
    yield from _quadratic(graph, is_recursive=bool(recursive))
    yield from _branching_recursion(component, recursive)
    yield from _too_wide(graph, recursive, repeated, _MOST_EACH_IN_OUTPUT if is_output else _MOST_EACH_IN_INPUT)
    yield from _inlined_too_often(graph)


def _below(graph: Graph, keywords: frozenset[str], also: Iterable[Node] = ()) -> set[Node]:
    holders = () if graph.applied.isdisjoint(keywords) else graph.nodes
    starts = [edge.node for node in holders for edge in node.edges if edge.keyword in keywords]
    return set(children_first([*starts, *also], everywhere, set()))


def _quadratic(graph: Graph, *, is_recursive: bool) -> Iterator[Removal]:
    may_fail: set[Node] | None = None
    has_unevaluated = not graph.applied.isdisjoint(UNEVALUATED)
    for node in graph.nodes:
        if node.constraints.get("uniqueItems"):
            may_fail = _below(graph, _MAY_FAIL, _for_the_rest(graph)) if may_fail is None else may_fail
            if node in may_fail or not _has_few_or_sortable_items(node):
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


def _for_the_rest(graph: Graph) -> Iterator[Node]:
    """The sub-schemas for what a sibling leaves over, where a host may ignore or misread that sibling."""
    for node in graph.nodes:
        for keyword, _, child in node.edges:
            if (keyword == "items" and "prefixItems" in node.raw) or (
                keyword == "additionalProperties" and "patternProperties" in node.raw
            ):
                yield child


def _has_few_or_sortable_items(node: Node) -> bool:
    kinds = [edge.node.constraints.get("type") for edge in node.edges if edge.keyword in ("items", "prefixItems")]
    is_sortable = kinds in (["string"], ["integer"], ["number"]) and type(node.raw.get("items")) is dict
    return is_sortable or node.constraints.get("maxItems", float("inf")) <= _MOST_COMPARED_IN_PAIRS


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
    def followed(node: Node) -> list[Edge]:
        if not recursive:
            return node.edges
        return [edge for edge in node.edges if edge.keyword in IN_PLACE or (node, edge) not in recursive]

    order = children_first(
        [graph.root, *(edge.node for _, edge in recursive)], lambda node: (e.node for e in followed(node)), set()
    )
    has_unevaluated = not graph.applied.isdisjoint(UNEVALUATED)
    # The share of its limit that a node spends on its own value, and the most that it spends on any one below.
    spent: dict[Node, tuple[float, float]] = {}
    for node in order if graph.references else reversed(graph.nodes):
        unit = 1 / (most_each if node in repeated else _MOST_ONCE)
        if not node.edges and (type(node.raw) is not dict or _WEIGHED.isdisjoint(node.raw)):
            spent[node] = unit, 0
            continue
        here: dict[str, float] = defaultdict(float)
        below: dict[str, float] = defaultdict(float)
        _weigh_own_keywords(node, here, unit)
        times = 1 + (has_unevaluated and any(edge.keyword in UNEVALUATED for edge in node.edges))
        for keyword, _, child in followed(node):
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
            weight = len(held) / (4 if keyword == "required" else 32)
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
