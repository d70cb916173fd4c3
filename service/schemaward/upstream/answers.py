"""Reads a remote server's answers within bounds: a JSON body, an event stream, or the reason for an HTTP error."""

import asyncio
import re
import zlib
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from http.client import responses
from time import monotonic

import aiohttp
from aiohttp import ClientResponse

from schemaward_inspect.text import shown

from ..api.errors import NotRunError, ServerError
from ..protocol.events import EventReader
from ..protocol.messages import Id, id_of
from ..shares.account import Account
from ..shares.memory import NO_ROOM, Holding
from .http_client import broken
from .upstream import Incoming, weight

OLD_TRANSPORT = (
    "the server speaks only the old HTTP+SSE transport; ask for its Streamable HTTP URL, which often ends in /mcp"
)
EVENTS = "text/event-stream"
LONGEST_ERROR = 1 << 16
_INFLATED_AT_ONCE = 1 << 18
# More than this in one read is a backlog, which is read in turns.
_FREE_EVENTS, _FREE_BYTES = 2, 1 << 13
_LOST_SESSION = re.compile(
    rb'(?i)\b(no valid|invalid|missing|unknown) session[ -]?id|"(bad request: )?session not found|\bnot initiali[sz]ed'
)
_LOST_SESSION_BY_SDK = re.compile(
    rb'(?i)"message"\s*:\s*"(bad request: |unauthorized: )?(no valid session id provided|session not found)"'
)
_ID = re.compile(rb'"id"\s*:\s*("(?:[^"\\]|\\.)*+"|[-+.\deE]+)')
_HINTS = {
    401: "; it wants a login, or a header from the environment",
    403: "; the credentials lack a permission",
    404: "; check the URL",
    405: "; check the URL",
}


def content_type(response: ClientResponse) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()


async def body_of(response: ClientResponse, cap: int, timeout_s: float, account: Account) -> Incoming:
    """A tool may take long after the response's head, so `timeout_s` counts from the body's first byte."""
    holding = account.holding()
    if response.content.is_eof() and not response.content.exception() and "content-encoding" not in response.headers:
        body = response.content.read_nowait()  # it has all come, as it usually has
        _charge(holding, len(body), cap)
        return Incoming(body, holding)
    pieces = bytearray()
    try:
        async with asyncio.timeout(None) as limit, aclosing(_chunks_of(response, account)) as chunks:
            async for chunk in chunks:
                if not pieces:
                    limit.reschedule(asyncio.get_running_loop().time() + timeout_s)
                _charge(holding, len(pieces) + len(chunk), cap)
                pieces += chunk
    except TimeoutError:
        raise _too_slow(timeout_s) from None
    return Incoming(bytes(pieces), holding)


async def reason_of(response: ClientResponse, cap: int, timeout_s: float, account: Account) -> Incoming:
    """The body of an HTTP error, or an empty one if it cannot be had in time."""
    with suppress(ServerError, TimeoutError):
        async with asyncio.timeout(timeout_s):
            return await body_of(response, cap, timeout_s, account)
    return Incoming(b"", None)


async def messages_of(
    response: ClientResponse, reader: EventReader, timeout_s: float, account: Account
) -> AsyncGenerator[Incoming, None]:
    """A stream may be silent for long, but an event that has begun must end within `timeout_s`."""
    loop, deadline, begun, turn_ends = asyncio.get_running_loop(), None, account.holding(), 0.0
    try:
        async with aclosing(_chunks_of(response, account)) as chunks:
            while chunk := await (_before(deadline, chunks, timeout_s) if deadline else anext(chunks, None)):
                events = reader.feed(chunk)
                is_backlog, has_ended_one = len(events) > _FREE_EVENTS, bool(events)
                begun.force(min(begun.size, reader.size))
                events.reverse()
                while events:
                    if is_backlog and monotonic() > turn_ends:
                        turn_ends = await account.turn(of_server=True)
                    if events[-1].kind == b"endpoint":
                        raise NotRunError(OLD_TRANSPORT)
                    if events[-1].kind == b"message":
                        yield _charged(events.pop().data, account)
                    else:
                        events.pop()
                if reader.size:
                    _charge(begun, reader.size, reader.size)
                    deadline = deadline if deadline and not has_ended_one else loop.time() + timeout_s
                else:
                    deadline = None
    finally:
        reader.reconnect()
        begun.force(0)


