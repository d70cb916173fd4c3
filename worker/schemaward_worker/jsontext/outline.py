"""Opens the outer layers of a JSON text, and leaves all that they hold exactly as it was written.

So one unreadable tool costs only itself, and the proxy can route a message without rewriting it.
"""

import json
import re
from collections.abc import Mapping
from typing import Union

from .decoding import not_json

# Which containers to open: a mapping opens an object and names the members to open in turn; a list of one shape opens
# an array.
Shape = Union[Mapping[str, "Shape"], list["Shape"], None]  # noqa: UP007
Outline = Union[str, "Members", list["Outline"]]


class Members(dict[str, Outline]):
    """An opened object. A member that was not opened is its JSON text."""

    __slots__ = ("repeated", "text")
    repeated: set[str]
    text: str


_scan = json.JSONDecoder().raw_decode
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*'
_space = re.compile(r"[ \t\n\r]*").match
_plain_key = re.compile(r'[ \t\n\r]*"([^"\\\x00-\x1f]*)"[ \t\n\r]*:[ \t\n\r]*').match
_brackets = re.compile(_STRING + r'"?|([\[{]+)|([\]}]+)', re.DOTALL).finditer


def outline(text: str, shape: Shape) -> Outline:
    try:
        opened, end = _value(text, _skip(text, 0), shape)
        if end != len(text) and _skip(text, end) != len(text):
            raise json.JSONDecodeError("Extra data", text, _skip(text, end))
    except json.JSONDecodeError as error:
        raise not_json(error) from None
    return opened


def source(part: Outline) -> str:
    """The JSON text that `part` was read from."""
    if isinstance(part, list):
        return "[" + ",".join(map(source, part)) + "]"
    return part if isinstance(part, str) else part.text


def written(members: Mapping[str, Outline]) -> str:
    """An object with these members, each as it was written."""
    return "{" + ",".join(f"{json.dumps(key)}:{source(part)}" for key, part in members.items()) + "}"


def string(part: Outline | None) -> str | None:
    """The string that `part` is, if it is one."""
    return _scan(part)[0] if isinstance(part, str) and part[0] == '"' else None


def _skip(text: str, at: int) -> int:
    found = _space(text, at)
    return found.end() if found else at


def _value(text: str, at: int, shape: Shape) -> tuple[Outline, int]:
    if isinstance(shape, list):
        if text.startswith("[", at):
            return _array(text, at, shape[0])
    elif shape is not None and text.startswith("{", at):
        return _object(text, at, shape)
    try:
        end = _scan(text, at)[1]
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):  # too deep, or too long an integer: whoever decodes this part refuses it
        end = _matching_bracket(text, at)
    return text[at:end], end


def _matching_bracket(text: str, at: int) -> int:
    depth = 0
    for token in _brackets(text, at) if text[at] in "[{" else ():
        depth += len(token[1] or "") - len(token[2] or "")
        if depth <= 0:
            return token.end() + depth
    raise json.JSONDecodeError("Unreadable value", text, at)


def _after_member(text: str, at: int, closer: str) -> tuple[bool, int]:
    """Whether another member follows, and the place after the comma or `closer`."""
    if (mark := text[at : at + 1]) != "," and mark != closer:
        at = _skip(text, at)
        if (mark := text[at : at + 1]) != "," and mark != closer:
            raise json.JSONDecodeError("Expecting ',' delimiter", text, at)
    return mark == ",", at + 1


def _array(text: str, at: int, shape: Shape) -> tuple[list[Outline], int]:
    items: list[Outline] = []
    at = _skip(text, at + 1)
    more = not text.startswith("]", at)
    while more:
        item, at = _value(text, _skip(text, at), shape)
        items.append(item)
        more, at = _after_member(text, at, "]")
    return items, at + (not items)


def _key(text: str, at: int) -> tuple[str, int]:
    if plain := _plain_key(text, at):
        return plain[1], plain.end()
    at = _skip(text, at)
    if not text.startswith('"', at):
        raise json.JSONDecodeError("Expecting property name enclosed in double quotes", text, at)
    key, at = _scan(text, at)
    if not text.startswith(":", at := _skip(text, at)):
        raise json.JSONDecodeError("Expecting ':' delimiter", text, at)
    return key, _skip(text, at + 1)


def _object(text: str, start: int, shape: Mapping[str, Shape]) -> tuple[Members, int]:
    members = Members()
    members.repeated = set()
    at = _skip(text, start + 1)
    more = not text.startswith("}", at)
    while more:
        key, at = _key(text, at)
        if key in members:
            members.repeated.add(key)
        members[key], at = _value(text, at, shape.get(key))
        more, at = _after_member(text, at, "}")
    at += not members
    members.text = text[start:at]
    return members, at
