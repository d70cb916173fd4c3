"""Says whether a backtracking engine might take more than linear time on a pattern. In doubt, it says yes.

Such an engine tries every path through the pattern, from every start. So this follows all paths at once, on every kind
of character, and counts them. If the count stays small whatever comes, each character costs a bounded amount of work.
"""

import re
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from .ranges import EVERYTHING, Ranges, of
from .tree import (
    ECMA_262,
    START,
    Anchor,
    Backreference,
    Chars,
    Choice,
    Group,
    Look,
    Node,
    Repeat,
    Sequence,
    holds,
    may_be_empty,
    shorthands,
    unrolled_size,
)

_MOST_PATHS = 64
_MOST_STEPS = 60_000
# What even the simplest pattern takes to read and set up.
_LEAST_STEPS = 30
# A counted repeat that would be larger than this is taken for an endless one, which has all its paths and more.
_LARGEST_UNROLLED = 70
# How many paths lead to each place in the pattern.
Paths = Counter[int]


class Speed(NamedTuple):
    """`steps` is the work that finding out took."""

    may_be_slow: bool
    steps: int


class _MayBeSlowError(Exception):
    pass


class _Piece(NamedTuple):
    first: Paths
    last: Paths
    # In how many ways it matches nothing, and whether one of them is sure to.
    empty: int
    surely_empty: bool
    # The places after which it is sure to have matched.
    sure_last: frozenset[int]


_EMPTY = _Piece(Counter(), Counter(), 1, True, frozenset())
_CONDITION = _EMPTY._replace(surely_empty=False)


def judge(tree: Node) -> Speed:
    automaton = _Automaton()
    try:
        whole = automaton.piece(tree)
        automaton.explore(whole, ECMA_262)
        if any(isinstance(each, Chars) and each.shorthands for each in automaton.places):
            automaton.explore(whole, python_reading())
    except _MayBeSlowError:
        return Speed(True, automaton.steps)
    return Speed(False, automaton.steps)


@cache
def python_reading() -> dict[str, Ranges]:
    r"""In Python, `\d` and its like take in every script. The higher planes hold none of their members but letters."""
    text = array("I", range(0x20000)).tobytes().decode(f"utf-32-{sys.byteorder[0]}e", "surrogatepass")
    digits, word, space = (tuple((m.start(), m.end() - 1) for m in re.finditer(rf"\{key}+", text)) for key in "dws")
    return shorthands(digits, (*word, (0x20000, 0x3FFFD)), space, of("\n"))


def _scaled(paths: Paths, times: int) -> Paths:
    return paths if times == 1 else Counter({place: count * times for place, count in paths.items() if times})


