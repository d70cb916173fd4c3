"""Makes strings that are likely to fit a pattern or a format. Whoever takes one checks it."""

import math
from collections.abc import Iterator
from functools import lru_cache
from random import Random

from schemaward_inspect.patterns.tree import END, START, Backreference, Chars, Choice, Group, Node, Repeat, Sequence

from ..engines.patterns import parsed

LONGEST = 100_000
_FAMILIAR = "a1Az-_. /:@!é\n"
_TRIES = 24
STOCK = ("a", "", "b", "1", "A b", "!", "a.b", "a-1", "ABC", " ", "é", "a/b", "\n", "a" * 40)
FORMATS = {
    "date-time": "2020-01-02T03:04:05Z",
    "date": "2020-01-02",
    "time": "03:04:05Z",
    "duration": "P1D",
    "email": "a@example.org",
    "hostname": "example.org",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.org/a",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "json-pointer": "/a",
    "relative-json-pointer": "0",
}


@lru_cache(maxsize=256)
def widths(source: str) -> tuple[int, float]:
    """The least and the most characters of a string that it matches."""
    least, most = _widths(tree := parsed(source).tree)
    return least, most if _is_anchored(tree, 0, START) and _is_anchored(tree, -1, END) else math.inf


def matching(source: str, lengths: list[int]) -> Iterator[str]:
    """The plainest first, and some of about these lengths."""
    tree, random = parsed(source).tree, Random(0)
    for number in range(_TRIES):
        text = _written(tree, random if number else None, [number % 4 * (number // 4)])
        yield from (text, f"{text}!", f"!{text}")
        for length in lengths if number < _TRIES // 3 else ():
            yield _written(tree, random if number else None, [length - len(_written(tree, None, [0]))])
            yield text.ljust(length, "a")


def _is_anchored(node: Node, end: int, anchor: Node) -> bool:
    if isinstance(node, Choice):
        return all(_is_anchored(each, end, anchor) for each in node.items)
    if isinstance(node, Sequence | Group):
        inner = node.items if isinstance(node, Sequence) else (node.body,)
        return bool(inner) and _is_anchored(inner[end], end, anchor)
    return node == anchor


def _widths(node: Node) -> tuple[int, float]:
    if isinstance(node, Sequence | Choice):
        least, most = zip(*map(_widths, node.items), strict=True) if node.items else ((0,), (0,))
        return (sum(least), sum(most)) if isinstance(node, Sequence) else (min(least), max(most))
    if isinstance(node, Repeat):
        low, high = _widths(node.body)
        return low * node.least, high and node.most != 0 and high * (node.most or math.inf)
    if isinstance(node, Group):
        return _widths(node.body)
    return (1, 1) if isinstance(node, Chars) else (0, math.inf if isinstance(node, Backreference) else 0)


def _written(node: Node, random: Random | None, spare: list[int]) -> str:
    """Repeats use up the `spare` characters."""
    if isinstance(node, Chars):
        members = node.members()
        options = [each for each in _FAMILIAR if any(low <= ord(each) <= high for low, high in members)]
        options += (chr(each) for pair in members[:8] for each in pair if chr(each).isprintable())
        return (random.choice(options) if random else options[0]) if options else chr(members[0][0]) if members else ""
    if isinstance(node, Repeat):
        width = max(_widths(node.body)[0], 1)
        more = min(max(-(-spare[0] // width), 0), (LONGEST if node.most is None else node.most) - node.least)
        more = random.choice([more, more, more // 2]) if random else more
        spare[0] -= more * width
        if (count := min(node.least + more, LONGEST)) > len(_FAMILIAR):
            return (_written(node.body, random, [0]) * count)[: 2 * LONGEST]
        return "".join(_written(node.body, random, spare) for _ in range(count))[: 2 * LONGEST]
    if isinstance(node, Choice):
        return _written(random.choice(node.items) if random else node.items[0], random, spare) if node.items else ""
    items = node.items if isinstance(node, Sequence) else (node.body,) if isinstance(node, Group) else ()
    return "".join(_written(each, random, spare) for each in items)
