"""Finds and digests what a server says besides its tools: its instructions, and its prompts' definitions."""

from schemaward_inspect.canonical import compact, digest
from schemaward_inspect.findings import finding
from schemaward_inspect.hidden import hidden_text, may_have_invisible
from schemaward_inspect.keys import folded
from schemaward_inspect.shown.mend import mend_prose

from ..jsontext.decoding import UnreadableError, decode, limit_depth, text_of
from ..jsontext.outline import Members, outline, source
from ..protocol.frames import Digested, DigestInstructions, DigestPrompts, Text, Unreadable
from .listing import split_listing

_DEPTH = 64


def digest_instructions(job: DigestInstructions) -> Digested:
    """The body is the result of `initialize` or `server/discover`."""
    text_of(job.body)
    result = outline(job.body, {"capabilities": {}})
    if not isinstance(result, Members):
        raise UnreadableError("expected the result of initialize or server/discover")
    # Go and .NET take another letter case for the real key.
    own = {key: each for key, each in result.items() if folded(key) == "instructions"}
    is_blank = all(each in (b"null", b'""') for each in own.values())
    capabilities = result.get("capabilities")
    return Digested(
        [] if is_blank else [_read(b"instructions", source(own))],
        b"",
        has_prompts=not isinstance(capabilities, Members) or "prompts" in map(folded, capabilities),
    )


def digest_prompts(job: DigestPrompts) -> Digested | Unreadable:
    if isinstance(listing := split_listing(job, "prompts"), Unreadable):
        return listing
    return Digested([_read(name, text) for name, text in listing.tools], listing.extras)


def _read(name: bytes | None, text: bytes) -> Text:
    try:
        limit_depth([value := decode(text)], _DEPTH, text)
    except UnreadableError as error:
        return Text(name, text, None, [finding("unreadable_tool", reason=error.reason)])
    read = Text(name, text, digest(value), hidden_text(value) if may_have_invisible(text) else [])
    if may_have_invisible(text) and mend_prose([value]):
        read.shown = compact(value)
    return read
