"""The shapes of the tasks extension, `io.modelcontextprotocol/tasks`."""

import json
from contextlib import suppress
from typing import Any

from schemaward_worker.jsontext.outline import Outline, outline

from ..api import replies
from ..api.answers import member_json
from .messages import META, BadMessageError, Keys, Params, inside, number, short_string

EXTENSION = f"{META}tasks"
MISSING_CAPABILITY = -32021
NOT_DECLARED = replies.error(
    MISSING_CAPABILITY,
    f"this needs the request to declare the {EXTENSION} extension",
    {"requiredCapabilities": {"extensions": {EXTENSION: {}}}},
)
# What a host might act on. A task's first word has none of it.
PAYLOAD = ("result", "error", "inputRequests", "requestState", "structuredContent")
STATE = Keys("taskId", "status", "resultType", *PAYLOAD)
FILTER = Keys("taskIds")
_SHORTEST_KEPT_S, _LONGEST_KEPT_S = 3600, 30 * 86_400
_MOST_IDS, _LONGEST_ID = 256, 1 << 16


def is_declared(request: Params) -> bool:
    capabilities = inside(inside(inside(request, "params"), "_meta"), f"{META}clientCapabilities")
    return inside(capabilities, "extensions").get(EXTENSION, b"null") != b"null"


def id_in(state: Params) -> str:
    if (task_id := short_string(state.get("taskId"), _LONGEST_ID)) is None:
        raise BadMessageError("a task needs a string as its taskId")
    return task_id


def ids_in(part: Outline) -> list[str]:
    """A subscription's `taskIds`."""
    with suppress(ValueError, RecursionError):
        ids = json.loads(part) if isinstance(part, bytes) and len(part) <= _LONGEST_ID else None
        if isinstance(ids, list) and len(ids) <= _MOST_IDS and all(isinstance(each, str) for each in ids):
            return ids
    raise BadMessageError(f"taskIds must be an array of at most {_MOST_IDS} strings")


def kept_for_s(state: Params) -> float:
    """A `ttlMs` of null means for ever."""
    ttl_ms = number(state.get("ttlMs"))
    return _LONGEST_KEPT_S if ttl_ms is None else min(max(ttl_ms / 1000, _SHORTEST_KEPT_S), _LONGEST_KEPT_S)


def without_payload(state: Params) -> dict[str, Outline]:
    return {key: part for key, part in state.items() if key not in PAYLOAD}


def ended_with(state: Params, reply: Any) -> Params:
    """The task, with a refusal in place of what it held. Only a JSON-RPC error makes a task `failed`."""
    refusal = outline(member_json(reply), {})
    assert isinstance(refusal, dict)
    return without_payload(state) | {"status": b'"completed"' if "result" in refusal else b'"failed"'} | refusal
