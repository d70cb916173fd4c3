"""Matches a pattern at every position of a text at once, so that no path is ever tried twice.

A set of positions is one integer, with a bit for each. That takes any lookaround and any repeat count, and no
backreference. Each step is linear in the text, and their number is capped.
"""

from collections.abc import Callable

from schemaward_inspect.patterns.tree import WORD, Anchor, Chars, Choice, Group, Look, Node, Repeat, Sequence, parts

# About half of the default time budget, for a text of any length.
_MOST_STEPS = 40_000
_STEPS_TO_READ_TEXT = 50
_WORD = Chars(WORD)

IsMember = Callable[[str], bool]


class _OutOfStepsError(Exception):
    pass


class PositionSearch:
    def __init__(self, tree: Node, test_for: Callable[[Chars], IsMember]) -> None:
        self._tree = tree
        self.test_for = test_for
        # By each node's identity: how many characters it matches, or None if that varies.
        self.widths: dict[int, int | None] = {}
        self._measure(tree)

    def search(self, text: str) -> bool | None:
        """None if it ran out of steps, as on a group of varying length that is repeated thousands of times."""
        run = _Run(self, text)
        try:
            return bool(run.after(self._tree, run.everywhere, back=False))
        except _OutOfStepsError:
            return None

    def _measure(self, node: Node) -> int | None:
        inner = [self._measure(each) for each in parts(node)]
        width: int | None
        if isinstance(node, Chars | Anchor | Look):
            width = int(isinstance(node, Chars))
        elif None in inner:
            width = None
        elif isinstance(node, Choice):
            width = inner[0] if len({*inner}) == 1 else None
        elif isinstance(node, Repeat):
            width = node.least * (inner[0] or 0) if node.least == node.most else None
        else:
            width = sum(filter(None, inner))
        self.widths[id(node)] = width
        return width


class _Run:
    def __init__(self, pattern: PositionSearch, text: str) -> None:
        self._pattern = pattern
        self._reversed = text[::-1]
        self._alphabet = {*text}
        self.everywhere = (2 << len(text)) - 1
        self._steps_left = _MOST_STEPS
        self._members: dict[Chars, int] = {}
        self._known_starts: dict[tuple[int, int], int] = {}

    def after(self, node: Node, at: int, *, back: bool) -> int:
        """Where its matches end if they begin `at`. With `back`, where they begin if they end there."""
        if not at:
            return 0
        self._spend(1)
        if isinstance(node, Sequence):
            for item in reversed(node.items) if back else node.items:
                at = self.after(item, at, back=back)
            return at
        if isinstance(node, Choice):
            ends = 0
            for item in node.items:
                ends |= self.after(item, at, back=back)
            return ends
        if isinstance(node, Group):
            return self.after(node.body, at, back=back)
        if isinstance(node, Repeat):
            repeat = self._by_doubling if self._pattern.widths[id(node.body)] else self._round_by_round
            return repeat(node, at, back=back)
        return self._across(node, 1, at, back=back)

    def _by_doubling(self, node: Repeat, at: int, *, back: bool) -> int:
        at = self._across(node.body, node.least, at, back=back) if node.least else at
        optional, covered = len(self._reversed) if node.most is None else node.most - node.least, 0
        while covered < optional:
            times = min(covered + 1, optional - covered)
            if not (further := self._across(node.body, times, at, back=back)):
                break
            self._spend(1)
            at, covered = at | further, covered + times
        return at

    def _round_by_round(self, node: Repeat, at: int, *, back: bool) -> int:
        for _ in range(node.least):
            before, at = at, self.after(node.body, at, back=back)
            if at == before:
                break
        new, rounds = at, node.least
        while new and rounds != node.most:
            new = self.after(node.body, new, back=back) & ~at
            at, rounds = at | new, rounds + 1
        return at

    def _across(self, node: Node, times: int, at: int, *, back: bool) -> int:
        """`after`, for `times` in a row of a node whose width is fixed."""
        distance = times * (self._pattern.widths[id(node)] or 0)
        if distance > len(self._reversed):
            return 0
        starts = self._starts(node, times)
        return at >> distance & starts if back else (at & starts) << distance

    def _starts(self, node: Node, times: int) -> int:
        if (starts := self._known_starts.get((id(node), times))) is None:
            self._spend(1)
            if half := times // 2:
                starts = self._across(node, half, self._starts(node, times - half), back=True)
            else:
                starts = self._starts_once(node)
            self._known_starts[id(node), times] = starts
        return starts

    def _starts_once(self, node: Node) -> int:
        match node:
            case Chars():
                return self._before(node)
            case Anchor("start"):
                return 1
            case Anchor("end"):
                return 1 << len(self._reversed)
            case Anchor(kind):
                word = self._before(_WORD)
                return word ^ word << 1 ^ (0 if kind == "boundary" else self.everywhere)
            case Look(body, behind, negated):
                return self.after(body, self.everywhere, back=not behind) ^ (self.everywhere if negated else 0)
        return self.after(node, self.everywhere, back=True)

    def _before(self, chars: Chars) -> int:
        if (positions := self._members.get(chars)) is None:
            self._spend(_STEPS_TO_READ_TEXT)
            is_member = self._pattern.test_for(chars)
            bits = self._reversed.translate({ord(char): "01"[is_member(char)] for char in self._alphabet})
            positions = self._members[chars] = int(bits or "0", 2)
        return positions

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise _OutOfStepsError
