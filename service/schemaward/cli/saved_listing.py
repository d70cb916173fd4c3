"""Reads a listing as people save it. It only scans the text: a worker is the first to build anything from it."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from schemaward_worker.jsontext.decoding import UnreadableError
from schemaward_worker.jsontext.outline import Bounds, Outline, Shape, outline, source

from ..api.errors import SchemawardError

_PAGE: Shape = {"result": {}}
_SCAN = Bounds(decoded_bytes=0, items=1 << 16, members=1 << 16)
_HOST_KEYS = re.compile(rb'"(?:mcpServers|servers)"\s*:\s*\{|^[ \t]*\[mcp_servers\b', re.MULTILINE)
_HOST_FILE = (
    "this is a host's configuration, not a listing; run `schemaward protect` on it, or check one of its servers"
)
_JSON_LINES = "this is JSON Lines; save the one line that has the tools, or put the lines in an array"


class NotAListingError(SchemawardError):
    pass


class Saved(NamedTuple):
    body: bytes
    has_more_pages: bool = False


def read_listing(data: bytes) -> Saved:
    """What cannot be read is passed on as it is, since the worker words that best."""
    with suppress(UnicodeDecodeError):
        data = data.decode(json.detect_encoding(data), "surrogatepass").encode(errors="backslashreplace")
    if (top := _opened(data)) is None:
        if not data.strip():
            raise NotAListingError("this is empty; it should hold a tools/list result")
        first, _, rest = data.strip().partition(b"\n")
        if rest.lstrip().startswith(b"{") and _opened(first) is not None:
            raise NotAListingError(_JSON_LINES)
        if _HOST_KEYS.search(data) and b'"inputSchema"' not in data:
            raise NotAListingError(_HOST_FILE)
        return Saved(data)
    if isinstance(top, dict) and "mcpServers" in top:
        raise NotAListingError(_HOST_FILE)
    if isinstance(top, dict) and "server" in top and "definitions" in top:  # what `check --json` wrote
        return Saved(b'{"tools":%b}' % source(top["definitions"]))
    items = top if isinstance(top, list) else [top]
    if items and not any(map(_is_page, items)):
        if any(isinstance(each, dict) and not each.keys().isdisjoint(("name", "inputSchema")) for each in items):
            return Saved(b'{"tools":%b}' % (data if isinstance(top, list) else b"[%b]" % data))
        if _HOST_KEYS.search(data):
            raise NotAListingError(_HOST_FILE)
    last = items[-1] if items else None
    last = last.get("result", last) if isinstance(last, dict) else None
    return Saved(data, isinstance(last, dict) and last.get("nextCursor", b"null") not in (b"null", b'""'))


def _opened(data: bytes) -> Outline | None:
    try:
        return outline(data, [_PAGE] if data.lstrip().startswith(b"[") else _PAGE, _SCAN)
    except (UnreadableError, UnicodeDecodeError):
        return None


def _is_page(item: Outline) -> bool:
    return (
        isinstance(item, dict)
        and "inputSchema" not in item
        and not item.keys().isdisjoint(("tools", "result", "error"))
    )
