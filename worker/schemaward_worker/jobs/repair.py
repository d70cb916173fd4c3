"""Replaces each string that has the wrong type, and spells a JSON value of the right one, with that value."""

import time
from contextlib import suppress
from typing import Any

from schemaward_inspect.text import Step

from ..engines.explain import mistyped
from ..engines.linking import Fault, Linked
from ..engines.reference import OutOfTimeError, Reference
from ..jsontext.decoding import UnreadableError, decode
from ..jsontext.outline import outline, source

Replacements = dict[tuple[Step, ...], bytes]


def repaired(root: Linked, text: bytes, value: Any, seconds: float) -> bytes | None:
    """None if there is nothing to repair. All the rest of `text` keeps its digits and escapes."""
    reference, found = Reference(time.process_time() + seconds), Replacements()
    with suppress(OutOfTimeError, RecursionError):
        for fault in mistyped(reference, root, value):
            if type(fault.value) is str and (spelt := _spelt(reference, fault)):
                found[fault.path] = spelt
            reference.check_time()
    return _replaced(text.removeprefix(b"\xef\xbb\xbf"), found) if found else None


def _spelt(reference: Reference, fault: Fault) -> bytes | None:
    text: bytes = fault.value.strip(" \t\r\n").encode(errors="backslashreplace")
    try:
        meant = decode(text) if text[:1].isascii() else fault.value
    except UnreadableError:
        return None
    wanted = {fault.keyword: fault.schema[fault.keyword]}
    if type(meant) is str or any(not each.path for each in mistyped(reference, wanted, meant)):
        return None
    # In JSON these can only be white space, and a message must stay on one line.
    return text.replace(b"\r", b" ").replace(b"\n", b" ")


def _replaced(text: bytes, replacements: Replacements) -> bytes:
    if () in replacements:
        return replacements[()]
    by_step: dict[Step, Replacements] = {}
    for path, spelt in replacements.items():
        by_step.setdefault(path[0], {})[path[1:]] = spelt
    opened: Any = outline(text, [None] if isinstance(next(iter(by_step)), int) else {})
    parts: Any = opened if isinstance(opened, list) else dict(opened)
    for step, inner in by_step.items():
        parts[step] = _replaced(parts[step], inner)
    return source(parts)
