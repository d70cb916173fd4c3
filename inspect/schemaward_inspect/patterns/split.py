"""Turns a pattern into searches that need no lookaround, as far as that keeps its meaning."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from .ranges import without
from .tree import (
    ANYTHING,
    END,
    NOTHING_AT_ALL,
    START,
    Backreference,
    Chars,
    Choice,
    Group,
    Look,
    Node,
    Repeat,
    Sequence,
    holds,
    parts,
)

# Counted repeats above this make a linear engine's automaton too large.
_LARGEST_KEPT_COUNT = 256


class Searches(Struct, frozen=True):
    """It holds if any of `items` does, or with `needs_all` if each does. `negated` turns that round."""

    items: tuple["Searches | Node", ...]
    needs_all: bool = False
    negated: bool = False


def split(node: Node) -> Searches | Node:
    """What is left with a lookaround or a backreference needs a backtracking engine."""
    if not holds(node, Look) or holds(node, Backreference):
        return node
    if not holds(node := _with_set_differences(node), Look):
        return node
    items = list(_flattened(node))
    if len(items) == 1 and isinstance(items[0], Choice):
        return Searches(tuple(map(split, items[0].items)))
    # With nothing beyond it, to look at text is to match it.
    if isinstance(last := items[-1], Look) and not last.behind and not last.negated:
        return split(Sequence((*items[:-1], last.body)))
    if isinstance(first := items[0], Look) and first.behind and not first.negated:
        return split(Sequence((first.body, *items[1:])))
    trailing = list(takewhile(lambda each: each == END or (isinstance(each, Look) and each.behind), reversed(items)))
    if END in trailing and (looks := [each for each in trailing if isinstance(each, Look)]):
        conditions = (Searches((split(Sequence((each.body, END))),), negated=each.negated) for each in looks)
        return Searches((*conditions, split(Sequence((*items[: -len(trailing)], END)))), needs_all=True)
    leading = list(takewhile(lambda each: each == START or (isinstance(each, Look) and not each.behind), items))
    if START not in leading:
        return node
    rest = items[len(leading) :]
    if looks := [each for each in leading if isinstance(each, Look)]:
        conditions = (Searches((split(Sequence((START, each.body))),), negated=each.negated) for each in looks)
        return Searches((*conditions, split(Sequence((START, *rest)))), needs_all=True)
    if isinstance(rest[0], Choice) and not any(holds(each, Look) for each in rest[1:]):
        return Searches(tuple(split(Sequence((START, option, *rest[1:]))) for option in rest[0].items))
    return node


def loosened(node: Node) -> Node:
    """A pattern that a linear engine takes, and that matches wherever `node` does."""
    if isinstance(node, Look):
        return NOTHING_AT_ALL
    if isinstance(node, Backreference):
        return Repeat(ANYTHING, 0, None)
    if isinstance(node, Repeat):
        is_large = max(node.least, node.most or 0) > _LARGEST_KEPT_COUNT
        return Repeat(loosened(node.body), *((min(node.least, 1), None) if is_large else (node.least, node.most)))
    if isinstance(node, Group):
        return loosened(node.body)
    return type(node)(tuple(map(loosened, node.items))) if isinstance(node, Sequence | Choice) else node


def _with_set_differences(node: Node) -> Node:
    """`(?![ab])[a-z]` is one set of characters."""
    if isinstance(node, Repeat | Group | Look):
        return replace(node, body=_with_set_differences(node.body))
    if not isinstance(node, Sequence | Choice):
        return node
    items: list[Node] = []
    for item in map(_with_set_differences, node.items):
        match items[-1:], item, node:
            case [Look(Chars() as excluded, behind=False, negated=True)], Chars() as chars, Sequence() if (
                not excluded.ignores_case and not chars.ignores_case
            ):
                items[-1] = Chars(without(chars.members(), excluded.members()))
            case _:
                items.append(item)
    return type(node)(tuple(items))


def _flattened(node: Node) -> Iterator[Node]:
    if isinstance(node, Sequence | Group):
        for each in parts(node):
            yield from _flattened(each)
    else:
        yield node
