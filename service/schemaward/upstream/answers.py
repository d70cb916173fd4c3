"""Reads a remote server's answers: a JSON body, an event stream, or the reason for an HTTP error."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from http.client import responses

import httpx2

from ..api.errors import NotRunError, ServerError
from ..mcp.messages import Id, encoded
from .events import Event, EventReader
from .http_client import chunks_of

OLD_TRANSPORT = (
    "the server speaks only the old HTTP+SSE transport; ask for its Streamable HTTP URL, which often ends in /mcp"
)
LONGEST_ERROR = 1 << 16
_LOST_SESSION = re.compile(
    rb'(?i)\b(no valid|invalid|missing|unknown) session[ -]?id|"(bad request: )?session not found'
)
_LOST_SESSION_BY_SDK = re.compile(
    rb'(?i)"message"\s*:\s*"(bad request: )?(no valid session id provided|session not found)"'
)
_HINTS = {
    401: "; it wants a login, or a header from the environment",
    403: "; the credentials lack a permission",
    404: "; check the URL",
    405: "; check the URL",
}


Holds = Callable[[int], None]


def _uncounted(size: int) -> None:
    """For what is small anyway."""


def content_type(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", "").partition(";")[0].strip().lower())


async def body_of(response: httpx2.Response, cap: int, timeout_s: float, holds: Holds = _uncounted) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(timeout_s), aclosing(chunks_of(response)) as chunks:
            async for chunk in chunks:
                body += chunk
                holds(len(body))
                if len(body) > cap:
                    raise ServerError(f"the server's answer is over {cap} bytes (limits.result_bytes)")
    except TimeoutError:
        raise _too_slow(timeout_s) from None
    return bytes(body)


async def events_of(
    response: httpx2.Response, reader: EventReader, timeout_s: float, holds: Holds = _uncounted
) -> AsyncGenerator[Event, None]:
    """A stream may be silent for long, but an event that has begun must end within `timeout_s`."""
    loop, deadline = asyncio.get_running_loop(), None
    held = 0
    reader.reconnect()
    async with aclosing(chunks_of(response)) as chunks:
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    chunk = await anext(chunks, None)
            except TimeoutError:
                raise _too_slow(timeout_s) from None
            if chunk is None:
                return
            for event in (events := reader.feed(chunk)):
                yield event
            holds(held := (len(chunk) + (0 if events else held)) * reader.mid_event)
            deadline = (deadline if deadline and not events else loop.time() + timeout_s) if reader.mid_event else None


def is_mcp_error(body: bytes) -> bool:
    return b'"jsonrpc"' in body and bool(re.search(rb'"error"\s*:\s*\{', body))


def says_session_is_lost(status: int, body: bytes, request_id: Id | None) -> bool:
    """An error that answers the request itself may come after the tool has run, unless it has an SDK's very words.

    Servers that follow the TypeScript SDK's examples say it with a 400.
    """
    if status not in (400, 404):
        return False
    own_id = rb'"id"\s*:\s*%b\s*[,}]' % re.escape(encoded(request_id))
    if request_id is not None and is_mcp_error(body) and re.search(own_id, body):
        return bool(_LOST_SESSION_BY_SDK.search(body))
    return status == 404 or bool(_LOST_SESSION.search(body))


def http_error(response: httpx2.Response) -> ServerError:
    status, wait = response.status_code, response.headers.get("retry-after", "")
    hint = f"; ask again in {wait[:9]} s" if wait.isascii() and wait.isdigit() else _HINTS.get(status, "")
    kind = NotRunError if 400 <= status < 500 and status != 408 else ServerError
    return kind(f"the server answered HTTP {status} {responses.get(status, '')}".strip() + hint)


def _too_slow(timeout_s: float) -> ServerError:
    return ServerError(f"the server took over {timeout_s:g} s to send one message (limits.request_ms)")