class _Automaton:
    """Glushkov's construction, keeping the number of ways in which one place follows another."""

    def __init__(self) -> None:
        self.places: list[Chars | Anchor] = []
        self.follow: list[Paths] = []
        self.steps = _LEAST_STEPS

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise _MayBeSlowError

    def piece(self, node: Node) -> _Piece:
        self.spend(5)
        match node:
            case Anchor() if node != START:
                return _CONDITION
            case Chars() | Anchor():
                self.places.append(node)
                self.follow.append(Counter())
                here = Counter([len(self.places) - 1])
                return _Piece(here, here, 0, False, frozenset(here if isinstance(node, Chars) else ()))
            case Group(body):
                return self.piece(body)
            case Sequence(items):
                whole = _EMPTY
                for item in items:
                    whole = self.joined(whole, self.piece(item))
                return whole
            case Choice(items):
                return self.either([self.piece(item) for item in items])
            case Repeat():
                return self.repeat(node)
            case Look(body, behind=False):  # its paths are tried from here, and lead nowhere
                return _CONDITION._replace(first=self.piece(body).first)
            case Look(body) if not any(holds(body, kind) for kind in (Repeat, Choice, Look, Backreference)):
                return _CONDITION
        raise _MayBeSlowError

    def repeat(self, node: Repeat) -> _Piece:
        least, most, whole = node.least, node.most, _EMPTY
        if max(least, most or 0) > 1 and unrolled_size(node) > _LARGEST_UNROLLED:
            if least > 1 and may_be_empty(node.body):
                raise _MayBeSlowError  # each of the compulsory rounds may match nothing
            whole = self.repeat(Repeat(node.body, min(least, 1), None))
            return self.joined(whole, _CONDITION) if least > 1 else whole
        for _ in range(least - (most is None)):
            whole = self.joined(whole, self.piece(node.body))
        if most is None:
            body = self.piece(node.body)
            self.link(body.last, body.first)
            return self.joined(whole, body if least else self.either([body, _EMPTY]))
        optional = _EMPTY
        for _ in range(most - least):
            optional = self.either([self.joined(self.piece(node.body), optional), _EMPTY])
        return self.joined(whole, optional)

    def joined(self, before: _Piece, after: _Piece) -> _Piece:
        self.link(before.last, after.first)
        return self.checked(
            _Piece(
                before.first + _scaled(after.first, before.empty) if before.empty else before.first,
                after.last + _scaled(before.last, after.empty) if after.empty else after.last,
                before.empty * after.empty,
                before.surely_empty and after.surely_empty,
                after.sure_last | before.sure_last if after.surely_empty else after.sure_last,
            )
        )

    def either(self, options: list[_Piece]) -> _Piece:
        first: Paths = Counter()
        last: Paths = Counter()
        for each in options:
            first.update(each.first)
            last.update(each.last)
        empty, is_sure = sum(each.empty for each in options), any(each.surely_empty for each in options)
        return self.checked(
            _Piece(first, last, empty, is_sure, frozenset().union(*(each.sure_last for each in options)))
        )

    def checked(self, piece: _Piece) -> _Piece:
        self.spend((len(piece.first) + len(piece.last)) // 2)
        if max(piece.empty, *piece.first.values(), *piece.last.values(), 0) > _MOST_PATHS:
            raise _MayBeSlowError
        return piece

    def link(self, sources: Paths, targets: Paths) -> None:
        self.spend(len(sources) * len(targets))
        for place, count in sources.items():
            self.follow[place].update(_scaled(targets, count))

    def explore(self, whole: _Piece, reading: Mapping[str, Ranges]) -> None:
        kinds = self.kinds_of_character(reading)
        waiting = [self.at_start(whole.first)]
        seen: set[tuple[tuple[int, int], ...]] = set()
        while waiting:
            by_kind: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
            for place, count in sorted(waiting.pop().items()):
                if count > _MOST_PATHS and not kinds[place]:  # each is tried, though none gets past it
                    raise _MayBeSlowError
                self.spend(len(kinds[place]) or 1)
                for kind in kinds[place]:
                    # The first path to get to a sure match ends the search, so no second one follows it there.
                    by_kind[kind].append((place, 1 if place in whole.sure_last else count))
            for matched in {(), *map(tuple, by_kind.values())} - seen:
                seen.add(matched)
                if sum(count for _, count in matched) > _MOST_PATHS:
                    raise _MayBeSlowError
                following = Counter(whole.first)
                for place, count in matched:
                    following.update(_scaled(self.follow[place], count))
                waiting.append(following)

    def at_start(self, first: Paths) -> Paths:
        """Only before the first character does `^` let a path through."""
        paths: Paths = Counter(first)
        passed: Paths = Counter()
        while anchors := [place for place in paths if self.places[place] == START]:
            for place in anchors:
                self.spend(len(self.follow[place]) + 5)
                passed[place] += (count := paths.pop(place))
                if passed[place] > _MOST_PATHS:
                    raise _MayBeSlowError
                paths.update(_scaled(self.follow[place], count))
        return paths

    def kinds_of_character(self, reading: Mapping[str, Ranges]) -> list[list[int]]:
        """Characters that the pattern cannot tell apart are one kind. Returns the kinds that each place takes."""
        sets = list({each: None for each in self.places if isinstance(each, Chars)})
        toggles: defaultdict[int, int] = defaultdict(int)
        for number, each in enumerate(sets):
            ranges = EVERYTHING if each.ignores_case else each.members(reading)
            self.spend(len(ranges))
            for low, high in ranges:
                toggles[low] ^= 1 << number
                toggles[high + 1] ^= 1 << number
        members, kinds = 0, set()
        for edge in sorted(toggles):
            kinds.add(members := members ^ toggles[edge])
        self.spend(len(sets) * len(kinds) // 8)
        taken: dict[Node, list[int]] = {each: [kind for kind in kinds if kind >> n & 1] for n, each in enumerate(sets)}
        return [taken.get(each, []) for each in self.places]