async def _before(deadline: float, chunks: AsyncGenerator[bytes, None], timeout_s: float) -> bytes | None:
    try:
        async with asyncio.timeout_at(deadline):
            return await anext(chunks, None)
    except TimeoutError:
        raise _too_slow(timeout_s) from None


async def _chunks_of(response: ClientResponse, account: Account) -> AsyncGenerator[bytes, None]:
    """Compression is not asked for. Where it comes anyway, it is undone a little at a time."""
    encoding = response.headers.get("content-encoding", "identity").lower()
    if re.search(r"\b(br|zstd|compress)\b|(gzip|deflate).*,|,.*(gzip|deflate)", encoding):
        raise ServerError(f"the server's answer is compressed with {shown(encoding)}, which was not asked for")
    is_compressed, inflater = encoding in ("gzip", "x-gzip", "deflate"), None
    while True:
        try:
            chunk = await response.content.read(1 << 16)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise broken(response.url, error) from None
        if not chunk:
            return
        if len(chunk) > _FREE_BYTES:
            await account.turn(of_server=True)
        if not is_compressed:
            yield chunk
        elif inflater is None:
            # Some servers send deflate without its zlib header, whose first byte ends in 8.
            is_raw = encoding == "deflate" and chunk[0] & 15 != 8 and not chunk.startswith(b"\x1f")
            inflater = zlib.decompressobj(-zlib.MAX_WBITS if is_raw else zlib.MAX_WBITS | 32)
        while inflater:
            try:
                inflated = inflater.decompress(chunk, _INFLATED_AT_ONCE)
            except zlib.error:
                raise ServerError("the server's answer is not the gzip that it claims") from None
            if inflater.unused_data:
                raise ServerError("the server's answer goes on after its gzip ends")
            if not inflated:
                break
            yield inflated
            await account.turn(of_server=True)
            chunk = inflater.unconsumed_tail


def _charged(data: bytes, account: Account) -> Incoming:
    _charge(holding := account.holding(), len(data), len(data))
    return Incoming(data, holding)


def _charge(holding: Holding, size: int, cap: int) -> None:
    if size > cap:
        raise ServerError(f"the server's answer is over {cap} bytes (limits.result_bytes)")
    if not holding.resize(weight(size)):
        raise ServerError(f"the server's answer was dropped: {NO_ROOM}")


def is_mcp_error(body: bytes) -> bool:
    return b'"jsonrpc"' in body and bool(re.search(rb'"error"\s*:\s*\{', body))


def says_session_is_lost(status: int, body: bytes, request_id: Id | None, *, token_is_new: bool) -> bool:
    """An error that answers the request itself may come after the tool has run, unless it has an SDK's very words.

    Servers that follow the TypeScript SDK's examples say it with a 400. A 401 says it if the token was just issued.
    """
    if status not in (400, 404) and not (status == 401 and token_is_new):
        return False
    start = body[:LONGEST_ERROR]
    if request_id is not None and is_mcp_error(body) and _has_id(start + body[-LONGEST_ERROR:], request_id):
        return bool(_LOST_SESSION_BY_SDK.search(start))
    return status != 400 or bool(_LOST_SESSION.search(start))


def _has_id(text: bytes, request_id: Id) -> bool:
    """A server may escape an id in its own way, or echo 1 as "1". It comes before the error, or after it."""
    ids = _ID.findall(text)
    return any(str(id_of(each)) == str(request_id) for each in (*ids[:1], *ids[-1:]))


def is_turned_away(status: int) -> bool:
    return 400 <= status < 500 and status != 408


def http_error(response: ClientResponse) -> ServerError:
    status, wait = response.status, response.headers.get("retry-after", "")
    hint = f"; ask again in {wait[:9]} s" if wait.isascii() and wait.isdigit() else _HINTS.get(status, "")
    kind = NotRunError if is_turned_away(status) else ServerError
    return kind(f"the server answered HTTP {status} {responses.get(status, '')}".strip() + hint)


def _too_slow(timeout_s: float) -> ServerError:
    return ServerError(f"the server took over {timeout_s:g} s to send one message (limits.request_ms)")
