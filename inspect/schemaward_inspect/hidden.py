"""Finds invisible characters that can spell something: a model reads them, and a person does not see them."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from .canonical import compact
from .findings import Finding, finding
from .text import Step

# Each of these stands for a letter or a byte: the tags, and the supplement of variation selectors.
_SPELLING = "\U000e0000-\U000e0fff"
# The rest of Unicode's default-ignorable characters, which spell only in numbers.
_BLANK = (
    "\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2060-\u2065\u206a-\u206f\u3164\ufe00-\ufe0f"
    "\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
)
DIRECTION_OVERRIDES = "\u202a-\u202e\u2066-\u2069"
_RUN = re.compile(f"[{_SPELLING}{_BLANK}{DIRECTION_OVERRIDES}]+")
# A blank in Braille is printable, and a long run of spaces can push text out of sight.
_UNSEEN = re.compile(f"[{_SPELLING}{_BLANK}\u2800\ufffc]|(?<=\\S) {{8,}}")
_spells = re.compile(f"[{_SPELLING}]").search
_blanks = re.compile(f"[{_BLANK}]").findall
_has_rare_escape = re.compile(rb"\\[ubf]").search
# Pasted text brings a few strays, such as a byte order mark or a zero-width space in each heading.
_LONGEST_RUN, _MOST_STRAYS = 3, 16
_BLACK_FLAG, _TAG_OF_NUL, _CANCEL_TAG = "\U0001f3f4", 0xE0000, "\U000e007f"
_FLAGS = {"".join(chr(_TAG_OF_NUL + ord(c)) for c in code) + _CANCEL_TAG for code in ("gbeng", "gbsct", "gbwls")}
_EMOJI_STYLES = ("\ufe0e", "\ufe0f", "\u200d", "\ufe0f\u200d")
# Joiners, word breaks, direction marks and Mongolian's selectors.
_is_for_a_script = re.compile("[\u061c\u180b-\u180f\u200b-\u200f\u2060]|\u200c\u200d|\u200d\u200c").fullmatch
# No ideograph has more registered variants than this.
_is_variant = re.compile("[\ufe00-\ufe02\U000e0100-\U000e011f]").fullmatch
_ASCII = bytes(range(128))
_FIRST_JOINING_SCRIPT = "\u0590"


def escaped(json_text: str) -> str:
    """The same JSON, with an escape for whatever a person would not see. Its own line ends and indents stay."""
    text = _UNSEEN.sub(
        lambda found: "".join(f"\\u{ord(each):04x}" if each == " " else json.dumps(each)[1:-1] for each in found[0]),
        json_text,
    )
    return "".join(each if each.isprintable() or each == "\n" else json.dumps(each)[1:-1] for each in text)


def may_have_invisible(text: bytes) -> bool:
    """False for JSON text that surely holds only printable ASCII, tabs and line ends."""
    return not text.isascii() or b"\x7f" in text or bool(_has_rare_escape(text))


def hidden_text(value: Any, at: tuple[Step, ...] = ()) -> list[Finding]:
    """One finding if any keys and strings in `value` hide text, alone or together."""
    if not _RUN.search(compact(value).translate(None, _ASCII).decode()):
        return []
    strays = 0
    for path, text in _strings(value, at):
        for run in _RUN.finditer(text):
            if not _is_writing(text[max(run.start() - 1, 0) : run.start()], run[0]):
                strays += len(_blanks(run[0]))
                if _spells(run[0]) or len(run[0]) > _LONGEST_RUN or strays > _MOST_STRAYS:
                    return [finding("hidden_text", path, first=f"U+{ord(run[0][0]):04X}")]
    return []


def _is_writing(base: str, run: str) -> bool:
    """Whether emoji or some script needs these invisible characters after the character `base`."""
    if base.isascii():
        return run == "\ufe0f" and (base.isdigit() or base in ("#", "*"))  # a keycap
    kind = unicodedata.category(base)
    if _is_variant(run):
        return kind == "Sm" or unicodedata.name(base, "CJK").startswith("CJK")
    # An emoji that is newer than this Python is unassigned to it.
    if run in _EMOJI_STYLES and (kind[0] in "SP" or kind == "Cn" or base == "\u2139"):
        return True
    return run in _FLAGS if base == _BLACK_FLAG else base >= _FIRST_JOINING_SCRIPT and bool(_is_for_a_script(run))


def _strings(value: Any, path: tuple[Step, ...]) -> Iterator[tuple[tuple[Step, ...], str]]:
    if type(value) is str:
        yield path, value
    elif type(value) is dict or type(value) is list:
        for step, member in value.items() if type(value) is dict else enumerate(value):
            yield from _strings(step, (*path, step))
            yield from _strings(member, (*path, step))
