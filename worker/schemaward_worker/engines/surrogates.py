"""Lets the pattern engine, which reads only UTF-8, judge text with lone surrogates as JavaScript would.

Each surrogate is swapped for one of the last 2,048 private-use code points, which `.`, `\\S` and `\\p{L}` already treat
alike. The pattern is changed to suit wherever it tells the two apart: in ranges, escapes and two categories.
"""

import re

_FIRST, _LAST = 0xD800, 0xDFFF
_STAND_INS = 0x10F800
_SHIFT = _STAND_INS - _FIRST
_TO_STAND_INS = {code: code + _SHIFT for code in range(_FIRST, _LAST + 1)} | dict.fromkeys(
    range(_STAND_INS, 0x110000), _STAND_INS - 1
)
_PRIVATE = "\ue000-\uf8ff\U000f0000-\U000ffffd\U00100000-\U0010f7ff"
_NOT_PRIVATE = "\\x00-\ud7ff\uf900-\U000effff\U000ffffe\U000fffff\U0010f800-\U0010ffff"
_CATEGORIES = {
    f"\\{letter}{{{prefix}{name}}}": members
    for names, inside, outside in (
        (("Cs", "Surrogate"), "\U0010f800-\U0010ffff", "\\x00-\U0010f7ff"),
        (("Co", "Private_Use"), _PRIVATE, _NOT_PRIVATE),
    )
    for name in names
    for prefix in ("", "gc=", "General_Category=")
    for letter, members in (("p", inside), ("P", outside))
}

_HEX = "[0-9a-fA-F]"
_PAIR = rf"\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
_PLAIN_ATOM = rf"{_PAIR}|\\u{_HEX}{{4}}|\\x{_HEX}{{2}}|\\c[a-zA-Z]|\\.|."
_ATOMS = {False: _PLAIN_ATOM, True: rf"\\u\{{{_HEX}+\}}|\\[pP]\{{[^}}]*\}}|{_PLAIN_ATOM}"}
_TOKENS = {flag: re.compile(rf"(\[\^?)((?:\\.|[^\]\\])*)\]|{atom}", re.DOTALL) for flag, atom in _ATOMS.items()}
_MEMBERS = {flag: re.compile(rf"({atom})(?:-({atom}))?", re.DOTALL) for flag, atom in _ATOMS.items()}


def with_stand_ins(text: str) -> str:
    return text.translate(_TO_STAND_INS)


def with_stand_ins_pattern(pattern: str, *, unicode: bool) -> str:
    def token(found: re.Match[str]) -> str:
        if found[1]:
            return found[1] + _MEMBERS[unicode].sub(_member, found[2]) + "]"
        members = _MEMBERS[unicode].sub(_member, found[0])
        return found[0] if members == found[0] else f"[{members}]"

    return _TOKENS[unicode].sub(token, pattern)


def _code(atom: str) -> int:
    """The code point of an atom, or 0 if it is surely below the surrogates."""
    if not atom.startswith("\\u") or len(atom) == 2:
        return ord(atom[-1]) if len(atom) <= 2 else 0
    if len(atom) == 12 and atom[6] == "\\":
        return 0x10000 + ((int(atom[2:6], 16) - _FIRST) << 10) + int(atom[8:], 16) - 0xDC00
    return int(atom[2:].strip("{}"), 16)


def _member(found: re.Match[str]) -> str:
    """One character or range of a class, with stand-ins exactly where it had surrogates."""
    low, high = _code(found[1]), _code(found[2] or found[1])
    if high < _FIRST:
        return _CATEGORIES.get(found[0], found[0])
    parts = [f"{found[1]}-\ud7ff"] if low < _FIRST else []
    if low <= _LAST:
        parts.append(f"{chr(max(low, _FIRST) + _SHIFT)}-{chr(min(high, _LAST) + _SHIFT)}")
    elif high < _STAND_INS:
        return found[0]
    if high > _LAST:
        parts.append(f"{chr(min(max(low, _LAST + 1), _STAND_INS - 1))}-{chr(min(high, _STAND_INS - 1))}")
    return "".join(parts)
