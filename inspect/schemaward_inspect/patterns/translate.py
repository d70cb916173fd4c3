"""Writes a tree out for an engine, in syntax so plain that the engine cannot read it in another way.

Both engines read UTF-8, which has no surrogates. For text that has lone ones, each is swapped for a private-use
stand-in, and the pattern is written to suit.
"""

from collections.abc import Mapping

from .ranges import EVERYTHING, SURROGATES, Ranges, complement, union, without
from .tree import Anchor, Backreference, Chars, Choice, Group, Look, Node, Repeat, Sequence, may_be_empty

_FIRST_STAND_IN = 0x100000
_SHIFT = _FIRST_STAND_IN - SURROGATES[0][0]
_STAND_INS: Ranges = ((_FIRST_STAND_IN, SURROGATES[0][1] + _SHIFT),)
_AROUND_SURROGATES: Ranges = ((0xD7FF, 0xD7FF), (0xE000, 0xE000))
# The characters that the stand-ins displace become their next neighbour.
TO_STAND_INS = {code: code + _SHIFT for code in range(0xD800, 0xE000)} | dict.fromkeys(
    range(_FIRST_STAND_IN, _STAND_INS[0][1] + 1), _STAND_INS[0][1] + 1
)


class Linear:
    """For Rust's `regex`, which takes neither lookarounds nor backreferences."""

    _ESCAPE = "\\x{{{:x}}}"
    _GROUP = "(?:{})"
    _ANCHORS: Mapping[str, str] = {"start": "\\A", "end": "\\z", "boundary": "(?-u:\\b)", "no boundary": "(?-u:\\B)"}

    def __init__(self, *, stand_ins: bool = False, names: Mapping[str, list[int]] | None = None) -> None:
        self._stand_ins = stand_ins
        self._names = names or {}

    def write(self, node: Node) -> str:
        match node:
            case Chars():
                return f"(?i:{self._chars(node)})" if node.ignores_case else self._chars(node)
            case Sequence(items):
                return "".join(map(self.write, items))
            case Choice(items):
                return f"(?:{'|'.join(map(self.write, items))})"
            case Group(body):
                return self._GROUP.format(self.write(body))
            case Repeat():
                return self._repeat(node)
            case Anchor(kind):
                return self._ANCHORS[kind]
            case Look(body, behind, negated):
                return f"(?{'<' * behind}{'!' if negated else '='}{self.write(body)})"
            case Backreference(group, ignores_case):
                # Of several groups with one name, those that took no part match nothing.
                numbers = [group] if isinstance(group, int) else self._names[group]
                return "(?{}:{})".format("i" * ignores_case, "".join(f"\\{number}" for number in numbers))

    def _repeat(self, node: Repeat) -> str:
        body = self.write(node.body)
        atom = body if isinstance(node.body, Chars | Choice | Group) else f"(?:{body})"
        return f"{atom}{{{node.least},{'' if node.most is None else node.most}}}{'?' * node.lazy}"

    def _chars(self, node: Chars) -> str:
        # Case is ignored before a set is negated, so only then is negating left to the engine.
        ranges, negated = (node.named(), node.negated) if node.ignores_case else (node.members(), False)
        if ranges and ranges[-1][1] >= SURROGATES[0][0]:
            surrogates = without(ranges, complement(SURROGATES))
            ranges = without(ranges, SURROGATES)
            if self._stand_ins:
                shifted = ((low + _SHIFT, high + _SHIFT) for low, high in surrogates)
                ranges = union((*without(ranges, _STAND_INS), *shifted))
            # Rust's negation lets U+E000 through if two ranges meet at the surrogates, so one spans them instead.
            if not without(_AROUND_SURROGATES, ranges):
                ranges = union((*ranges, *SURROGATES))
        if not ranges:
            ranges, negated = EVERYTHING, not negated
        escape = self._ESCAPE.format
        spans = (escape(low) if low == high else f"{escape(low)}-{escape(high)}" for low, high in ranges)
        return f"[{'^' * negated}{''.join(spans)}]"


class Backtracking(Linear):
    """For regress with the `u` flag. It never meets a surrogate escape, which it would misread."""

    _ESCAPE = "\\u{{{:x}}}"
    _GROUP = "({})"
    _ANCHORS: Mapping[str, str] = {"start": "^", "end": "$", "boundary": "\\b", "no boundary": "\\B"}

    def _repeat(self, node: Repeat) -> str:
        if (node.least, node.most) != (0, 1) or isinstance(node.body, Chars) or may_be_empty(node.body):
            return super()._repeat(node)
        # regress takes exponential time on an optional group inside a repeat, as in any DNS name, but not on this.
        return ("(?:|{})" if node.lazy else "(?:{}|)").format(self.write(node.body))
