"""Names the rule of a schema that is likeliest to be the cause if a value overruns its budget."""

import re
from collections.abc import Container, Iterator

from schemaward_inspect.graph import Graph, Node
from schemaward_inspect.patterns.split import Searches, split
from schemaward_inspect.patterns.tree import Backreference, Look, holds
from schemaward_inspect.patterns.tree import Node as PatternNode
from schemaward_inspect.schema import Plan
from schemaward_inspect.text import Step, pointer, quoted

from ..engines.patterns import parsed
from ..protocol.frames import Clues

# The costliest first. Patterns that backtrack come before all of these, and the other patterns after.
_KEYWORDS = ("unevaluatedProperties", "unevaluatedItems", "oneOf", "anyOf", "allOf", "uniqueItems", "contains", "enum")
_may_backtrack = re.compile(r"\(\?<?[=!]|\(\?P=|\\[1-9k]").search
_RANKS = {keyword: rank for rank, keyword in enumerate(_KEYWORDS, 2)}


def clues(plan: Plan, slow_patterns: Container[str]) -> Clues:
    suspect = min(_suspects(plan.graph, slow_patterns), key=lambda each: each[0], default=None)
    if suspect is None:
        return Clues(plan.origins)
    _, node, steps, pattern = suspect
    what = f"the keyword {steps[0]}" if pattern is None else f"the pattern {quoted(pattern, 200)}"
    return Clues(plan.origins, pointer([*node.path(), *steps]), what)


def _suspects(graph: Graph, slow: Container[str]) -> Iterator[tuple[int, Node, tuple[Step, ...], str | None]]:
    ranks: dict[str, int] = {}
    for node, steps, source in graph.patterns:
        if source not in ranks:
            backtracks = _may_backtrack(source) and _backtracks(split(parsed(source).tree))
            ranks[source] = (source not in slow) + (0 if backtracks else len(_RANKS) + 2)
        yield ranks[source], node, steps, source
    for node in graph.nodes:
        if type(node.raw) is dict:
            yield from ((_RANKS[keyword], node, (keyword,), None) for keyword in node.raw if keyword in _RANKS)


def _backtracks(part: Searches | PatternNode) -> bool:
    if isinstance(part, Searches):
        return any(map(_backtracks, part.items))
    return holds(part, Look) or holds(part, Backreference)
