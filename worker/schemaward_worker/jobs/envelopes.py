"""Reads the MCP objects that carry a value to be checked: results, forms and answers."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any

from schemaward_inspect.keys import ProtocolKeys
from schemaward_inspect.shapes import type_name
from schemaward_inspect.text import Step

from ..jsontext.decoding import UnreadableError
from ..jsontext.outline import Members, Outline, outline, source, string

_NULL = type(None)
_KIND_NAMES = {dict: "an object", list: "an array", str: "a string", bool: "a boolean"}


class Envelope:
    """One kind of object, with the types of its protocol keys. No types means any value."""

    def __init__(self, name: str, **kinds: tuple[type, ...]) -> None:
        self._name = name
        self._keys = ProtocolKeys(*kinds)
        self._kinds = kinds

    def read(self, value: Any) -> dict[str, Any]:
        if type(value) is not dict:
            raise UnreadableError(f"{self._name} must be an object, got {type_name(value)}")
        if reason := self._keys.ambiguity(value):
            raise UnreadableError(reason)
        for key, member in value.items():
            if (kinds := self._kinds.get(key)) and type(member) not in kinds:
                raise UnreadableError(f"{key} must be {_KIND_NAMES[kinds[0]]}, got {type_name(member)}")
        return value

    def read_exactly(self, value: Any, *required: str) -> dict[str, Any]:
        """For Schemaward's own bodies, where a misspelt key would leave a value unchecked."""
        members = self.read(value)
        if not set(required) <= members.keys() <= self._kinds.keys():
            optional = "".join(f", optionally {key}" for key in self._kinds if key not in required)
            raise UnreadableError(f"{self._name} must have {' and '.join(required)}{optional}, and no other key")
        return members


# Serialisers write null for what is absent. That is let through where it cannot sway the verdict.
RESULT = Envelope(
    "a result",
    content=(list, _NULL),
    structuredContent=(),
    isError=(bool,),
    resultType=(str,),
    inputRequests=(dict, _NULL),
    requestState=(str, _NULL),
    _meta=(dict, _NULL),
)
ANSWER = Envelope("an elicitation answer", action=(str,), content=(dict, _NULL))
ELICITATION = Envelope("the body", requestedSchema=(), message=(), answer=())
VALUE = Envelope("the body", schema=(), instance=())
_INPUT_REQUEST = Envelope("an input request", method=(str,), params=(dict, _NULL))
_INPUT_PARAMS = Envelope("params", requestedSchema=(), mode=(str, _NULL))
# The members that each kind of content block must have, and how their JSON begins.
_BLOCKS: dict[str | None, dict[str, bytes]] = {
    "text": {"text": b'"'},
    "image": {"data": b'"', "mimeType": b'"'},
    "audio": {"data": b'"', "mimeType": b'"'},
    "resource_link": {"uri": b'"', "name": b'"'},
    "resource": {"resource": b"{"},
}


def forms(result: dict[str, Any]) -> Iterator[tuple[tuple[Step, ...], dict[str, Any]]]:
    """The params of each form in a result, with their place."""
    for key, request in (result.get("inputRequests") or {}).items():
        params = _INPUT_PARAMS.read(_INPUT_REQUEST.read(request).get("params") or {})
        if params.get("requestedSchema") is not None:
            yield ("inputRequests", key, "params"), params


def without_structured_content(body: bytes) -> bytes:
    """A server's error result as it was sent, less what failed, and complete enough to be a reply."""
    result = outline(body.removeprefix(BOM_UTF8), {"content": [{}]})
    assert isinstance(result, Members)
    blocks = result.get("content")
    kept: dict[str, Outline] = {"resultType": b'"complete"', "isError": b"true"}
    kept["content"] = [each for each in blocks if _is_block(each)] if isinstance(blocks, list) else []
    if result.get("_meta", b"null") != b"null":
        kept["_meta"] = result["_meta"]
    return source(kept)


def _is_block(block: Outline) -> bool:
    if not isinstance(block, Members) or (members := _BLOCKS.get(string(block.get("type")))) is None:
        return False
    return all(key in block and source(block[key]).startswith(opener) for key, opener in members.items())
