"""ECMA-262 patterns, for every keyword that takes one: in linear time where that can be done, else by backtracking."""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial

import jsonschema_rs
from regress import Regex

from schemaward_inspect.patterns.judge import Speed, judge
from schemaward_inspect.patterns.parse import parse
from schemaward_inspect.patterns.split import Searches, loosened, split
from schemaward_inspect.patterns.translate import TO_STAND_INS, Backtracking, Linear
from schemaward_inspect.patterns.tree import Backreference, Chars, Look, Node, Parsed, holds, unrolled_size

from .positions import PositionSearch
from .unicode_properties import members_of

Search = Callable[[str], bool]

LINEAR_ENGINE = jsonschema_rs.RegexOptions()
# The linear engine takes tens of milliseconds to compile more than this, and refuses far more.
_LARGE, _TOO_LARGE = 1000, 100_000
# At worst its time is a pattern's size times the length of the text, and this much of that takes some milliseconds.
_QUICK_WORK = 200_000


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
        refers_back = holds(part, Backreference)
        is_regular, size = not refers_back and not holds(part, Look), unrolled_size(part)
        if is_regular and size <= _LARGE and (search := _linear(source := Linear(stand_ins=stand_ins).write(part))):
            if part is self._searches and not stand_ins:
                self.linear_source = source
            return search
        if not judge(part).may_be_slow:
            return self._backtracking(part, stand_ins=stand_ins)
        linear = _linear_for(part, stand_ins=stand_ins) if is_regular and size <= _TOO_LARGE else None
        self.may_be_slow |= not linear
        otherwise = linear or self._backtracking(part, stand_ins=stand_ins)
        if refers_back:
            return otherwise
        by_positions = PositionSearch(part, cache(partial(_member_test, stand_ins=stand_ins))).search

        def search_at_least_cost(text: str) -> bool:
            found = None if linear and size * len(text) <= _QUICK_WORK else by_positions(text)
            return otherwise(text) if found is None else found

        return search_at_least_cost

    def _backtracking(self, part: Node, *, stand_ins: bool) -> Search:
        find = Regex(Backtracking(stand_ins=stand_ins, names=self._parsed.names).write(part), "u").find
        # Backtracking is at its worst on text that does not match, and most of that can be turned away in linear time.
        looser = loosened(part)
        might_match = unrolled_size(looser) <= _LARGE and _linear_for(looser, stand_ins=stand_ins)
        return lambda text: (not might_match or might_match(text)) and find(text) is not None


def _member_test(chars: Chars, *, stand_ins: bool) -> Search:
    search = _linear_for(chars, stand_ins=stand_ins)
    assert search
    return search


def _linear_for(node: Node, *, stand_ins: bool) -> Search | None:
    return _linear(Linear(stand_ins=stand_ins).write(node))


def _linear(source: str) -> Search | None:
    """None if it is too large for the engine, or names a property that the engine lacks."""
    try:
        return jsonschema_rs.Draft202012Validator({"pattern": source}, pattern_options=LINEAR_ENGINE).is_valid
    except jsonschema_rs.ValidationError:
        return None
