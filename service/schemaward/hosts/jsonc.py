"""Reads JSON with comments and trailing commas, and changes values in it while the rest stays as it was written."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from .known import Where

_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_GAP = re.compile(rf"(?:[ \t\r\n]+|{_COMMENT})*+", re.DOTALL)
_STRING_OR_COMMENT = re.compile(rf'"(?:[^"\\]|\\.)*+"|({_COMMENT})', re.DOTALL)
_REST_OF_LINE = re.compile(r"(?:[ \t]+|//[^\n]*|/\*.*?\*/)*+(?=\n)")
_scalar = json.JSONDecoder().raw_decode


@dataclass
class _Span:
    """A value's place. In an object, `lead` is where its key begins. `comma` is where the one after it is."""

    value: Any
    start: int
    end: int
    lead: int
    comma: int | None = None
    parts: dict[str | int, "_Span"] = field(default_factory=dict)


def loads(text: str) -> Any:
    """Raises JSONDecodeError."""
    return _parse(text).value if _GAP.fullmatch(text) is None else {}


def rewritten(text: str, changes: Mapping[Where, dict[str, Any]]) -> str:
    """With the objects at these places made equal to those given."""
    root, spans = _parse(text), []
    for where, wanted in changes.items():
        span = root
        for key in where:
            span = span.parts[key]
        spans.append((span, wanted))
    for span, wanted in sorted(spans, key=lambda each: -each[0].start):
        while edits := next(_edits(text, span, wanted), None):
            for start, end, new in sorted(edits, reverse=True):
                text = text[:start] + new + text[end:]
            span = _value(text, span.start)
    return text


def _parse(text: str) -> _Span:
    root = _value(text, _skip(text, 0))
    if (end := _skip(text, root.end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return root


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _value(text: str, start: int) -> _Span:
    if (closer := {"{": "}", "[": "]"}.get(text[start : start + 1])) is None:
        value, end = _scalar(text, start)
        return _Span(value, start, end, start)
    parts: dict[str | int, _Span] = {}
    at = _skip(text, start + 1)
    while not text.startswith(closer, at):
        lead = at
        key: str | int = len(parts)
        if closer == "}":
            key, at = _scalar(text, at)
            if not isinstance(key, str) or not text.startswith(":", at := _skip(text, at)):
                raise json.JSONDecodeError("Expecting a key and a colon", text, lead)
            if key in parts:
                raise json.JSONDecodeError("This key appears twice", text, lead)
            at = _skip(text, at + 1)
        part = parts[key] = _value(text, at)
        part.lead, at = lead, _skip(text, part.end)
        if text.startswith(",", at):
            part.comma, at = at, _skip(text, at + 1)
        elif not text.startswith(closer, at):
            raise json.JSONDecodeError("Expecting ',' delimiter", text, at)
    values = {key: part.value for key, part in parts.items()}
    return _Span(values if closer == "}" else list(values.values()), start, at + 1, start, parts=parts)


# From, to, and the text that goes there.
_Edit = tuple[int, int, str]


def _edits(text: str, span: _Span, wanted: Any) -> Iterator[list[_Edit]]:
    """Steps towards `wanted`. Each one spoils the spans, so only the first is of use."""
    if span.value is wanted or span.value == wanted:
        return
    if isinstance(span.value, dict) and isinstance(wanted, dict):
        for key, value in wanted.items():
            if key not in span.parts:
                yield _append(text, span, f"{_written(key)}: {_written(value)}")
            else:
                yield from _edits(text, span.parts[key], value)
        yield from (_remove(text, span, key) for key in span.parts if key not in wanted)
    elif isinstance(span.value, list) and isinstance(wanted, list) and span.value and wanted:
        extra = len(wanted) - len(span.value)
        if extra > 0 and wanted[extra:] == span.value:
            first = span.parts[0].start
            yield [(span.start + 1, span.start + 1, _before_first(text, first, wanted[:extra]))]
        elif extra < 0 and span.value[-extra:] == wanted:
            yield _remove(text, span, 0)
        elif extra == 0:
            for part, value in zip(span.parts.values(), wanted, strict=True):
                yield from _edits(text, part, value)
        else:
            yield [(span.start, span.end, _comments(text, span) + _written(wanted))]
    else:
        yield [(span.start, span.end, _comments(text, span) + _written(wanted))]


def _written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _indent(text: str, at: int) -> str | None:
    """None if something else is before `at` on its line."""
    before = text[text.rfind("\n", 0, at) + 1 : at]
    return None if before.strip(" \t") else before


def _before_first(text: str, first: int, items: list[Any]) -> str:
    indent, words = _indent(text, first), ", ".join(map(_written, items))
    return f"{words}, " if indent is None else f"\n{indent}{words},"


def _append(text: str, span: _Span, member: str) -> list[_Edit]:
    if not span.parts:
        return [(span.start + 1, span.start + 1, member)]
    last = next(reversed(span.parts.values()))
    after, indent = last.end if last.comma is None else last.comma + 1, _indent(text, last.lead)
    # A comment at the end of the last member's line stays with that member.
    at = rest.end() if indent is not None and (rest := _REST_OF_LINE.match(text, after)) else after
    new = (" " if indent is None else f"\n{indent}") + member
    return [(after, at, f",{text[after:at]}{new}" if last.comma is None else f"{text[after:at]}{new},")]


def _remove(text: str, span: _Span, key: str | int) -> list[_Edit]:
    part, parts = span.parts[key], list(span.parts.values())
    start, end = part.lead, part.end if part.comma is None else part.comma + 1
    kept = _comments(text, _Span(None, start, end, start))
    while text[end] in " \t":
        end += 1
    if not kept and text[end] == "\n" and (indent := _indent(text, start)) is not None:
        start, end = start - len(indent), end + 1
    edits = [(start, end, kept)]
    if part.comma is None and len(parts) > 1 and (comma := parts[-2].comma) is not None:
        edits.append((comma, comma + 1 + (text[comma + 1 : start] == " "), ""))
    return edits


def _comments(text: str, span: _Span) -> str:
    """Those inside what is about to go."""
    found = (each[1] for each in _STRING_OR_COMMENT.finditer(text, span.start, span.end) if each[1])
    return "".join(f"{comment}\n{_indent(text, span.lead) or ''}" for comment in found)
