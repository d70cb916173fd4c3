"""Asks a server for its tools, and gathers the pages within bounds."""

import re
from typing import NamedTuple

from schemaward_worker.jsontext.outline import Members, source

from ..api.errors import ServerError
from ..api.replies import INVALID_PARAMS
from ..config.settings import Limits
from .messages import Params, given, number
from .own_requests import ErrorResponseError, OwnRequests
from .tasks import Flow, Signal, Tasks

LISTING_S = 60
_NO_SUCH_CURSOR = re.compile(r"(?=.*cursor).*(invalid|unknown|bad|malformed)", re.IGNORECASE | re.DOTALL)


class Pages(NamedTuple):
    """`text` is a JSON array of the pages, each as the server wrote it. `ttl_s` is the shortest that any gave."""

    text: bytes
    ttl_s: float | None


def gather_pages(tasks: Tasks, own: OwnRequests, params: Params, revision: str | None, limits: Limits) -> Flow[Pages]:
    answered = Signal()
    timer = tasks.later(
        LISTING_S, lambda: tasks.fire(answered, f"the server did not list its tools within {LISTING_S} s")
    )
    pages: dict[bytes, float | None] = {}
    cursor, size = None, 0
    try:
        while True:
            try:
                page = yield from own.ask(
                    "tools/list", {**params, "cursor": cursor} if cursor else params, revision, answered
                )
            except ErrorResponseError as error:
                # An empty cursor is a legal one, but some servers mean by it that there is no more.
                if cursor == b'""' and (error.code == INVALID_PARAMS or _NO_SUCH_CURSOR.match(error.said)):
                    break
                raise
            if (text := source(page)) in pages:  # it ignores cursors, or starts over
                break
            members = page if isinstance(page, Members) else {}
            pages[text], size = number(members.get("ttlMs")), size + len(text)
            if size > limits.list_bytes:
                raise ServerError(f"the server's listing is over {limits.list_bytes} bytes (limits.list_bytes)")
            if (following := given(members, "nextCursor")) is None:
                break
            if len(pages) > limits.tools_per_server:
                raise ServerError("the server's listing does not end: it has too many pages")
            cursor = source(following)
    finally:
        tasks.cancel(timer)
    ttl_ms = min((each for each in pages.values() if each is not None), default=None)
    return Pages(b"[%b]" % b",".join(pages), None if ttl_ms is None else ttl_ms / 1000)
