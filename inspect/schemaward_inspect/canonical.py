"""The ways JSON is written out: compact for plans and listings, canonical for digests."""

import hashlib
import json

_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_SORTED = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False, sort_keys=True)


def _utf8(text: str) -> bytes:
    # Only a lone surrogate can fail to encode, and its backslash form is also its JSON escape.
    return text.encode("utf-8", "backslashreplace")


def _whole_as_integer(literal: str) -> float:
    return int(literal[:-2]) if literal.endswith(".0") else float(literal)


def compact(value: object) -> bytes:
    return _utf8(_COMPACT.encode(value))


def canonical(value: object) -> bytes:
    """The form that docs/reference/digests.md fixes. Operators store digests of it, so it never changes."""
    text = _SORTED.encode(value)
    if ".0" in text:
        text = _SORTED.encode(json.loads(text, parse_float=_whole_as_integer))
    return _utf8(text)


def digest(value: object) -> str:
    return digest_of_bytes(canonical(value))


def digest_of_bytes(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()
