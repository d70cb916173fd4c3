"""Reads the members of a Unicode property off the ECMA-262 engine, so that both pattern engines go by its tables."""

import sys
from array import array
from functools import lru_cache

from regress import Regex, RegressError

from schemaward_inspect.patterns.ranges import LAST, SURROGATES, Ranges, union

_HAVE_SURROGATES = frozenset({"Cs", "Surrogate", "C", "Other", "Any", "Assigned", "Zzzz", "Unknown"})


@lru_cache(maxsize=256)
def members_of(name: str) -> Ranges | None:
    try:
        runs = Regex(f"\\p{{{name}}}+", "u")
    except RegressError:
        return None
    ranges = [*SURROGATES] if name.rpartition("=")[2] in _HAVE_SURROGATES else []
    for text in _every_character():
        data = text.encode()
        for run in runs.find_iter(text) or ():
            found = data[run.range()].decode()
            ranges.append((ord(found[0]), ord(found[-1])))
    return union(ranges)


@lru_cache(maxsize=1)
def _every_character() -> list[str]:
    """Those below the surrogates, and those above."""
    ((first, last),) = SURROGATES
    spans = (range(first), range(last + 1, LAST + 1))
    return [array("I", codes).tobytes().decode(f"utf-32-{sys.byteorder[0]}e") for codes in spans]
