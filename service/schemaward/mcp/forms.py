"""Remembers the forms that the host was shown, so that each answer is checked against its own."""

import hashlib
from collections.abc import Hashable
from typing import NamedTuple

from schemaward_inspect.canonical import canonical
from schemaward_worker.jsontext.decoding import UnreadableError, decode
from schemaward_worker.jsontext.outline import Members, Outline, source

from .messages import BadMessageError, Keys, Params, given, short_string

# Each input request's key, with its requestedSchema as JSON text, or None if it is not a form.
Asked = dict[str, bytes | None]

_FORM_PARAMS = Keys("requestedSchema", "task")
RESULT = Keys("inputRequests", "requestState")
_INPUT_REQUEST = Keys("method", "params")
_MOST_INPUTS = 256
_MOST_REMEMBERED, _MOST_BYTES = 2048, 32 << 20
# Larger arguments, and a longer state, must come back in a retry as they were written.
_LARGEST_DECODED, _LONGEST_STATE = 4096, 1 << 20


class Subject(NamedTuple):
    """What a request is about, which its retry repeats under a new id. It stays small."""

    method: str
    name: str | None
    arguments: bytes

    @classmethod
    def of(cls, method: str, name: str | None, params: Params) -> "Subject":
        arguments = source(params.get("arguments", b"null"))
        return cls(
            method, name, arguments if len(arguments) <= _LARGEST_DECODED else hashlib.sha256(arguments).digest()
        )

    def retry_keys(self, state: Outline | None) -> list[Hashable]:
        """What ties a retry to the result that asked for it, the most exact first."""
        try:
            arguments = canonical(decode(self.arguments) or {})
        except (UnreadableError, RecursionError):
            arguments = self.arguments
        state = None if state == b"null" else state
        text = short_string(state, _LONGEST_STATE)
        start = canonical((self.method, self.name, text)) + (source(state) if state and text is None else b"")
        return [hashlib.sha256(start + each).digest() for each in (arguments, b"")]


def form_in(params: Outline | None) -> bytes | None:
    form = given(_FORM_PARAMS.read(params), "requestedSchema")
    return None if form is None else source(form)


def asked_in(result: Outline | None) -> Asked:
    requests = keyed(given(RESULT.read(result), "inputRequests"), "inputRequests")
    return {key: form_in(_INPUT_REQUEST.read(request).get("params")) for key, request in requests.items()}


def keyed(part: Outline | None, name: str) -> Params:
    """The members of `inputRequests` or `inputResponses`."""
    if part is None:
        return {}
    if not isinstance(part, dict) or (isinstance(part, Members) and part.repeated) or len(part) > _MOST_INPUTS:
        raise BadMessageError(f"{name} must be an object with at most {_MOST_INPUTS} keys, each once")
    return part


class Forms:
    """The oldest are forgotten first. An answer to a forgotten form is refused."""

    def __init__(self) -> None:
        self._asked: dict[Hashable, Asked] = {}
        self._bytes = 0

    def remember(self, keys: list[Hashable], asked: Asked) -> None:
        for key in keys:
            self._forget(key)
            self._asked[key] = asked
            self._bytes += _size(asked)
        while len(self._asked) > _MOST_REMEMBERED or self._bytes > _MOST_BYTES:
            self._forget(next(iter(self._asked)))

    def recall(self, keys: list[Hashable]) -> Asked:
        return next((self._asked[key] for key in keys if key in self._asked), {})

    def _forget(self, key: Hashable) -> None:
        self._bytes -= _size(self._asked.pop(key, {}))


def _size(asked: Asked) -> int:
    return sum(len(key) + len(form or b"") for key, form in asked.items())
