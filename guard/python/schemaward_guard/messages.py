"""The SDK's messages as JSON and back, in the forms of both mcp 1 and mcp 2."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import JSONRPCMessage
from pydantic import TypeAdapter

Id = int | str
_ADAPTER: TypeAdapter[JSONRPCMessage] = TypeAdapter(JSONRPCMessage)
# mcp 1 wraps a message in a root model, sets no headers on it, and leaves out other members when it writes one.
_IS_MCP_1 = isinstance(JSONRPCMessage, type)
_INTERNAL_ERROR = -32603


def member(item: SessionMessage, name: str) -> Any:
    """It avoids `getattr`, which pydantic makes slow for a member that is missing."""
    fields = vars(item.message)
    return (vars(fields["root"]) if _IS_MCP_1 else fields).get(name)


def cancelled_id(item: SessionMessage) -> Id | None:
    return _id_in(item, "notifications/cancelled", "requestId")


def progressed_id(item: SessionMessage) -> Id | None:
    """The SDK uses a request's id as its progress token."""
    return _id_in(item, "notifications/progress", "progressToken")


def _id_in(item: SessionMessage, method: str, key: str) -> Id | None:
    if member(item, "method") != method:
        return None
    found = (member(item, "params") or {}).get(key)
    return found if isinstance(found, Id) else None


def encoded(item: SessionMessage) -> bytes:
    return _ADAPTER.dump_json(item.message, by_alias=True, exclude_none=_IS_MCP_1, exclude_unset=not _IS_MCP_1)


def decoded(text: bytes) -> SessionMessage:
    return SessionMessage(_ADAPTER.validate_json(text))


def decoded_for_server(text: bytes) -> SessionMessage:
    """pydantic writes deeper nesting than its own parser reads."""
    return SessionMessage(_ADAPTER.validate_python(json.loads(text)))


def error(request_id: Id, message: str) -> SessionMessage:
    body = {"code": _INTERNAL_ERROR, "message": message}
    return decoded(json.dumps({"jsonrpc": "2.0", "id": request_id, "error": body}).encode())


def cancellation(request_id: Id, reason: str) -> SessionMessage:
    params = {"requestId": request_id, "reason": reason}
    return decoded(json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}).encode())


def metadata_for(header: Mapping[str, Any], given: Any) -> Any:
    """What goes with a message to the server: what the host gave, as a frame's header amends it."""
    is_own = header.get("own", False)
    if _IS_MCP_1:
        return None if is_own else given
    if not is_own and "headers" not in header:
        return given
    headers = {
        name: value
        for name, value in (getattr(given, "headers", None) or {}).items()
        if name.lower() not in header.get("headers", ())
        and not (is_own and name.lower().startswith(("mcp-name", "mcp-param-")))
    } | header.get("headers", {})
    if is_own or not isinstance(given, ClientMessageMetadata):
        return ClientMessageMetadata(headers=headers)
    return dataclasses.replace(given, headers=headers)
