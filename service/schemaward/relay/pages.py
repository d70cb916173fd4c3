"""Requests of our own to a server, and the gathering of a listing's pages within bounds."""

import asyncio
import re
from typing import NamedTuple

from schemaward_inspect.text import shown
from schemaward_worker.jsontext.outline import Members, source

from ..api.callers import Caller
from ..api.errors import ServerError
from ..api.replies import INVALID_PARAMS
from ..config.settings import Limits
from ..protocol.messages import (
    META,
    BadMessageError,
    Message,
    Params,
    encoded,
    envelope,
    given,
    inside,
    number,
    short_string,
)
from .peer import Host
from .requests import Lost, Request

LISTING_S = 60
_BORROWED = tuple(f"{META}{key}" for key in ("protocolVersion", "clientCapabilities", "clientInfo"))
_NO_SUCH_CURSOR = re.compile(r"(?=.*cursor).*(invalid|unknown|bad|malformed)", re.IGNORECASE | re.DOTALL)


class ErrorResponseError(ServerError):
    def __init__(self, method: str, response: Message) -> None:
        self.error = source(response.members.get("error", b"null"))
        self.code = response.error_code
        self.said = short_string(inside(response.members, "error").get("message")) or ""
        text = self.error[:400].decode(errors="replace")
        super().__init__(f"the server answered {method} with an error: {shown(text, 300)}")


class Asking(NamedTuple):
    """The params of a request of ours, its revision if it says one, and the caller that it is made for."""

    params: Params
    revision: str | None = None
    caller: Caller | None = None


class Pages(NamedTuple):
    """`text` is a JSON array of the pages, each as the server wrote it. `ttl_s` is the shortest that any gave."""

    text: bytes
    ttl_s: float | None
    holdings: list[object]


def borrowed(params: Params) -> Params:
    """From 2026-07-28 each request says who asks and in which revision, so ours take that from one of the host's."""
    meta = inside(params, "_meta")
    kept = {key: text for key in _BORROWED if key in meta and len(text := source(meta[key])) < 1 << 16}
    return {"_meta": kept} if kept else {}


def first_page(members: Params) -> Params:
    """The params of a host's request for a list that comes as one page."""
    params = inside(members, "params")
    if given(params, "cursor") not in (None, b'""'):
        raise BadMessageError("unknown cursor: the whole list comes as one page")
    return {key: part for key, part in params.items() if key != "cursor"}


async def ask_own(host: Host, method: str, asking: Asking) -> Message:
    """It waits among the host's, under an id that no host can know. Raises ServerError unless there is a result."""
    own = Request(None, method)
    own.revision, own.caller = asking.revision, asking.caller
    response = await host.ask(own, envelope(method=encoded(method), params=asking.params))
    if isinstance(response, Lost):
        raise ServerError(response.reason)
    if response.is_error:
        raise ErrorResponseError(method, response)
    return response


async def gather_pages(host: Host, asking: Asking, limits: Limits, kind: str = "tools") -> Pages:
    try:
        async with asyncio.timeout(LISTING_S):
            return await _gather(host, asking, limits, kind)
    except TimeoutError:
        raise ServerError(f"the server did not list its {kind} within {LISTING_S} s") from None


async def _gather(host: Host, asking: Asking, limits: Limits, kind: str) -> Pages:
    pages: dict[bytes, float | None] = {}
    holdings = []
    cursor, size = None, 0
    while True:
        try:
            params = {**asking.params, "cursor": cursor} if cursor else asking.params
            response = await ask_own(host, f"{kind}/list", asking._replace(params=params))
        except ErrorResponseError as error:
            # An empty cursor is a legal one, but some servers mean by it that there is no more.
            if cursor == b'""' and (error.code == INVALID_PARAMS or _NO_SUCH_CURSOR.match(error.said)):
                break
            raise
        page = b"null" if response.result is None else response.result
        if (text := source(page)) in pages:  # it ignores cursors, or starts over
            break
        members = page if isinstance(page, Members) else {}
        pages[text], size = number(members.get("ttlMs")), size + len(text)
        holdings.append(response.holding)
        if size > limits.list_bytes:
            raise ServerError(f"the server's listing is over {limits.list_bytes} bytes (limits.list_bytes)")
        if (following := given(members, "nextCursor")) is None:
            break
        if len(pages) > limits.tools_per_server:
            raise ServerError("the server's listing does not end: it has too many pages")
        cursor = source(following)
    ttl_ms = min((each for each in pages.values() if each is not None), default=None)
    return Pages(b"[%b]" % b",".join(pages), None if ttl_ms is None else ttl_ms / 1000, holdings)
