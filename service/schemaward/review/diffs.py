"""Shows how a tool's definition has changed, with nothing in it that a reader could miss or a terminal act on."""

import json
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher

from schemaward_inspect.text import Step

from ..store.approvals import Change

# Python counts these as printable, and they show as nothing: fillers, joiners, variation selectors and a blank.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U000e0100-\U000e01ef]"
)
_SPELLING = re.compile("[\ufe00-\ufe0f\U000e0000-\U000e007f\U000e0100-\U000e01ef]{2,}")
# A long run of spaces could push text out of sight.
_SPACES = re.compile(" {16,}")
_CONTEXT = 2
_MOST_ALIGNED = 2000
_Path = tuple[Step, ...]


def visible(text: str) -> str:
    """Never cut short. Tags and variation selectors that spell a text are followed by that text."""
    text = _SPELLING.sub(lambda run: f"{run[0]}<hidden text: {_json(_spelt(run[0]))}>", text)
    marked = (char if char.isprintable() and not _BLANK.match(char) else f"<U+{ord(char):04X}>" for char in text)
    return _SPACES.sub(lambda run: f"<{len(run[0])} spaces>", "".join(marked))


def _spelt(run: str) -> str:
    """A tag mirrors an ASCII character. The 256 variation selectors are used as the bytes of UTF-8."""
    codes = (
        code - 0xFE00 if code < 0xFE10 else code - 0xE0100 + 16 if code >= 0xE0100 else code - 0xE0000
        for code in map(ord, run)
    )
    return bytes(codes).decode(errors="replace")


def compared(change: Change, texts: Mapping[str, bytes]) -> list[tuple[bytes | None, bytes | None]]:
    """Each unreviewed definition beside an approved one, or the approved one beside nothing."""
    before = texts[change.before[0]] if change.before else None
    removal = [(before, None)] * (change.change == "removed")
    return [*((before, texts[each]) for each in (*change.new, *change.gone)), *removal]


def differences(before: bytes | None, after: bytes | None) -> Iterator[tuple[_Path, list[str], list[str]]]:
    """Each place that differs, with its lines before and after."""
    old, new = (dict(_leaves(json.loads(text), ())) if text else {} for text in (before, after))
    for path in dict.fromkeys([*new, *old]):
        if (gone := old.get(path, [])) != (come := new.get(path, [])):
            yield path, gone, come


def hunks(before: bytes | None, after: bytes | None) -> Iterator[tuple[str, ...]]:
    """The lines for each place that differs."""
    for path, gone, come in differences(before, after):
        place = "".join("/" + visible(str(step).replace("~", "~0").replace("/", "~1")) for step in path)
        lines = [f"{sign} {visible(line)}" for sign, line in _aligned(gone, come)]
        yield (f"{lines[0][:2]}{place}: {lines[0][2:]}",) if len(lines) == 1 else (f"  {place}:", *lines)


def _leaves(value: object, path: _Path) -> Iterator[tuple[_Path, list[str]]]:
    """A text is split at its line ends, which stay in sight. A list of plain values has a line for each."""
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _leaves(member, (*path, key))
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for index, item in enumerate(value):
            yield from _leaves(item, (*path, index))
    elif isinstance(value, list) and len(value) > 8:
        yield path, ["[", *(f"  {_json(item)}" for item in value), "]"]
    elif isinstance(value, str):
        yield path, [_json(line) for line in re.findall("[^\n]*\n|[^\n]+", value) or [""]]
    else:
        yield path, [_json(value)]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _aligned(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    if len(old) + len(new) > _MOST_ALIGNED or not old or not new:  # aligning takes quadratic time, or worse
        yield from [("-", line) for line in old] + [("+", line) for line in new]
        return
    for number, group in enumerate(SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)):
        yield from [(" ", "...")] * bool(number)
        for kind, old_from, old_to, new_from, new_to in group:
            yield from ((" " if kind == "equal" else "-", line) for line in old[old_from:old_to])
            yield from (("+", line) for line in new[new_from:new_to] if kind != "equal")
