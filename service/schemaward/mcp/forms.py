"""Remembers the forms that the host was shown, so that each answer is checked against its own. No I/O."""

import hashlib
from collections.abc import Hashable, Mapping

from schemaward_inspect.canonical import canonical
from schemaward_worker.jsontext.decoding import UnreadableError, decode_text
from schemaward_worker.jsontext.outline import Members, Outline, source, string

from .messages import BadMessageError, Keys, given, opened

# Each input request's key, with its requestedSchema as JSON text, or None if it is not a form.
Asked = dict[str, str | None]

FORM_PARAMS = Keys("requestedSchema", "task")
_RESULT = Keys("inputRequests", "requestState")
_INPUT_REQUEST = Keys("method", "params")
_MOST_INPUTS = 256
_MOST_REMEMBERED, _MOST_BYTES = 2048, 32 << 20


def form_in(params: Outline | None) -> str | None:
    form = given(FORM_PARAMS.read(params), "requestedSchema")
    return None if form is None else source(form)


def asked_in(result: Outline | None) -> Asked:
    requests = keyed(given(_RESULT.read(result), "inputRequests"), "inputRequests")
    return {key: form_in(_INPUT_REQUEST.read(request).get("params")) for key, request in requests.items()}


def keyed(part: Outline | None, name: str) -> Mapping[str, Outline]:
    """The members of `inputRequests` or `inputResponses`."""
    if part is None:
        return {}
    if not isinstance(members := opened(part), Members) or members.repeated or len(members) > _MOST_INPUTS:
        raise BadMessageError(f"{name} must be an object with at most {_MOST_INPUTS} keys, each once")
    return members


def retry_keys(method: str, params: Mapping[str, Outline], state: Outline | None) -> list[Hashable]:
    """What ties a retry to the result that asked for it, the most exact first. A retry has a new id."""
    subject = (method, string(params.get("name") or params.get("uri")), string(state))
    try:
        arguments = canonical(decode_text(source(params.get("arguments", "null"))) or {})
    except (UnreadableError, RecursionError):
        arguments = b""
    return [hashlib.sha256(canonical(subject) + each).digest() for each in (arguments, b"")]


class Forms:
    """The oldest are forgotten first. An answer to a forgotten form is refused."""

    def __init__(self) -> None:
        self._asked: dict[Hashable, Asked] = {}
        self._bytes = 0

    def remember(self, keys: list[Hashable], asked: Asked) -> None:
        for key in keys:
            self.forget(key)
            self._asked[key] = asked
            self._bytes += _size(asked)
        while len(self._asked) > _MOST_REMEMBERED or self._bytes > _MOST_BYTES:
            self.forget(next(iter(self._asked)))

    def recall(self, keys: list[Hashable]) -> Asked:
        return next((self._asked[key] for key in keys if key in self._asked), {})

    def forget(self, key: Hashable) -> Asked | None:
        asked = self._asked.pop(key, None)
        self._bytes -= _size(asked or {})
        return asked


def _size(asked: Asked) -> int:
    return sum(len(key) + len(form or "") for key, form in asked.items())
