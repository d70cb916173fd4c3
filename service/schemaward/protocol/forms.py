"""Finds what a server asks of a host: forms, and tools for sampling. It also ties a retry to what asked for it."""

import hashlib
from contextlib import suppress

from schemaward_inspect.canonical import canonical
from schemaward_worker.jsontext.decoding import UnreadableError, decode
from schemaward_worker.jsontext.outline import Members, Outline, source

from .messages import BadMessageError, Keys, Params, given, short_string

# Each input request's key, with its requestedSchema as JSON text, or None if it is not a form.
Asked = dict[str, bytes | None]

RESULT = Keys("inputRequests", "requestState", "resultType")
_INPUT_PARAMS = Keys("requestedSchema", "message", "tools", "task")
_INPUT_REQUEST = Keys("method", "params")
_MOST_INPUTS = 256
# Larger arguments, and a longer state, must come back in a retry as they were written.
_LARGEST_DECODED, _LONGEST_STATE = 4096, 1 << 20


def retry_keys(method: str, name: str | None, params: Params, state: Outline | None) -> list[bytes]:
    """What ties a retry, which has a new id, to the result that asked for it. The most exact comes first."""
    arguments = source(params.get("arguments", b"null"))
    if len(arguments) <= _LARGEST_DECODED:
        with suppress(UnreadableError, RecursionError):
            arguments = canonical(decode(arguments) or {})
    text = short_string(state, _LONGEST_STATE)
    start = canonical((method, name, text)) + (source(state) if state and text is None else b"")
    return [hashlib.sha256(start + each).digest() for each in (arguments, b"")]


def schema_in(params: Outline | None, key: str) -> bytes | None:
    """The `requestedSchema` or the `tools` of a server's request."""
    part = given(_INPUT_PARAMS.read(params), key)
    return None if part is None else source(part)


def inputs_in(holder: Outline | None) -> dict[str, Outline | None]:
    """The params of each of the `inputRequests`."""
    requests = keyed(given(RESULT.read(holder), "inputRequests"), "inputRequests")
    return {key: _INPUT_REQUEST.read(request).get("params") for key, request in requests.items()}


def keyed(part: Outline | None, name: str) -> Params:
    """The members of `inputRequests` or `inputResponses`."""
    if part is None:
        return {}
    if not isinstance(part, dict) or (isinstance(part, Members) and part.repeated) or len(part) > _MOST_INPUTS:
        raise BadMessageError(f"{name} must be an object with at most {_MOST_INPUTS} keys, each once")
    return part
