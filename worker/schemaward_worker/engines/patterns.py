"""ECMA-262 patterns, for every keyword that takes one."""

import re
from functools import cached_property

from regress import Regex, RegressError

from .surrogates import with_stand_ins, with_stand_ins_pattern

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class PatternError(Exception):
    pass


class Pattern:
    """Compiled with the `u` flag or, if only that is legal, without it. Either way, text is read as code points."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._escaped = _LONE_SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", source)
        try:
            self._flags, self._find = "u", Regex(self._escaped, "u").find
        except RegressError:
            try:
                self._flags, self._find = "", Regex(self._escaped).find
            except RegressError as error:
                raise PatternError(str(error)) from None

    def search(self, text: str) -> bool:
        try:
            return self._find(text) is not None
        except UnicodeEncodeError:
            return self._for_stand_ins.find(with_stand_ins(text)) is not None

    @cached_property
    def _for_stand_ins(self) -> Regex:
        return Regex(with_stand_ins_pattern(self._escaped, unicode=bool(self._flags)), self._flags)
