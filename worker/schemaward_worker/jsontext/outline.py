"""Opens the outer layers of a JSON text in UTF-8, and leaves all that they hold exactly as it was written.

So one unreadable tool costs only itself, and the proxy can route a message without building or rewriting it.
"""

import json
import re
from collections.abc import Mapping
from json.encoder import encode_basestring_ascii
from typing import NamedTuple, Union

from .decoding import UnreadableError
from .scanning import WINDOW, Pausing, after_space, finish, key_ends, not_json_at, value_end

# Which containers to open: a mapping opens an object and names the members to open in turn, with ANY_KEY for the
# rest; a list of one shape opens an array.
Shape = Union[Mapping[str, "Shape"], list["Shape"], None]  # noqa: UP007
# What was not opened is its JSON text.
Outline = Union[bytes, Mapping[str, "Outline"], list["Outline"]]  # noqa: UP007
ANY_KEY = "*"


class Members(dict[str, Outline]):
    """An opened object."""

    __slots__ = ("_data", "_span", "repeated")
    repeated: tuple[str, ...]
    _data: bytes
    _span: slice

    @property
    def text(self) -> bytes:
        return self._data[self._span]


class Bounds(NamedTuple):
    """A text of up to `decoded_bytes` is checked by decoding its parts, which is quicker but builds them."""

    decoded_bytes: int = 4 << 20
    items: int = 1 << 20
    members: int = 1 << 20
    key_bytes: int = 1 << 30


class TooManyItemsError(UnreadableError):
    pass


_decode = json.JSONDecoder().raw_decode
_plain_key = re.compile(rb'[ \t\n\r]*"([^"\\\x00-\x1f]{0,256})"[ \t\n\r]*:[ \t\n\r]*').match
_IN_A_WORKER = Bounds()


def outline(data: bytes, shape: Shape, bounds: Bounds = _IN_A_WORKER) -> Outline:
    return finish(outlining(data, shape, bounds))


def outlining(data: bytes, shape: Shape, bounds: Bounds) -> Pausing[Outline]:
    opened, end = yield from _Reader(data, bounds).value(after_space(data, 0), shape)
    if end != len(data) and (end := after_space(data, end)) != len(data):
        raise not_json_at("Extra data", data, end)
    return opened


def source(part: Outline) -> bytes:
    """The JSON text of `part`, with all that was read as it was written."""
    if isinstance(part, bytes):
        return part
    if isinstance(part, Members):
        return part.text
    if isinstance(part, list):
        return b"[%b]" % b",".join(map(source, part))
    pieces: list[bytes] = []
    for key, member in part.items():
        pieces += (
            b",",
            encode_basestring_ascii(key).encode(),
            b":",
            member if type(member) is bytes else source(member),
        )
    return b"".join((b"{", *pieces[1:], b"}"))


def string(part: Outline | None) -> str | None:
    """The string that `part` is, if it is one."""
    if not isinstance(part, bytes) or not part.startswith(b'"'):
        return None
    return _decode(part.decode())[0] if b"\\" in part else part[1:-1].decode()


def edited(members: Mapping[str, Outline], path: tuple[str, ...], part: Outline | None) -> Mapping[str, Outline]:
    """A copy with `part` at `path`, or nothing there if it is None. It is `members` itself if nothing changes."""
    key, present = path[0], members.get(path[0])
    if len(path) > 1:
        if not isinstance(present, dict) or (part := edited(present, path[1:], part)) is present:
            return members
    elif present == part:
        return members
    return {name: each for name, each in members.items() if name != key} if part is None else {**members, key: part}


class _Reader:
    __slots__ = ("_bounds", "_data", "_items", "_members", "_text")

    def __init__(self, data: bytes, bounds: Bounds) -> None:
        self._data = data
        self._bounds = bounds
        self._items, self._members = bounds.items, bounds.members
        # One character for each byte, so that places in it are places in `data`.
        self._text = data.decode("latin-1") if len(data) <= bounds.decoded_bytes else None

    def value(self, at: int, shape: Shape) -> Pausing[tuple[Outline, int]]:
        if isinstance(shape, list):
            if self._data.startswith(b"[", at):
                return (yield from self._array(at, shape[0]))
        elif shape is not None and self._data.startswith(b"{", at):
            return (yield from self._object(at, shape))
        end = self._decoded_end(at) or (yield from value_end(self._data, at))
        return self._data[at:end], end

    def _decoded_end(self, at: int) -> int:
        """0 if the scanner must find it."""
        try:
            return 0 if self._text is None else _decode(self._text, at)[1]
        except json.JSONDecodeError as error:
            raise not_json_at(error.msg.removesuffix(" at"), self._data, error.pos) from None
        except (RecursionError, ValueError, MemoryError):  # whoever decodes this part refuses it
            return 0

    def _after_member(self, at: int, closer: bytes) -> tuple[bool, int]:
        """Whether another member follows, and the place after the comma or `closer`."""
        data = self._data
        if (mark := data[at : at + 1]) != b"," and mark != closer:
            at = after_space(data, at)
            if (mark := data[at : at + 1]) != b"," and mark != closer:
                raise not_json_at("Expecting ',' delimiter", data, at)
        return mark == b",", at + 1

    def _array(self, at: int, shape: Shape) -> Pausing[tuple[Outline, int]]:
        items: list[Outline] = []
        at = after_space(self._data, at + 1)
        more = not self._data.startswith(b"]", at)
        while more:
            self._items -= 1
            if self._items < 0:
                raise TooManyItemsError(f"the JSON has more than {self._bounds.items} items", "too_large")
            item, at = yield from self.value(after_space(self._data, at), shape)
            items.append(item)
            more, at = self._after_member(at, b"]")
        return items, at + (not items)

    def _object(self, start: int, shape: Mapping[str, Shape]) -> Pausing[tuple[Outline, int]]:
        data, members, for_rest = self._data, Members(), shape.get(ANY_KEY)
        repeated: dict[str, None] = {}
        at = after_space(data, start + 1)
        more, pause_at = not data.startswith(b"}", at), at + WINDOW
        while more:
            self._members -= 1
            if self._members < 0:
                raise UnreadableError(
                    f"the JSON's outer layers have more than {self._bounds.members} keys", "too_large"
                )
            if plain := _plain_key(data, at):
                key, at = plain[1].decode(), plain.end()
            else:
                key, at = yield from self._key(after_space(data, at))
            if key in members:
                repeated[key] = None
            inner = shape.get(key, for_rest)
            if inner is None and (end := self._decoded_end(at)):
                members[key] = data[at:end]
            else:
                members[key], end = yield from self.value(at, inner)
            more, at = self._after_member(end, b"}")
            if at > pause_at:
                yield
                pause_at = at + WINDOW
        at += not members
        members.repeated, members._data, members._span = tuple(repeated), data, slice(start, at)
        return members, at

    def _key(self, at: int) -> Pausing[tuple[str, int]]:
        end, value_at = yield from key_ends(self._data, at)
        if end - at > self._bounds.key_bytes:
            raise UnreadableError(
                f"a key in the JSON's outer layers is over {self._bounds.key_bytes} bytes", "too_large"
            )
        return _decode(self._data[at:end].decode())[0], value_at
