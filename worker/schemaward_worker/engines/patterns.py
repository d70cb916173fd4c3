"""ECMA-262 patterns, for every keyword that takes one: in linear time where that can be done, else by backtracking."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import jsonschema_rs
from regress import Regex

from schemaward_inspect.patterns.judge import Speed, judge
from schemaward_inspect.patterns.parse import parse
from schemaward_inspect.patterns.split import Searches, loosened, split
from schemaward_inspect.patterns.translate import TO_STAND_INS, Backtracking, Linear
from schemaward_inspect.patterns.tree import Backreference, Look, Node, Parsed, holds, unrolled_size

from .unicode_properties import members_of

Search = Callable[[str], bool]

LINEAR_ENGINE = jsonschema_rs.RegexOptions()
# The linear engine takes tens of milliseconds to compile more than this, and refuses far more.
_LARGE, _TOO_LARGE = 1000, 100_000


@lru_cache(maxsize=256)
def parsed(source: str) -> Parsed:
    """Raises PatternError."""
    return parse(source, members_of)


@lru_cache(maxsize=1024)
def speed(source: str) -> Speed:
    return judge(parsed(source).tree)


class Pattern:
    """`linear_source` is the whole of it for the linear engine, if that takes it as one search."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.linear_source: str | None = None
        self.may_be_slow = False
        self._parsed = parsed(source)
        self._searches = split(self._parsed.tree)
        self._search = self._compiled(self._searches, stand_ins=False)

    def search(self, text: str) -> bool:
        try:
            return self._search(text)
        except UnicodeEncodeError:
            return self._with_stand_ins(text.translate(TO_STAND_INS))

    @cached_property
    def _with_stand_ins(self) -> Search:
        return self._compiled(self._searches, stand_ins=True)

    def _compiled(self, part: Searches | Node, *, stand_ins: bool) -> Search:
        if isinstance(part, Searches):
            searches = [self._compiled(each, stand_ins=stand_ins) for each in part.items]
            combine, negated = all if part.needs_all else any, part.negated
            return lambda text: combine(search(text) for search in searches) != negated
        if _suits_linear(part) and (search := _linear(source := Linear(stand_ins=stand_ins).write(part))):
            if part is self._searches and not stand_ins:
                self.linear_source = source
            return search
        find = Regex(Backtracking(stand_ins=stand_ins, names=self._parsed.names).write(part), "u").find
        self.may_be_slow |= judge(part).may_be_slow
        # Backtracking is at its worst on text that does not match, and most of that can be turned away in linear time.
        looser = loosened(part)
        might_match = unrolled_size(looser) <= _LARGE and _linear(Linear(stand_ins=stand_ins).write(looser))
        return lambda text: (not might_match or might_match(text)) and find(text) is not None


def _suits_linear(node: Node) -> bool:
    if holds(node, Look) or holds(node, Backreference):
        return False
    size = unrolled_size(node)
    return size <= _LARGE or (size <= _TOO_LARGE and judge(node).may_be_slow)


def _linear(source: str) -> Search | None:
    """None if it is too large for the engine, or names a property that the engine lacks."""
    try:
        return jsonschema_rs.Draft202012Validator({"pattern": source}, pattern_options=LINEAR_ENGINE).is_valid
    except jsonschema_rs.ValidationError:
        return None
