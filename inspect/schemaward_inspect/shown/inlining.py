"""Weighs what a schema comes to when a framework writes its references out.

LangChain does the most: it follows a `$ref` in any position, even in data, along every path that repeats no reference
as it is spelt. So this reads the JSON and not the graph.
"""

from collections import Counter
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..canonical import compact
from ..shapes import levels

# Weights are in bytes. A framework spends far more on a value than on a byte of a string.
_VALUE_WEIGHT = 64
# A schema may grow to this many times its weight. The rest is its excess.
FREE_GROWTH = 3
# The largest real tool and list have about 70% of these.
MOST_EXCESS, MOST_EXCESS_IN_LIST = 3 << 20, 9 << 20
# pydantic reads and writes JSON up to about twice as deep.
_DEEPEST = 100


class _Part(NamedTuple):
    weight: int
    depth: int
    # How often each reference occurs in it, and at what depth at most.
    uses: Counter[str]
    depths: dict[str, int]


def weight_of(schema: Any) -> int:
    return _part(schema).weight


def excess_of(schema: dict[str, Any]) -> int:
    """It stops counting just past `MOST_EXCESS`, so its own work is bounded. Too deep counts as too large."""
    shelf = schema.get("$defs")
    shelved = [*shelf.values()] if type(shelf) is dict else [shelf]
    # LlamaIndex also builds the definitions that nothing uses.
    starts = [{key: held for key, held in schema.items() if key != "$defs"}, *shelved]
    parts = {id(each): _part(each) for each in starts}
    excess = (1 - FREE_GROWTH) * sum(part.weight for part in parts.values())
    deepest = max(_DEEPEST, *(part.depth for part in parts.values()))
    anchors = cache(lambda: _anchors(schema))

    @cache
    def find(spelt: str) -> Any:
        ref = unquote(spelt)
        return _pointed_at(schema, ref) if ref[:2] in ("#", "#/") else anchors().get(ref[1:])

    used: set[int] = set()
    for start in starts:
        paths = [] if id(start) in used else [(parts[id(start)], 1, 0, frozenset[str]())]
        while paths:
            part, copies, depth, followed = paths.pop()
            for ref in part.uses.keys() - followed:
                used.add(key := id(find(ref)))
                target = parts[key] = parts.get(key) or _part(find(ref))
                excess += copies * part.uses[ref] * target.weight
                if excess > MOST_EXCESS or (below := depth + part.depths[ref]) + target.depth > deepest:
                    return MOST_EXCESS + 1
                paths.append((target, copies * part.uses[ref], below, followed | {ref}))
    return max(excess, 0)


def _part(value: Any) -> _Part:
    values, depth = 1, 0
    uses: Counter[str] = Counter()
    depths: dict[str, int] = {}
    for depth, level in enumerate(levels(value), 1):
        values += sum(map(len, level))
        for ref in [each["$ref"] for each in level if type(each) is dict and "$ref" in each]:
            if type(ref) is str:
                uses[ref] += 1
                depths[ref] = depth  # one more than is written, since following takes a level of the stack too
    return _Part(len(compact(value)) + _VALUE_WEIGHT * values, depth, uses, depths)


def _anchors(schema: Any) -> dict[str, Any]:
    objects = (each for level in levels(schema) for each in level if type(each) is dict)
    return {name: each for each in objects if type(name := each.get("$anchor")) is str}


def _pointed_at(schema: Any, ref: str) -> Any:
    for token in ref.split("/")[1:]:
        if type(schema) is list and token.isdecimal() and len(token) < 99 and int(token) < len(schema):
            schema = schema[int(token)]
        else:
            schema = schema.get(token.replace("~1", "/").replace("~0", "~")) if type(schema) is dict else None
    return schema
