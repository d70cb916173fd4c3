"""Reads just enough of the host's lines to answer its requests when no service does. It never lets anything pass."""

import json

_SMALL_BYTES = 1 << 16


class HostLine:
    """`id` is None unless it is a request. `method` is empty for a response."""

    __slots__ = ("id", "method", "text")

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.id: str | float | None
        try:
            message = json.loads(text.decode()) if len(text) <= _SMALL_BYTES else None
        except (ValueError, RecursionError):
            message = None
        if type(message) is dict:
            self.method, found = str(message.get("method", "")), message.get("id")
            self.id = found if self.method and type(found) in (int, str, float) else None
        else:
            self.id, self.method = _as_the_relay_reads(text) if text.strip() else (None, "")


def _as_the_relay_reads(text: bytes) -> tuple[str | float | None, str]:
    from schemaward_worker.jsontext.scanning import finish

    from ..protocol.messages import Message, reading

    message = finish(reading(text, from_server=False))
    return message.id if message.kind == "request" else None, message.method if isinstance(message, Message) else "?"


def failure(request_id: str | float, method: str, reason: str, ran: bool | None) -> bytes:
    from ..api import replies
    from ..protocol.messages import response

    is_call = method == "tools/call"
    return response(request_id, replies.lost(reason, ran) if is_call else replies.error(replies.INTERNAL_ERROR, reason))
