"""The one check for keys that two JSON parsers might read differently."""

from collections.abc import Collection, Iterable

from .text import quoted


def folded(key: str) -> str:
    """What `key` is to a parser that ignores case. Java also takes the dotless i and the dotted I for an i."""
    return key.upper().replace("\u0130", "I").lower()


def twice(key: str) -> str:
    return f"the key {quoted(key)} appears twice in one object; keep one"


class ProtocolKeys:
    """The keys that MCP gives a meaning in one kind of object."""

    def __init__(self, *names: str) -> None:
        self._names = frozenset(names)
        self._by_fold = {folded(name): name for name in names}

    def ambiguity(self, keys: Collection[str], repeated: Iterable[str] = ()) -> str | None:
        """Why peers may disagree on one of these keys. Go and .NET take another letter case for the real one."""
        for key in repeated:
            if key in self._names:
                return twice(key)
        if self._names.issuperset(keys):
            return None
        for key in keys:
            if key not in self._names and (name := self._by_fold.get(folded(key))):
                return f"{name} is written in another letter case; spell it exactly, and once"
        return None
