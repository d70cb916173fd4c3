"""Splits a `tools/list` result, or its pages, into one text per tool. It does the same for other lists."""

import json
from codecs import BOM_UTF8

from schemaward_inspect.keys import ProtocolKeys

from ..jsontext.decoding import UnreadableError, decode, limit_depth, text_of
from ..jsontext.outline import Bounds, Members, Outline, Shape, TooManyItemsError, outline, source, string
from ..protocol.frames import Listing, SplitListing, Unreadable

_KEYS = {
    member: ProtocolKeys(member, "result", "error", "nextCursor", "resultType", "inputRequests", "ttlMs", "cacheScope")
    for member in ("tools", "prompts", "skills", "events")
}
_EXPECTED = 'expected a {0}/list result ({{"{0}": [...]}}), its JSON-RPC response, or an array of such pages'
_EXTRAS_DEPTH = 64
_SPARE_PAGES = 1024


def split_listing(job: SplitListing, member: str = "tools") -> Listing | Unreadable:
    tools: list[Outline] = []
    extras: dict[str, bytes] = {}
    for page in _pages(job, member):
        page = _members(page, member)
        if "error" in page and member not in page and "result" not in page:
            return Unreadable("malformed", "the body is a JSON-RPC error, not a listing", is_error_response=True)
        if "result" in page:
            if member in page:
                raise UnreadableError(f"the listing has both {member} and result; keep one")
            page = _members(page["result"], member)
        if not isinstance(listed := page.get(member), list):
            raise UnreadableError(_EXPECTED.format(member))
        tools += listed
        _merge_extras(extras, page, member)
    if len(tools) > job.most_tools:
        raise _too_many(f"{len(tools)} {member}", job)
    return Listing(
        [(_name(tool, "uri" if member == "skills" else "name"), source(tool)) for tool in tools],
        b"".join(b"%b:%b," % (json.dumps(key).encode(), value) for key, value in extras.items()),
    )


def _pages(job: SplitListing, member: str) -> list[Outline]:
    text_of(job.body)
    result: dict[str, Shape] = {member: [{}]}
    page: Shape = {**result, "result": result}
    data, most = job.body.removeprefix(BOM_UTF8).lstrip(b" \t\r\n"), 2 * job.most_tools + _SPARE_PAGES
    try:
        top = outline(job.body.removeprefix(BOM_UTF8), [page] if data.startswith(b"[") else page, Bounds(items=most))
    except TooManyItemsError:
        raise _too_many(f"more than {most} {member} and pages", job) from None
    return top if isinstance(top, list) else [top]


def _too_many(count: str, job: SplitListing) -> UnreadableError:
    reason = f"the listing has {count}, over the limit of {job.most_tools} (limits.tools_per_server)"
    return UnreadableError(reason, "too_large")


def _members(page: Outline, member: str) -> Members:
    if not isinstance(page, Members):
        raise UnreadableError(_EXPECTED.format(member))
    if reason := _KEYS[member].ambiguity(page, page.repeated):
        raise UnreadableError(reason)
    return page


def _merge_extras(extras: dict[str, bytes], page: Members, member: str) -> None:
    """Keep the first page's members, but let the whole be cached no longer and no wider than any page."""
    # A listing asks for no input, and a form in one would not have been vetted.
    for key in [key for key in page if key not in (member, "nextCursor", "inputRequests")]:
        text = source(page[key])
        value = decode(text)
        limit_depth([value], _EXTRAS_DEPTH, text)
        kept = extras.setdefault(key, text)
        if (key == "ttlMs" and _lifetime(value) < _lifetime(decode(kept))) or (key, value) == ("cacheScope", "private"):
            extras[key] = text


def _lifetime(ttl_ms: object) -> float:
    return ttl_ms if isinstance(ttl_ms, int | float) and not isinstance(ttl_ms, bool) else float("inf")


def _name(tool: Outline, key: str) -> bytes | None:
    name = string(tool.get(key)) if isinstance(tool, Members) and key not in tool.repeated else None
    return None if name is None else name.encode("utf-8", "surrogatepass")
