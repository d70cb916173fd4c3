"""Tells when two definitions differ only in ways that say nothing. Stores keep these hashes, so they never change."""

import hashlib
import re
from typing import NamedTuple

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_ORDERLESS = re.compile(rb'("(?:required|enum|type)":\[)((?:%b|[^][{}"]++)*+)(?=\])' % _STRING)
_PROSE = re.compile(rb'"(?:description|title|instructions)":%b' % _STRING)
_items = re.compile(rb"%b|[^,]++" % _STRING).findall
_NUMBER = re.compile(rb"[0-9]++(?:[.,][0-9]++)*+")


class Likeness(NamedTuple):
    """`form` ignores the order of `required`, `enum` and `type`. `gist` also ignores which numbers the prose has."""

    form: str
    gist: str


def likeness(canonical_text: bytes) -> Likeness:
    form = _ORDERLESS.sub(lambda found: found[1] + b",".join(sorted(_items(found[2]))), canonical_text)
    gist = _PROSE.sub(lambda found: _NUMBER.sub(b"0", found[0]), form)
    return Likeness(hashlib.sha256(form).hexdigest()[:32], hashlib.sha256(gist).hexdigest()[:32])
