"""Reads just enough of a JSON-RPC message to route it, and refuses any that two parsers might read differently."""

import json
import re
from collections.abc import Mapping
from typing import Any

from schemaward_inspect.shapes import ProtocolKeys
from schemaward_worker.jsontext.decoding import UnreadableError, miscased_key, repeated_key, text_of
from schemaward_worker.jsontext.outline import Members, Outline, Shape, outline, source, string

from ..api import replies
from ..api.answers import member_json
from ..transport.lines import END_BYTES, Overlong

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
Id = str | int | float

_SHAPE: Shape = {"params": {}, "result": {}}
_LONGEST_NAME = 1024
_FIRST_MEMBER = re.compile(rb'\s*\{[^{\[]*?"(method|params|result|error)"\s*:')
_LEADING_ID = re.compile(rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"id"\s*:\s*(-?\d{1,20}|"[ !#-\[\]-~]*")\s*,')
_TRAILING_ID = re.compile(rb',\s*"id"\s*:\s*(-?\d{1,20}|"[ !#-\[\]-~]*")\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*\Z')


class BadMessageError(Exception):
    """`id` is that of the message at fault, and `is_response` its kind, as far as they can be told."""

    def __init__(
        self, reason: str, code: int = INVALID_REQUEST, id: Id | None = None, is_response: bool = False
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.code = code
        self.id = id
        self.is_response = is_response


class Keys(ProtocolKeys):
    """The keys of one kind of object that decide what is checked."""

    def read(self, part: Outline | None) -> Mapping[str, Outline]:
        """The members of `part`, or none if it is no object. Raises if one of these keys is ambiguous."""
        if not isinstance(members := opened(part), Members):
            return {}
        if repeated := members.repeated & self._names:
            raise BadMessageError(repeated_key(min(repeated)).reason)
        if key := self.miscased(members):
            raise BadMessageError(miscased_key(key).reason)
        return members


_ENVELOPE = Keys("jsonrpc", "id", "method", "params", "result", "error")
_METHODS = ProtocolKeys("tools/call", "tools/list", "elicitation/create", "initialize", "server/discover")


class Message:
    """A request has `method` and `id`, a notification only `method`, and a response no `method`."""

    __slots__ = ("id", "members", "method", "params", "result", "text")

    def __init__(self, members: Members) -> None:
        self.members = members
        self.text = members.text
        self.id = None if "id" in members.repeated else id_of(members.get("id"))
        self.method = string(members.get("method"))
        self.params = members.get("params")
        self.result = given(members, "result")
        try:
            self._check()
        except BadMessageError as error:
            error.id, error.is_response = self.id, "method" not in members
            raise

    @property
    def is_error(self) -> bool:
        return self.result is None and given(self.members, "error") is not None

    def _check(self) -> None:
        members = _ENVELOPE.read(self.members)
        if self.id is None and given(members, "id"):
            raise BadMessageError(f"id must be a string or a number, of at most {_LONGEST_NAME} characters")
        if "method" not in members:
            if "result" not in members and "error" not in members:
                raise BadMessageError("not a JSON-RPC message: it has no method, result or error")
            if self.result is not None and given(members, "error") is not None:
                raise BadMessageError("a response has a result or an error, not both")
        elif self.method is None or len(self.method) > _LONGEST_NAME or "result" in members or "error" in members:
            raise BadMessageError("a request has a short string as its method, and no result or error")
        elif method := _METHODS.miscased([self.method]):
            raise BadMessageError(f"{method} is written in another letter case", METHOD_NOT_FOUND)


def read_message(line: bytes | Overlong, *, amid_logs: bool = False) -> Message:
    """With `amid_logs`, an object without `jsonrpc` is no message, whatever `id` or `error` a logger gave it."""
    if isinstance(line, Overlong):
        raise _unreadable(f"the line is over {line.cap} bytes (limits.result_bytes)", line.head, line.tail)
    try:
        # In JSON a raw CR can only be white space, but a peer that reads text would end the line there.
        members = outline(text_of(line).replace("\r", " "), _SHAPE)
    except UnreadableError as error:
        raise _unreadable(error.reason, line[:END_BYTES], line[-END_BYTES:]) from None
    if not isinstance(members, Members) or (amid_logs and "jsonrpc" not in members):
        is_batch = source(members).startswith("[")
        raise BadMessageError("MCP has no batches; send one message a line" if is_batch else "not a JSON-RPC message")
    return Message(members)


def _unreadable(reason: str, head: bytes, tail: bytes) -> BadMessageError:
    """SDKs write the id first or last. Finding it there only ever chooses who is told of the refusal."""
    if (kind := _FIRST_MEMBER.match(head)) is None:
        return BadMessageError(reason, PARSE_ERROR)
    found = _LEADING_ID.match(head) or _TRAILING_ID.search(tail)
    request_id = id_of(found[1].decode()) if found else None
    return BadMessageError(reason, PARSE_ERROR, request_id, is_response=kind[1] in (b"result", b"error"))


def id_of(part: Outline | None) -> Id | None:
    if not isinstance(part, str) or part[0] not in '"-0123456789' or len(part) > _LONGEST_NAME:
        return None
    try:
        value: Id = json.loads(part)
    except ValueError:
        return None
    return value if isinstance(value, str) or abs(value) < 1e300 else None


def given(members: Mapping[str, Outline], key: str) -> Outline | None:
    """A member, unless it is absent or null."""
    part = members.get(key)
    return None if part == "null" else part


def opened(part: Outline | None) -> Outline | None:
    """`part` with its members at hand, if it is an object."""
    try:
        return outline(part, {}) if isinstance(part, str) and part[0] == "{" else part
    except UnreadableError as error:
        raise BadMessageError(error.reason) from None


def response(request_id: Id | None, reply: Any) -> str:
    """`reply` is an object with a `result` or an `error`."""
    return f'{{"jsonrpc":"2.0","id":{json.dumps(request_id)},{member_json(reply).decode()[1:]}'


def error_response(request_id: Id | None, code: int, message: str) -> str:
    return response(request_id, replies.error(code, message))


def notification(method: str, **params: Any) -> str:
    return json.dumps({"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {}))
