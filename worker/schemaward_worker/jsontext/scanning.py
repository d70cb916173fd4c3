"""Finds where a JSON value ends, exactly, at any size and depth, and without building it.

It is a generator that pauses every few kilobytes, so that one large message does not hold up an event loop.
"""

import re
from collections.abc import Callable, Generator
from functools import cache
from typing import Any, TypeVar

from .decoding import UnreadableError

T = TypeVar("T")
Pausing = Generator[None, None, T]

WINDOW = 1 << 13
# Values that nest no deeper than this are passed over by one regular expression, many at a time.
_FLAT_DEPTH = 3
_SPACE = rb"[ \t\n\r]*+"
_CHARACTERS = rb'[^"\\\x00-\x1f]*+(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\x00-\x1f]*+)*+'
_KEY = rb'"%b"%b:%b' % (_CHARACTERS, _SPACE, _SPACE)
# Python servers write NaN. It is refused by whoever decodes the part that holds it, so that it costs nothing else.
_BARE = rb"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+|true|false|null|NaN|-?Infinity"
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"

_space: Callable[..., Any] = re.compile(_SPACE).match
_characters: Callable[..., Any] = re.compile(_CHARACTERS).match
_bare = re.compile(_BARE).match


def finish(steps: Pausing[T]) -> T:
    """Run without pausing."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


def not_json_at(problem: str, data: bytes, at: int) -> UnreadableError:
    line = data.count(b"\n", 0, at) + 1
    column = len(data[data.rfind(b"\n", 0, at) + 1 : at].translate(None, _CONTINUATION_BYTES)) + 1
    return UnreadableError(f"not JSON: {problem} at line {line}, column {column}")


def after_space(data: bytes, at: int) -> int:
    return _space(data, at).end()  # type: ignore[no-any-return]


def string_end(data: bytes, start: int) -> Pausing[int]:
    at = start + 1
    while True:
        before, at = at, _characters(data, at, at + WINDOW).end()
        if data.startswith(b'"', at):
            return int(at + 1)
        if at == before:
            raise not_json_at(
                *(("Invalid character", data, at) if at < len(data) else ("Unterminated string", data, start))
            )
        yield


def key_ends(data: bytes, at: int) -> Pausing[tuple[int, int]]:
    """Where the key at `at` ends, and where its value starts."""
    if not data.startswith(b'"', at):
        raise not_json_at("Expecting property name enclosed in double quotes", data, at)
    end = yield from string_end(data, at)
    if not data.startswith(b":", colon := after_space(data, end)):
        raise not_json_at("Expecting ':' delimiter", data, colon)
    return end, after_space(data, colon + 1)


def value_end(data: bytes, at: int) -> Pausing[int]:
    runs, closers, pause_at = _runs(), bytearray(), at + WINDOW
    while True:
        if at > pause_at:
            yield
            pause_at = at + WINDOW
        if closers:
            at = after_space(data, runs[closers[-1]](data, at, at + WINDOW).end())
        if (opener := data[at] if at < len(data) else 0) in (_OPEN_ARRAY, _OPEN_OBJECT):
            closers.append(_CLOSE_ARRAY if opener == _OPEN_ARRAY else _CLOSE_OBJECT)
            at = after_space(data, at + 1)
            if data[at : at + 1] != closers[-1:]:
                if opener == _OPEN_OBJECT:
                    _, at = yield from key_ends(data, at)
                continue
        elif data.startswith(b'"', at):
            at = yield from string_end(data, at)
        elif bare := _bare(data, at):
            at = bare.end()
        else:
            raise not_json_at("Expecting value", data, at)
        while closers and data[(at := after_space(data, at)) : at + 1] == closers[-1:]:
            closers.pop()
            if (at := at + 1) > pause_at:
                yield
                pause_at = at + WINDOW
        if not closers:
            return at
        if not data.startswith(b",", at):
            raise not_json_at("Expecting ',' delimiter", data, at)
        at = after_space(data, at + 1)
        if closers[-1] == _CLOSE_OBJECT:
            _, at = yield from key_ends(data, at)


@cache
def _runs() -> dict[int, Callable[..., Any]]:
    """For an array and for an object, by its closer: from the start of one value to the start of a later one."""
    value = scalar = rb'(?>"%b"|%b)' % (_CHARACTERS, _BARE)
    for _ in range(_FLAT_DEPTH):
        array, members = (
            rb"%b%b(?:%b%b%b(?:,%b(?!%b)|(?=%b)))*+%b" % (opener, _SPACE, key, value, _SPACE, _SPACE, end, end, end)
            for opener, key, end in ((rb"\[", b"", rb"\]"), (rb"\{", _KEY, rb"\}"))
        )
        value = rb"(?>%b|%b|%b)" % (scalar, array, members)
    return {
        closer: re.compile(rb"(?:%b%b,%b%b)*+" % (value, _SPACE, _SPACE, key)).match
        for closer, key in ((_CLOSE_ARRAY, b""), (_CLOSE_OBJECT, _KEY))
    }
