"""Splits a `tools/list` result, or its pages, into one text per tool."""

import json

from schemaward_inspect.shapes import ProtocolKeys

from ..jsontext.decoding import UnreadableError, decode_text, limit_depth, miscased_key, repeated_key, text_of
from ..jsontext.outline import Members, Outline, Shape, outline, source, string
from ..protocol.frames import Listing, SplitListing, Unreadable

_RESULT: dict[str, Shape] = {"tools": [{}]}
_PAGE: Shape = {**_RESULT, "result": _RESULT}
_KEYS = ProtocolKeys("tools", "result", "error", "nextCursor", "resultType", "inputRequests", "ttlMs", "cacheScope")
_EXPECTED = 'expected a tools/list result ({"tools": [...]}), its JSON-RPC response, or an array of such pages'
_EXTRAS_DEPTH = 64


def split_listing(job: SplitListing) -> Listing | Unreadable:
    text = text_of(job.body)
    top = outline(text, [_PAGE] if text.lstrip().startswith("[") else _PAGE)
    tools: list[Outline] = []
    extras: dict[str, str] = {}
    for page in top if isinstance(top, list) else [top]:
        page = _members(page)
        if "error" in page and "tools" not in page and "result" not in page:
            return Unreadable("malformed", "the body is a JSON-RPC error, not a listing", is_error_response=True)
        if "result" in page:
            if "tools" in page:
                raise UnreadableError("the listing has both tools and result; keep one")
            page = _members(page["result"])
        if not isinstance(listed := page.get("tools"), list):
            raise UnreadableError(_EXPECTED)
        tools += listed
        _merge_extras(extras, page)
    if len(tools) > job.most_tools:
        reason = f"the listing has {len(tools)} tools, over the limit of {job.most_tools} (limits.tools_per_server)"
        raise UnreadableError(reason, "too_large")
    return Listing(
        [(_name(tool), source(tool).encode()) for tool in tools],
        "".join(f"{json.dumps(key)}:{value}," for key, value in extras.items()).encode(),
    )


def _members(page: Outline) -> Members:
    if not isinstance(page, Members):
        raise UnreadableError(_EXPECTED)
    if page.repeated:
        raise repeated_key(min(page.repeated))
    if key := _KEYS.miscased(page):
        raise miscased_key(key)
    return page


def _merge_extras(extras: dict[str, str], page: Members) -> None:
    """Keep the first page's members, but let the whole be cached no longer and no wider than any page."""
    # A listing asks for no input, and a form in one would not have been vetted.
    for key in [key for key in page if key not in ("tools", "nextCursor", "inputRequests")]:
        text = source(page[key])
        value = decode_text(text)
        limit_depth([value], _EXTRAS_DEPTH, text.encode())
        kept = extras.setdefault(key, text)
        shorter = key == "ttlMs" and type(value) is int and kept.isdigit() and value < int(kept)
        if shorter or (key == "cacheScope" and value == "private"):
            extras[key] = text


def _name(tool: Outline) -> bytes | None:
    name = string(tool.get("name")) if isinstance(tool, Members) and "name" not in tool.repeated else None
    return None if name is None else name.encode("utf-8", "surrogatepass")
