"""Finds and digests what a server says besides its tools: its instructions, its prompts and its skills."""

import base64
from contextlib import suppress
from typing import Any

from schemaward_inspect.canonical import canonical, compact, digest_of_bytes
from schemaward_inspect.findings import finding
from schemaward_inspect.hidden import hidden_text, may_have_invisible
from schemaward_inspect.keys import folded
from schemaward_inspect.likeness import likeness
from schemaward_inspect.shown.mend import mend_prose

from ..jsontext.decoding import UnreadableError, decode, limit_depth, text_of
from ..jsontext.outline import Members, outline, source
from ..protocol.frames import (
    CheckSkillFile,
    Digested,
    DigestInstructions,
    DigestList,
    SchemaRefused,
    Text,
    Unreadable,
    Valid,
)
from .envelopes import Envelope
from .listing import split_listing

_DEPTH = 64
_READ = Envelope("a result", contents=(list,))
_FILE = Envelope("a file", text=(str, type(None)), blob=(str, type(None)))


def digest_instructions(job: DigestInstructions) -> Digested:
    """The body is the result of `initialize` or `server/discover`."""
    text_of(job.body)
    result = outline(job.body, {"capabilities": {"extensions": {}}})
    if not isinstance(result, Members):
        raise UnreadableError("expected the result of initialize or server/discover")
    # Go and .NET take another letter case for the real key.
    own = {key: each for key, each in result.items() if folded(key) == "instructions"}
    is_blank = all(each in (b"null", b'""') for each in own.values())
    offers = ["prompts", "skills"]
    if isinstance(capabilities := result.get("capabilities"), Members):
        extensions = capabilities.get("extensions")
        has_skills = isinstance(extensions, Members) and "io.modelcontextprotocol/skills" in extensions
        offers = ["prompts"] * ("prompts" in map(folded, capabilities)) + ["skills"] * has_skills
    return Digested([] if is_blank else [_read(b"instructions", source(own))], b"", offers)


def digest_list(job: DigestList) -> Digested | Unreadable:
    if isinstance(listing := split_listing(job, job.member), Unreadable):
        return listing
    return Digested(
        [_read(name, text, is_skill=job.member == "skills") for name, text in listing.tools], listing.extras
    )


def check_skill_file(job: CheckSkillFile) -> Valid | SchemaRefused:
    for each in map(_FILE.read, _READ.read(decode(job.body)).get("contents", ())):
        try:
            versions = [each["text"].encode()] if each.get("text") is not None else []
            versions += [base64.b64decode(each["blob"], validate=True)] if each.get("blob") is not None else []
        except ValueError:
            raise UnreadableError("a skill's file is neither UTF-8 text nor base64") from None
        for data in versions:
            if job.digest and digest_of_bytes(data) != job.digest:
                return SchemaRefused([finding("other_file")])
            with suppress(UnicodeDecodeError):  # it is no text
                if hidden := hidden_text(data.decode()):
                    return SchemaRefused(hidden)
    return Valid(None)


def _read(name: bytes | None, text: bytes, *, is_skill: bool = False) -> Text:
    try:
        limit_depth([value := decode(text)], _DEPTH, text)
    except UnreadableError as error:
        return Text(name, text, None, [finding("unreadable_tool", reason=error.reason)])
    read = Text(name, text, digest_of_bytes(fixed := canonical(value)), [], None, likeness(fixed))
    if is_skill:
        read.files = _manifest(value)
    if may_have_invisible(text):
        read.findings, read.shown = hidden_text(value), compact(value) if mend_prose([value]) else None
    return read


def _manifest(skill: Any) -> dict[str, str]:
    """Empty unless every file has a digest."""
    files = {}
    for each in resources if type(skill) is dict and type(resources := skill.get("resources")) is list else ():
        match each:
            case {"uri": str(uri), "digest": str(digest)} if digest and (uri + digest).isprintable():
                files[uri] = digest
            case _:
                return {}
    return files
