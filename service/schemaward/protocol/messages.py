"""Reads just enough of a JSON-RPC message to route it, and refuses any that two parsers might read differently."""

import codecs
import json
import re
from collections.abc import Mapping
from typing import Any

from schemaward_inspect.keys import ProtocolKeys
from schemaward_worker.jsontext.decoding import UnreadableError
from schemaward_worker.jsontext.glance import glance
from schemaward_worker.jsontext.outline import ANY_KEY, Bounds, Members, Outline, Shape, edited, outlining, string
from schemaward_worker.jsontext.scanning import Pausing

from ..api import replies
from ..api.answers import member_json

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
META = "io.modelcontextprotocol/"
CANCELLED, LIST_CHANGED = "notifications/cancelled", "notifications/tools/list_changed"
INITIALIZED, LISTEN = "notifications/initialized", "subscriptions/listen"
SUBSCRIPTION = f"{META}subscriptionId"
Id = str | int | float
Params = Mapping[str, Outline]
END_BYTES = 512
# Up to here a message is read in a millisecond or two, whatever it holds.
SMALL_BYTES = 1 << 15
# Up to here reading it costs no more than receiving it.
ORDINARY_BYTES = 1 << 12

_CAPABILITIES: Shape = {"experimental": {}, "extensions": {}, "tools": {}}
_INPUT_REQUESTS: Shape = {ANY_KEY: {"params": {}}}
_SHAPE: Shape = {
    "params": {
        "_meta": {f"{META}clientCapabilities": _CAPABILITIES},
        "capabilities": _CAPABILITIES,
        "inputResponses": {},
        "inputRequests": _INPUT_REQUESTS,
        "notifications": {},
    },
    "result": {"_meta": {}, "capabilities": _CAPABILITIES, "inputRequests": _INPUT_REQUESTS},
    "error": {},
}
BOUNDS = Bounds(SMALL_BYTES, members=4096, key_bytes=4096)
_LONGEST_NAME = 1024
_UTF8_STEP = 1 << 18
_FIRST_MEMBER = re.compile(rb'\s*\{[^{\[]*?"(method|params|result|error)"\s*:\s*("notifications/)?')
_ID_MEMBER = rb'"id"\s*:\s*(-?(?:0|[1-9]\d{0,19})|"[ !#-\[\]-~]*")\s*'
_LEADING_ID = re.compile(rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?%b,' % _ID_MEMBER)
_TRAILING_ID = re.compile(rb',\s*%b(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*\Z' % _ID_MEMBER)
_encode = json.JSONEncoder().encode
_NOTHING: Params = {}


class BadMessageError(Exception):
    """`id` and `kind` are those of the message at fault, as far as they can be told. `head` is how it began."""

    def __init__(self, reason: str, code: int = INVALID_REQUEST) -> None:
        super().__init__(reason)
        self.reason = reason
        self.code = code
        self.id: Id | None = None
        self.kind: str | None = None
        self.head = b""
        self.overlong = False

    def about(self, message: "Message") -> "BadMessageError":
        self.id, self.kind = message.id, message.kind
        return self


class Keys(ProtocolKeys):
    """The keys of one kind of object that decide what is checked."""

    def read(self, part: Outline | None) -> Params:
        """The members of `part`, or none if it is no object. Raises if one of these keys is ambiguous."""
        if not isinstance(part, Members):
            return _NOTHING
        if reason := self.ambiguity(part, part.repeated):
            raise BadMessageError(reason)
        return part


_ENVELOPE = Keys("jsonrpc", "id", "method", "params", "result", "error")


class Message:
    __slots__ = ("holding", "id", "kind", "members", "meta", "method", "params", "result", "size")

    def __init__(self, members: Members, size: int) -> None:
        self.members = members
        self.size = size
        # Its charge in the account of memory.
        self.holding: object = None
        self.id = None if "id" in members.repeated else id_of(members.get("id"))
        self.method = short_string(members.get("method")) or ""
        self.kind = "response" if "method" not in members else "request" if "id" in members else "notification"
        self.params = inside(members, "params")
        self.meta = inside(self.params, "_meta")
        self.result = given(members, "result")
        try:
            self._check()
        except BadMessageError as error:
            raise error.about(self) from None

    @property
    def is_error(self) -> bool:
        return self.result is None and given(self.members, "error") is not None

    @property
    def error_code(self) -> float | None:
        return number(inside(self.members, "error").get("code")) if self.result is None else None

    @property
    def revision(self) -> str | None:
        """From 2026-07-28, each request says which revision of MCP it is in."""
        return short_string(self.meta.get(f"{META}protocolVersion"))

    def _check(self) -> None:
        members = _ENVELOPE.read(self.members)
        if self.id is None and (given(members, "id") or self.kind == "request"):
            raise BadMessageError(f"id must be a string or a number, of at most {_LONGEST_NAME} characters")
        if self.kind == "response":
            if "result" not in members and "error" not in members:
                raise BadMessageError("not a JSON-RPC message: it has no method, result or error")
            if self.result is not None and given(members, "error") is not None:
                raise BadMessageError("a response has a result or an error, not both")
        elif not self.method or "result" in members or "error" in members:
            raise BadMessageError("a request has a short string as its method, and no result or error")


def reading(data: bytes, *, from_server: bool) -> Pausing[Message | BadMessageError]:
    """A server's stray bytes are mended as an SDK would, and an object without `jsonrpc` is a line of its log."""
    try:
        text = data if data.isascii() else (yield from _in_utf8(data, mend=from_server))
        # In JSON these can only be white space, but a peer that reads lines would end the message there.
        text = text.replace(b"\r", b" ").replace(b"\n", b" ")
        members: Outline | None = glance(text, _SHAPE) if len(text) <= ORDINARY_BYTES else None
        if members is None:
            members = yield from outlining(text, _SHAPE, BOUNDS)
        if isinstance(members, Members) and (not from_server or "jsonrpc" in members):
            return Message(members, len(text))
    except UnreadableError as unreadable:
        return _unreadable(unreadable.reason, data[:END_BYTES], data[-END_BYTES:])
    except BadMessageError as bad:
        return bad
    is_batch = isinstance(members, bytes) and members.startswith(b"[")
    error = BadMessageError("MCP has no batches; send one message at a time" if is_batch else "not a JSON-RPC message")
    error.head = data[:END_BYTES]
    return error


def overlong(ends: bytes, reason: str, *, lacks_memory: bool) -> BadMessageError:
    """For a message of which only the two ends were kept, where its id may be."""
    error = _unreadable(reason, ends[:END_BYTES], ends[-END_BYTES:])
    error.overlong, error.code = True, replies.INTERNAL_ERROR if lacks_memory else error.code
    return error


def _in_utf8(data: bytes, *, mend: bool) -> Pausing[bytes]:
    decoder, pieces, size = codecs.getincrementaldecoder("utf-8")("replace"), [], 0
    for at in range(0, len(data), _UTF8_STEP):
        pieces.append(decoder.decode(data[at : at + _UTF8_STEP], at + _UTF8_STEP >= len(data)).encode())
        size += len(pieces[-1])
        if size > len(data) + _UTF8_STEP:
            raise UnreadableError("not UTF-8, in too many places to mend")
        yield
    if (mended := b"".join(pieces)) == data:
        mended = data
    elif not mend:
        raise UnreadableError("not UTF-8; send it as UTF-8")
    return mended.removeprefix(codecs.BOM_UTF8)


def _unreadable(reason: str, head: bytes, tail: bytes) -> BadMessageError:
    """SDKs write the id first or last. Finding it there only ever chooses who is told of the refusal."""
    error = BadMessageError(reason, PARSE_ERROR)
    error.head = head
    if first := _FIRST_MEMBER.match(head):
        found = _LEADING_ID.match(head) or _TRAILING_ID.search(tail)
        error.id = id_of(found[1]) if found else None
        is_notice = first[2] and not found
        error.kind = "response" if first[1] in (b"result", b"error") else "notification" if is_notice else "request"
    return error


def id_of(part: Outline | None) -> Id | None:
    if not isinstance(part, bytes) or part[0] not in b'"-0123456789' or len(part) > _LONGEST_NAME:
        return None
    try:
        value: Id = int(part) if part.isdigit() else (string(part) or json.loads(part))
    except ValueError:  # a line that is no JSON is searched for its id too
        return None
    return value if isinstance(value, str) or abs(value) < 1e300 else None


def number(part: Outline | None) -> float | None:
    return None if isinstance(value := id_of(part), str) else value


def short_string(part: Outline | None, longest: int = _LONGEST_NAME) -> str | None:
    return string(part) if isinstance(part, bytes) and len(part) <= longest + 2 else None


def given(members: Params, key: str) -> Outline | None:
    """A member, unless it is absent or null."""
    part = members.get(key)
    return None if part == b"null" else part


def inside(members: Params, key: str) -> Params:
    """The members of a member that was opened, or none."""
    part = members.get(key)
    return part if isinstance(part, dict) else _NOTHING


def with_id(members: Params, path: tuple[str, ...], wanted: object) -> Params:
    """`members` itself if the id there is right already, however it is written."""
    holder = members
    for key in path[:-1]:
        holder = inside(holder, key)
    return members if id_of(holder.get(path[-1])) == wanted else edited(members, path, encoded(wanted))


def encoded(value: object) -> bytes:
    return b"%d" % value if type(value) is int else _encode(value).encode()


def response(request_id: Id | None, reply: Any, *, null_id: bool = False) -> bytes:
    """`reply` is an object with a `result` or an `error`."""
    id_member = b'"id":%b,' % encoded(request_id) if request_id is not None or null_id else b""
    return b"".join((b'{"jsonrpc":"2.0",', id_member, memoryview(member_json(reply))[1:]))


def error_response(request_id: Id | None, code: int, message: str, data: Any = None, *, null_id: bool = False) -> bytes:
    return response(request_id, replies.error(code, message, data), null_id=null_id)


def envelope(**members: Outline) -> Params:
    """A message of our own. It gets its id when it is sent."""
    return {"jsonrpc": b'"2.0"', "id": b"null", **members}


def notification(method: str, **params: Any) -> bytes:
    return encoded({"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {}))
