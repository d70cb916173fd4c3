"""A parsed pattern. Flags are already worked into its nodes."""

from collections.abc import Iterator, Mapping
from typing import Literal, Union

from msgspec import Struct

from .ranges import EVERYTHING, Ranges, complement, of, union

Node = Union["Chars", "Sequence", "Choice", "Repeat", "Group", "Look", "Anchor", "Backreference"]

LINE_ENDS = of("\n\r\u2028\u2029")
WORD = union(((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)))
_SPACE = union((*of(" \xa0\u1680\u202f\u205f\u3000\ufeff"), (0x09, 0x0D), (0x2000, 0x200A), *LINE_ENDS))


def shorthands(digits: Ranges, word: Ranges, space: Ranges, line_ends: Ranges) -> dict[str, Ranges]:
    plain = {"d": digits, "w": word, "s": space}
    return plain | {key.upper(): complement(each) for key, each in plain.items()} | {".": complement(line_ends)}


ECMA_262 = shorthands(((0x30, 0x39),), WORD, _SPACE, LINE_ENDS)


class Chars(Struct, frozen=True):
    """One character from a set. `shorthands` has the letters of those like `\\d`, which languages read differently."""

    ranges: Ranges = ()
    shorthands: str = ""
    negated: bool = False
    ignores_case: bool = False

    def named(self, reading: Mapping[str, Ranges] = ECMA_262) -> Ranges:
        """What it names, before any negation."""
        if not self.shorthands:
            return self.ranges
        return union((*self.ranges, *(each for key in self.shorthands for each in reading[key])))

    def members(self, reading: Mapping[str, Ranges] = ECMA_262) -> Ranges:
        """Only for one that minds case."""
        return complement(self.named(reading)) if self.negated else self.named(reading)


class Sequence(Struct, frozen=True):
    items: tuple[Node, ...]


class Choice(Struct, frozen=True):
    items: tuple[Node, ...]


class Repeat(Struct, frozen=True):
    body: Node
    least: int
    most: int | None
    lazy: bool = False


class Group(Struct, frozen=True):
    """A capturing group."""

    body: Node


class Look(Struct, frozen=True):
    body: Node
    behind: bool
    negated: bool


class Anchor(Struct, frozen=True):
    kind: Literal["start", "end", "boundary", "no boundary"]


class Backreference(Struct, frozen=True):
    """To a group's number or name."""

    group: int | str
    ignores_case: bool


class Parsed(Struct, frozen=True):
    tree: Node
    # The numbers of the groups with each name.
    names: Mapping[str, list[int]]
    # The first piece of another language's syntax, if there is one.
    foreign: str | None
    # Whether JavaScript with the `u` flag and Python both compile it as it is.
    portable: bool


START, END = Anchor("start"), Anchor("end")
ANYTHING = Chars(EVERYTHING)
NOTHING_AT_ALL = Sequence(())


def parts(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Sequence | Choice):
        return node.items
    return (node.body,) if isinstance(node, Repeat | Group | Look) else ()


def descendants(node: Node) -> Iterator[Node]:
    """It and all below it."""
    nodes = [node]
    for each in nodes:
        yield each
        nodes += parts(each)


def holds(node: Node, kind: type) -> bool:
    return any(type(each) is kind for each in descendants(node))


def may_be_empty(node: Node) -> bool:
    if isinstance(node, Repeat):
        return not node.least or may_be_empty(node.body)
    if isinstance(node, Sequence | Choice | Group):
        return (any if isinstance(node, Choice) else all)(map(may_be_empty, parts(node)))
    return not isinstance(node, Chars)


def unrolled_size(node: Node) -> int:
    """How many character sets it has once counted repeats are written out."""
    size = sum(map(unrolled_size, parts(node))) or 1
    return size * max(node.least, node.most or 1) if isinstance(node, Repeat) else size
