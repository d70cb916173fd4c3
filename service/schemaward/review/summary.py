"""Says in a few words what kind of change each one is. It orders the reading, and proves nothing harmless."""

import json
import re
from collections.abc import Iterator, Mapping
from enum import IntEnum, auto
from typing import Any

from ..store.approvals import Change
from .diffs import compared, differences, visible

_MOST_NAMED, _LONGEST_NAME = 5, 40
# A diff's lines are JSON, in which control characters are escaped already.
_has_control = re.compile(r"(?<!\\)(\\\\)*\\(u00[01]|[bf])").search


class _Aspect(IntEnum):
    """The riskiest first: what a reader would miss, then what speaks to the model, then what can carry data out."""

    HIDDEN = auto()
    INSTRUCTIONS = auto()
    DESCRIPTION = auto()
    NEW = auto()
    ARGUMENT_TEXT = auto()
    NEW_ARGUMENTS = auto()
    HINTS = auto()
    ARGUMENT_RULES = auto()
    LOST_ARGUMENTS = auto()
    OUTPUT = auto()
    OTHER = auto()
    DIALECT = auto()
    REMOVED = auto()
    ABSENT = auto()


_WORDS = {
    _Aspect.HIDDEN: "hidden characters",
    _Aspect.INSTRUCTIONS: "the server's instructions to the model",
    _Aspect.DESCRIPTION: "description",
    _Aspect.NEW: "a new",
    _Aspect.ARGUMENT_TEXT: "descriptions of arguments",
    _Aspect.NEW_ARGUMENTS: "new arguments",
    _Aspect.HINTS: "hints that hosts act on",
    _Aspect.ARGUMENT_RULES: "rules for arguments",
    _Aspect.LOST_ARGUMENTS: "removed arguments",
    _Aspect.OUTPUT: "output schema",
    _Aspect.OTHER: "other members",
    _Aspect.DIALECT: "$schema",
    _Aspect.REMOVED: "no longer listed",
    _Aspect.ABSENT: "not listed lately; another caller may still see it, so it stays approved",
}


def riskiest_first(changes: list[Change], texts: Mapping[str, bytes]) -> list[tuple[Change, list[str]]]:
    found = [(change, _aspects(change, texts)) for change in changes]
    found.sort(key=lambda each: (min(each[1]), -len(each[1])))
    return [(change, [_worded(key, aspects[key]) for key in sorted(aspects)]) for change, aspects in found]


def _aspects(change: Change, texts: Mapping[str, bytes]) -> dict[_Aspect, set[str]]:
    aspects: dict[_Aspect, set[str]] = {}
    if change.change == "removed":
        aspects[_Aspect.ABSENT if change.is_unsure else _Aspect.REMOVED] = set()
    for before, after in compared(change, texts):
        for aspect, detail in _found(change, before, after) if after else ():
            aspects.setdefault(aspect, set()).update([detail] if detail else [])
    return aspects or {_Aspect.OTHER: set()}


def _found(change: Change, before: bytes | None, after: bytes | None) -> Iterator[tuple[_Aspect, str]]:
    old, new = (_arguments(json.loads(text or "{}")) for text in (before, after))
    if change.kind == "instructions":
        yield _Aspect.INSTRUCTIONS, ""
    elif before is None:
        yield _Aspect.NEW, change.kind.removesuffix("s")
    else:
        yield from ((_Aspect.NEW_ARGUMENTS, name) for name in new - old)
        yield from ((_Aspect.LOST_ARGUMENTS, name) for name in old - new)
    for path, gone, come in differences(before, after):
        if any(visible(text) != text or _has_control(text) for text in (*map(str, path), *set(come).difference(gone))):
            yield _Aspect.HIDDEN, ""
        if before is None or change.kind == "instructions":
            continue
        member, is_prose = path[0], path[-1] in ("description", "title")
        if member == "description":
            yield _Aspect.DESCRIPTION, ""
        elif member in ("inputSchema", "outputSchema") and path[1:] == ("$schema",):
            yield _Aspect.DIALECT, ""
        elif member in ("inputSchema", "arguments"):
            is_of_whole_argument = path[1:2] == ("properties",) and (len(path) == 2 or path[2] in old ^ new)
            if is_prose and come:
                yield _Aspect.ARGUMENT_TEXT, ""
            elif not is_of_whole_argument:
                yield _Aspect.ARGUMENT_RULES, ""
        elif member == "annotations" and not is_prose:
            yield _Aspect.HINTS, str(path[-1])
        else:
            yield (_Aspect.OUTPUT, "") if member == "outputSchema" else (_Aspect.OTHER, str(member))


def _arguments(definition: Any) -> set[str]:
    """A tool's or a prompt's. The inspector may have refused the definition, so it can have any shape."""
    match definition:
        case {"inputSchema": {"properties": dict(properties)}}:
            return set(properties)
        case {"arguments": list(arguments)}:
            return {str(each.get("name")) for each in arguments if isinstance(each, dict)}
    return set()


def _worded(aspect: _Aspect, details: set[str]) -> str:
    named = [visible(each[:_LONGEST_NAME]) for each in sorted(details)[:_MOST_NAMED]]
    listed = ", ".join(named + ["..."] * (len(details) > _MOST_NAMED))
    return _WORDS[aspect] + (f" {listed}" if aspect is _Aspect.NEW else f" ({listed})" if listed else "")
