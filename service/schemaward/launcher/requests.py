"""Reads just enough of the host's lines to answer its requests when no service does. It never lets anything pass."""

import json
import signal
import sys

Id = str | float
_SMALL_BYTES, _LONGEST_ID = 1 << 16, 100
_KEYS = frozenset({"jsonrpc", "id", "method", "params", "result", "error"})
_INTERNAL_ERROR, _METHOD_NOT_FOUND = -32603, -32601
# Pairs show a repeated key, and `int` refuses NaN.
_decode = json.JSONDecoder(object_pairs_hook=tuple, parse_constant=int).decode


class HostLine:
    """`id` is None unless the relay will answer it by an id. `method` is empty for a response."""

    __slots__ = ("id", "method", "text")

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.id, self.method = _if_plain(text) or (_as_the_relay_reads(text) if text.strip() else (None, ""))


def _if_plain(text: bytes) -> tuple[Id | None, str] | None:
    """None for a line that two readers might take differently."""
    try:
        pairs = _decode(text.decode()) if len(text) <= _SMALL_BYTES else None
    except (ValueError, RecursionError):
        return None
    if type(pairs) is not tuple or len(message := dict(pairs)) < len(pairs) or not message.keys() <= _KEYS:
        return None
    method, found = message.get("method", ""), message.get("id")
    if type(method) is not str or (
        found is not None and (type(found) not in (int, str) or len(str(found)) > _LONGEST_ID)
    ):
        return None
    return found if method else None, method


def _as_the_relay_reads(text: bytes) -> tuple[Id | None, str]:
    from schemaward_worker.jsontext.scanning import finish

    from ..protocol.messages import Message, reading

    message = finish(reading(text, from_server=False))
    return message.id if message.kind == "request" else None, message.method if isinstance(message, Message) else "?"


def failure(request_id: Id, method: str, reason: str, ran: bool | None) -> bytes:
    if method == "tools/call":
        reason = f"The tool {'did not run' if ran is False else 'may have run, so the call was not repeated'}: {reason}"
    # Codex shows the error for `initialize` only if its probe was not understood.
    code = _METHOD_NOT_FOUND if method == "server/discover" and ran is False else _INTERNAL_ERROR
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": reason}}).encode()


def cancellation(request_id: Id, reason: str) -> bytes:
    params = {"requestId": request_id, "reason": reason}
    return json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}).encode()


def refuse_all(reason: str) -> int:
    """For a server that cannot be started. Hosts show the error that answers their greeting, and not standard error."""
    print(f"schemaward: {reason}", file=sys.stderr, flush=True)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(2))
    for line in map(HostLine, sys.stdin.buffer):
        if line.id is not None:
            print(failure(line.id, line.method, reason, False).decode(), flush=True)
    return 2
