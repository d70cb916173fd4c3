"""Tells which era a POST is of, and holds it to that era's rules for headers."""

from collections.abc import Mapping

from ...api import replies
from ...api.calls import STATELESS
from ...protocol import revisions
from ...protocol.headers import SESSION, VERSION, first_mismatch, mismatch_message
from ...protocol.messages import META, Message
from .exchange import RejectedError


def is_stateless(message: Message, headers: Mapping[str, str]) -> bool:
    return revisions.is_stateless(headers.get(VERSION, "")) or (
        f"{META}protocolVersion" in message.meta and SESSION not in headers
    )


def check_stateless(message: Message, headers: Mapping[str, str]) -> None:
    if message.kind == "response":
        raise RejectedError(400, f"from {STATELESS} a client sends no responses")
    if message.kind == "notification":
        if headers.get("mcp-method", message.method) != message.method:
            raise RejectedError(400, mismatch_message("Mcp-Method"), replies.HEADER_MISMATCH)
        return
    if (revision := message.revision) is None or f"{META}clientCapabilities" not in message.meta:
        reason = f"params._meta needs {META}protocolVersion and {META}clientCapabilities"
        raise RejectedError(400, reason, replies.INVALID_PARAMS)
    if header := first_mismatch(message, revision, headers):
        raise RejectedError(400, mismatch_message(header), replies.HEADER_MISMATCH)
    if not revisions.is_stateless(revision) and revision not in revisions.WITH_SESSIONS:
        facts = {"supported": [STATELESS], "requested": revision.encode(errors="replace").decode()}
        raise RejectedError(400, "unsupported protocol version", revisions.UNSUPPORTED, data=facts)


def check_session_revision(headers: Mapping[str, str], agreed: str | None = None) -> None:
    if VERSION in headers and headers[VERSION] not in (*revisions.WITH_SESSIONS, agreed):
        known = ", ".join(revisions.WITH_SESSIONS)
        raise RejectedError(400, f"the MCP-Protocol-Version header names no revision that has sessions ({known})")
