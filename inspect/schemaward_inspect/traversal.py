"""Orders and groups the sub-schemas of a graph, without recursion."""

from collections.abc import Callable, Iterable, Iterator

from .graph import IN_PLACE, Node

Successors = Callable[[Node], Iterable[Node]]


def everywhere(node: Node) -> Iterable[Node]:
    return [edge.node for edge in node.edges] if node.edges else ()


def in_place(node: Node) -> Iterable[Node]:
    return [edge.node for edge in node.edges if edge.keyword in IN_PLACE] if node.edges else ()


def children_first(starts: Iterable[Node], successors: Successors, seen: set[Node]) -> Iterator[Node]:
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(starts))]
    while stack:
        for child in stack[-1][1]:
            if child not in seen:
                seen.add(child)
                if not (following := successors(child)):  # most are leaves, and need no place on the stack
                    yield child
                    continue
                stack.append((child, iter(following)))
                break
        else:
            if node := stack.pop()[0]:
                yield node


def children_first_unless_cyclic(starts: Iterable[Node]) -> list[Node] | None:
    done: dict[Node, None] = {}
    for node in children_first(starts, everywhere, set()):
        for edge in node.edges:
            if edge.node not in done:
                return None
        done[node] = None
    return [*done]


def components(nodes: Iterable[Node], successors: Successors) -> dict[Node, Node]:
    """Map each node to one member of its strongly connected component (Kosaraju's algorithm)."""
    order = list(children_first(nodes, successors, set()))
    sources: dict[Node, list[Node]] = {node: [] for node in order}
    for node in order:
        for child in successors(node):
            sources[child].append(node)
    seen: set[Node] = set()
    return {node: first for first in reversed(order) for node in children_first([first], sources.__getitem__, seen)}
