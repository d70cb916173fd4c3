"""Holds a call's arguments to the operator's rules. They see only text, and pass only what every reader takes alike."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import msgspec

from schemaward_inspect.arguments import steps_of
from schemaward_inspect.hidden import escaped
from schemaward_inspect.keys import folded

from ..protocol.frames import ArgumentRule

LONGEST_DISPLAY = 8000
_ABSENT, _AMBIGUOUS = object(), object()
# Some servers trim a path, decode it, or take a backslash for a slash.
_climbs = re.compile(r"""[\x00-\x1f\x7f]|[/\\][\s"']*\.\.[\s"']*(?:[/\\]|\Z)""").search
_URL = re.compile(
    r"(?ai:(https?)://([a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(?::([1-9][0-9]{0,4}))?)"
    r"(?:/[^\x00-\x1f\x7f]*|[?#][^\x00-\x1f\x7f@\\]*)?"
)
_steps = lru_cache(maxsize=1024)(lambda pointer: [(each, folded(each)) for each in steps_of(pointer)])
_encode = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


def broken_rules(
    rules: list[ArgumentRule], undeclared: list[int], arguments: dict[str, Any], fits: Callable[[bytes, Any], bool]
) -> list[int]:
    """By their indexes. `fits` judges a value by a plan."""
    # Where every key is its own fold, none is another in a different letter case.
    is_plain = (keys := "".join(arguments)).isascii() and keys.islower()
    broken = []
    for number, rule in enumerate(rules):
        steps = _steps(rule.argument)
        is_direct = is_plain and len(steps) == 1 and steps[0][0] == steps[0][1] != "*"
        for value in (arguments.get(steps[0][0], _ABSENT),) if is_direct else _values(arguments, steps):
            if value is _ABSENT:
                is_allowed = rule.optional or (rule.is_wide and number in undeclared)
            elif value is _AMBIGUOUS:
                is_allowed = False
            elif rule.kind == "schema":
                is_allowed = bool(rule.plan) and fits(rule.plan, value)
            else:
                is_allowed = _passes(is_under if rule.kind == "under" else is_on_hosts, value, rule.allowed)
            if not is_allowed:
                broken.append(number)
                break
    return broken


def _passes(test: Callable[[str, list[str]], bool], value: Any, allowed: list[str]) -> bool:
    if type(value) is str:
        return test(value, allowed)
    return type(value) is list and all(type(each) is str and test(each, allowed) for each in value)


def is_under(path: str, folders: list[str]) -> bool:
    """The folders are normal, and end in a slash."""
    if not path.startswith("/") or path.startswith("//"):
        return False
    if (".." in path or "%" in path or not path.isprintable()) and (_climbs(path) or _climbs(unquote(path))):
        return False
    if "/." in path or "//" in path:
        path = "".join(f"/{step}" for step in path.split("/") if step not in ("", "."))
    return f"{path}/".startswith(tuple(folders))


def is_on_hosts(url: str, hosts: list[str]) -> bool:
    if (found := _URL.fullmatch(url)) is None or int(found[3] or 0) > 0xFFFF:
        return False
    host = found[2].lower()
    with_port = f"{host}:{found[3] or (443 if len(found[1]) == len('https') else 80)}"
    for allowed in hosts:
        for spelt in (host, with_port):
            # Parsers disagree on which of the encoded labels are sound.
            is_below = allowed[0] == "*" and spelt.endswith(allowed[1:]) and "xn--" not in spelt[: 1 - len(allowed)]
            if spelt == allowed or is_below:
                return True
    return False


def display(arguments: Any) -> str | None:
    """None if they cannot be shown whole."""
    try:
        text = _encode(arguments)
    except UnicodeError:
        return None
    shown = escaped(msgspec.json.format(text).decode()) if len(text) <= 4 * LONGEST_DISPLAY else None
    return shown if shown and len(shown) <= LONGEST_DISPLAY else None


def _values(value: Any, steps: list[tuple[str, str]]) -> Iterator[Any]:
    for number, (step, fold) in enumerate(steps):
        if step == "*" and type(value) in (dict, list):
            for each in value.values() if type(value) is dict else value:
                yield from _values(each, steps[number + 1 :])
            return
        if type(value) is dict and not any(key != step and folded(key) == fold for key in value):
            value = value.get(step, _ABSENT)
        elif type(value) is list and step.isascii() and step.isdigit():
            value = value[int(step)] if int(step) < len(value) else _ABSENT
        elif value is None or value is _ABSENT:
            value = _ABSENT
        else:  # a server may parse a string, or take another letter case
            value = _AMBIGUOUS
    yield value
