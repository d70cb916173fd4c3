"""Parses an ECMA-262 pattern: as with the `u` flag or, if only that is legal, without it.

Either way it is over code points. The commonest syntax of Python and Rust is read as its author meant.
"""

import re
from collections.abc import Callable
from typing import NoReturn

from msgspec.structs import replace

from .ranges import Ranges, complement, of, union
from .tree import (
    ANYTHING,
    END,
    LINE_ENDS,
    NOTHING_AT_ALL,
    START,
    WORD,
    Anchor,
    Backreference,
    Chars,
    Choice,
    Group,
    Look,
    Node,
    Parsed,
    Repeat,
    Sequence,
    holds,
)

# The members of the Unicode property with this name, if there is one. Only an engine has the tables.
Properties = Callable[[str], Ranges | None]

_DEEPEST = 200
# No text is this long, and Python's engine takes no larger count.
_LARGEST_COUNT = (1 << 31) - 1
_LEADING_FLAGS = re.compile(r"\(\?([ims]+)\)")
_OPENERS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|(\((?!\?)|\(\?P?<(?![=!]))", re.DOTALL)
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)(,([0-9]*))?\})(\??)")
_LOOK = re.compile(r"\?(<?)([=!])")
_MODIFIERS = re.compile(r"\?([ims]*)(?:-([ims]*))?:")
_NAMED = re.compile(r"\?(P?)<([^>]*)>")
_PYTHON_REFERENCE = re.compile(r"\?P=(\w+)\)")
_NAME = re.compile(r"<([^>]*)>")
_NUMBER = re.compile(r"[1-9][0-9]*")
_OCTAL = re.compile(r"[0-3][0-7]{0,2}|[4-7][0-7]?")
_PROPERTY = re.compile(r"([pP])\{([A-Za-z0-9_=]+)\}")
_PAIR = re.compile(r"u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_HEX = re.compile(r"x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})")
_BRACED = re.compile(r"u\{([0-9a-fA-F]+)\}")
_ESCAPE_IN_NAME = re.compile(r"\\u(?:\{([0-9a-fA-F]{1,5})\}|([0-9a-fA-F]{4}))")
_CONTROLS = {"f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
_SIMPLE_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_FOREIGN_ANCHORS = {"A": START, "z": END, "Z": END}
# The long s and the Kelvin sign are word characters where case is ignored.
_CASELESS_WORD = union((*WORD, *of("\u017f\u212a")))
_NOT_A_LINE_END = Chars(complement(LINE_ENDS))


class PatternError(Exception):
    pass


def parse(source: str, properties: Properties) -> Parsed:
    try:
        return _Parser(source, properties, unicode=True).run()
    except PatternError:
        return _Parser(source, properties, unicode=False).run()


def _single(code: int) -> Chars:
    return Chars(((code, code),))


class _Parser:
    def __init__(self, source: str, properties: Properties, *, unicode: bool) -> None:
        self.source, self.properties, self.unicode = source, properties, unicode
        self.at = self.groups = self.depth = 0
        openers = [each for each in _OPENERS.findall(source) if each] if "(" in source else []
        self.all_groups, self.has_names = len(openers), any(each != "(" for each in openers)
        self.names: dict[str, list[int]] = {}
        self.referenced: set[str] = set()
        self.open_groups: list[int] = []
        self.flags: set[str] = set()
        self.foreign: str | None = None
        self.portable = unicode

    def run(self) -> Parsed:
        if flags := self.take(_LEADING_FLAGS):
            self.flags, self.foreign = set(flags[1]), flags[0]
        tree = self.choice()
        if self.at < len(self.source):
            self.fail("a ) closes nothing")
        if self.referenced - self.names.keys():
            self.fail("a backreference names no group")
        return Parsed(tree, self.names, self.foreign, self.portable and not self.foreign and not self.names)

    def fail(self, reason: str) -> NoReturn:
        raise PatternError(reason)

    def take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self.source, self.at):
            self.at = found.end()
        return found

    def skip(self, text: str) -> bool:
        found = self.source.startswith(text, self.at)
        self.at += found * len(text)
        return found

    def next_char(self, or_else: str) -> str:
        if self.at == len(self.source):
            self.fail(or_else)
        self.at += 1
        return self.source[self.at - 1]

    def choice(self) -> Node:
        options = [self.sequence()]
        while self.skip("|"):
            options.append(self.sequence())
        return options[0] if len(options) == 1 else Choice(tuple(options))

    def sequence(self) -> Node:
        items = []
        while self.source[self.at : self.at + 1] not in ("", "|", ")"):
            if _QUANTIFIER.match(self.source, self.at):
                self.fail("nothing to repeat")
            is_group = self.source[self.at] == "(" and not _LOOK.match(self.source, self.at + 1)
            atom = self.atom()
            if type(atom) is Chars and "i" in self.flags and not is_group:
                atom = replace(atom, ignores_case=True)
            if quantifier := self.take(_QUANTIFIER):
                is_lenient = isinstance(atom, Look) and not atom.behind and not self.unicode
                if isinstance(atom, Anchor | Look) and not is_group and not is_lenient:
                    self.fail("nothing to repeat")
                atom = self.repeated(atom, quantifier)
            items.append(atom)
        return items[0] if len(items) == 1 else Sequence(tuple(items))

    def repeated(self, body: Node, quantifier: re.Match[str]) -> Repeat:
        simple, low, comma, high, lazy = quantifier.groups()
        if simple:
            return Repeat(body, *_SIMPLE_COUNTS[simple], bool(lazy))
        least, most = (min(int(each.lstrip("0")[:12] or 0), _LARGEST_COUNT) for each in (low, high or low))
        if most < least:
            self.fail("a repeat's counts are out of order")
        self.portable &= most < _LARGEST_COUNT
        return Repeat(body, least, None if comma and not high else most, bool(lazy))

    def atom(self) -> Node:
        match char := self.next_char(""):
            case "^" | "$" if "m" in self.flags:
                return Sequence((Look(_NOT_A_LINE_END, behind=char == "^", negated=True),))
            case "^" | "$":
                return START if char == "^" else END
            case ".":
                return ANYTHING if "s" in self.flags else Chars(shorthands=".")
            case "(":
                return self.group()
            case "[":
                return self.character_class()
            case "\\":
                return self.escape()
            case "{" | "}" | "]" if self.unicode:
                self.fail(f"a lone {char}")
        return _single(ord(char))

    def group(self) -> Node:
        if look := self.take(_LOOK):
            body = self.body()
            # Python's lookbehind has one fixed width.
            self.portable &= not look[1] or not (holds(body, Repeat) or holds(body, Choice))
            return Look(body, bool(look[1]), look[2] == "!")
        if modifiers := self.take(_MODIFIERS):
            added, removed, outer = modifiers[1], modifiers[2] or "", self.flags
            if len({*added, *removed}) < len(added + removed) or modifiers[0] == "?-:":
                self.fail("a group's flags repeat or are missing")
            self.portable &= modifiers[0] == "?:"
            self.flags = (outer | set(added)) - set(removed)
            body, self.flags = self.body(), outer
            return body
        if reference := self.take(_PYTHON_REFERENCE):
            self.foreign = self.foreign or "(?P=name)"
            return self.reference_to(reference[1])
        self.groups += 1
        if named := self.take(_NAMED):
            self.foreign = self.foreign or ("(?P<name>" if named[1] else None)
            self.names.setdefault(self.name(named[2]), []).append(self.groups)
        elif self.skip("?"):
            self.fail("an unknown kind of group")
        self.open_groups.append(self.groups)
        body = self.body()
        self.open_groups.pop()
        return Group(body)

    def body(self) -> Node:
        self.depth += 1
        if self.depth > _DEEPEST:
            self.fail(f"groups nest over {_DEEPEST} deep")
        body = self.choice()
        self.depth -= 1
        if not self.skip(")"):
            self.fail("a ( is not closed")
        return body

    def name(self, text: str) -> str:
        name = _ESCAPE_IN_NAME.sub(lambda found: chr(int(found[1] or found[2], 16)), text)
        if not name.replace("$", "_").isidentifier():
            self.fail("a group's name is not an identifier")
        return name

    def reference_to(self, name: str) -> Backreference:
        self.referenced.add(name)
        return Backreference(name, "i" in self.flags)

    def escape(self) -> Node:
        char = self.source[self.at : self.at + 1]
        if char in ("b", "B"):
            self.at += 1
            return Anchor("boundary" if char == "b" else "no boundary")
        if char in _FOREIGN_ANCHORS:
            self.at += 1
            self.foreign = self.foreign or f"\\{char}"
            return _FOREIGN_ANCHORS[char]
        if (number := _NUMBER.match(self.source, self.at)) and int(number[0][:9]) <= self.all_groups:
            self.at, self.portable = number.end(), False
            # Inside its own group it matches nothing, but regress can recall what a failed attempt captured.
            return (
                NOTHING_AT_ALL
                if int(number[0]) in self.open_groups
                else Backreference(int(number[0]), "i" in self.flags)
            )
        if (self.unicode or self.has_names) and self.skip("k"):
            return self.reference_to(self.name(name[1] if (name := self.take(_NAME)) else ""))
        escaped = self.character_escape(in_class=False)
        return _single(escaped) if isinstance(escaped, int) else escaped

    def character_escape(self, *, in_class: bool) -> int | Chars:
        if pair := self.take(_PAIR):
            self.portable = False  # Python reads two characters
            return 0x10000 + ((int(pair[1], 16) - 0xD800) << 10) + int(pair[2], 16) - 0xDC00
        if hexadecimal := self.take(_HEX):
            return int(hexadecimal[1] or hexadecimal[2], 16)
        if self.unicode and (braced := self.take(_BRACED)) and int(braced[1], 16) <= 0x10FFFF:
            self.portable = False
            return int(braced[1], 16)
        if self.unicode and braced:
            self.fail("a code point is too large")
        if self.unicode and (named := self.take(_PROPERTY)):
            return self.property(named[1], named[2])
        if not self.unicode and (octal := self.take(_OCTAL)):
            return int(octal[0], 8)
        char, following = self.next_char("a \\ ends the pattern"), self.source[self.at : self.at + 1]
        if char in "wW" and "i" in self.flags:
            return Chars(_CASELESS_WORD if char == "w" else complement(_CASELESS_WORD))
        if char in "dDwWsS":
            return Chars(shorthands=char)
        if char in _CONTROLS or (char == "0" and not re.match("[0-9]", following)):
            return _CONTROLS.get(char, 0)
        if char == "c" and re.match("[A-Za-z0-9_]" if in_class and not self.unicode else "[A-Za-z]", following):
            self.at, self.portable = self.at + 1, False
            return ord(following) % 32
        if in_class and char in "b-":
            return 8 if char == "b" else ord(char)
        if char not in "^$\\.*+?()[]{}|/" if self.unicode else char == "k" and self.has_names:
            self.fail("an unknown escape")
        if char == "c":  # the backslash then stands for itself
            self.at -= 1
            return ord("\\")
        return ord(char)

    def property(self, letter: str, name: str) -> Chars:
        if (members := self.properties(name)) is None:
            self.fail("an unknown property")
        self.portable = False
        return Chars(members if letter == "p" else complement(members))

    def character_class(self) -> Chars:
        negated = self.skip("^")
        members: list[int | Chars] = []
        while not self.skip("]"):
            first = self.class_member()
            if self.source.startswith("-]", self.at) or not self.skip("-"):
                members.append(first)
            elif isinstance(last := self.class_member(), int) and isinstance(first, int):
                if last < first > 0xFFFF and not self.unicode:  # without the flag, the range starts at its second half
                    members.append(first)
                    first = 0xDC00 + first % 0x400
                if last < first:
                    self.fail("a range is out of order")
                members.append(Chars(((first, last),)))
            elif self.unicode:
                self.fail("a range ends in a class")
            else:
                members += (first, ord("-"), last)
        self.portable &= bool(members)
        sets = [_single(each) if isinstance(each, int) else each for each in members]
        ranges: Ranges = union(span for each in sets for span in each.ranges)
        return Chars(ranges, "".join(sorted({each.shorthands for each in sets})), negated)

    def class_member(self) -> int | Chars:
        char = self.next_char("a [ is not closed")
        return self.character_escape(in_class=True) if char == "\\" else ord(char)
