"""Changes values in TOML, while the rest stays as it was written."""

import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any

import tomlkit
from tomlkit.items import Array, Comment, Item, Table, Trivia

from .known import Where

_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*+"|'[^'\n]*'|(#[^\n]*)""")

loads = tomllib.loads


def rewritten(text: str, changes: Mapping[Where, dict[str, Any]]) -> str:
    """With the tables at these places made equal to those given."""
    document = tomlkit.parse(text)

    @cache
    def table_at(where: Where) -> Any:
        return table_at(where[:-1])[where[-1]] if where else document

    for where, wanted in changes.items():
        table = table_at(where)
        # New keys go above the comments that lead the next table.
        following = _take_last_comments(table) if where else []
        before = _comments(table.as_string()) if isinstance(table, Table) else Counter()
        _match(table, wanted, at_top=not where)
        lost = before and before - _comments(table.as_string())
        for each in (*(Comment(Trivia(comment=comment)) for comment in lost.elements()), *following):
            table.add(each)
    return _with_lost_comments(text, document.as_string())


def _comments(text: str) -> Counter[str]:
    return Counter(each[1] for each in _STRING_OR_COMMENT.finditer(text) if each[1])


def _take_last_comments(table: Any) -> list[Item]:
    """Remove and return the comments and blank lines that end a table or its last sub-table."""
    body = table.value.body if isinstance(table, Table) else []
    taken: list[Item] = []
    while body and body[-1][0] is None:
        taken.insert(0, body.pop()[1])
    return (_take_last_comments(body[-1][1]) if body else []) + taken


def _match(table: Any, wanted: dict[str, Any], *, at_top: bool = False) -> None:
    now = table.unwrap()
    for key, value in wanted.items():
        if key in now and now[key] == value:
            continue
        if isinstance(value, dict) and isinstance(now.get(key), dict):
            _match(table[key], value)
        elif isinstance(value, list) and isinstance(items := table.get(key), Array) and _keeps_end(now[key], value):
            for _ in now[key][len(value) :]:
                del items[0]
            for item in reversed(value[: max(len(value) - len(now[key]), 0)]):
                items.insert(0, item)
        elif isinstance(value, dict) and not at_top:
            (inline := tomlkit.inline_table()).update(value)
            table[key] = inline
        else:
            table[key] = value
    for key in now.keys() - wanted.keys():
        del table[key]


def _keeps_end(old: list[Any], new: list[Any]) -> bool:
    shared = min(len(old), len(new))
    return shared > 0 and old[-shared:] == new[-shared:]


def _with_lost_comments(old: str, new: str) -> str:
    """A comment goes when its key does. It is put back above the first line that changed."""
    lost = _comments(old) - _comments(new)
    lines = new.split("\n")
    at = next((n for n, pair in enumerate(zip(old.split("\n"), lines, strict=False)) if pair[0] != pair[1]), len(lines))
    return "\n".join([*lines[:at], *dict.fromkeys(lost), *lines[at:]])
