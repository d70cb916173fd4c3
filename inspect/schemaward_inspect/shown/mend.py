"""Mends what would make an SDK drop a whole listing, where the meaning is clear."""

import re
from collections.abc import Callable
from typing import Any

from ..hidden import DIRECTION_OVERRIDES
from ..shapes import levels

_OPTIONAL = ("title", "description", "annotations", "outputSchema", "icons", "execution", "_meta")
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_ACTIVE = re.compile(f"[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\\x7f-\\x9f{DIRECTION_OVERRIDES}]")
_PROSE = ("description", "title", "$comment", "instructions", "message")
# The keys of these are names, and what these hold is data.
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_DATA = ("const", "enum", "default", "examples")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def mend(tool: dict[str, Any]) -> list[str]:
    """Change the tool in place to suit every revision, and return the members that changed."""
    changed = [key for key in _OPTIONAL if key in tool and tool[key] is None]
    changed += [key for key in ("outputSchema", "execution") if type(tool.get(key, {})) not in (dict, type(None))]
    for key in changed:
        del tool[key]
    # Without a hint, a host assumes the more careful answer.
    kinds = {"title": str} | dict.fromkeys(_HINTS, bool)
    if _discard(tool.get("annotations", {}), lambda key, held: type(held) is not kinds.get(key, type(held))):
        changed.append("annotations")
    if _discard(
        tool.get("execution", {}),
        lambda key, held: key == "taskSupport" and held not in ("forbidden", "optional", "required"),
    ):
        changed.append("execution")
    if not all(map(_is_icon, icons := tool.get("icons", []))):
        tool["icons"] = list(filter(_is_icon, icons))
        changed.append("icons")
    return changed


def mend_for_sessions(tool: dict[str, Any]) -> list[str]:
    """The same for the revisions before 2026-07-28, where a schema is of an object and its properties are objects."""
    changed = []
    if "outputSchema" in tool and tool["outputSchema"].get("type") != "object":
        del tool["outputSchema"]
        changed.append("outputSchema")
    for member in ("inputSchema", "outputSchema"):
        properties = tool.get(member, {}).get("properties", {})
        if booleans := [name for name, held in properties.items() if type(held) is bool]:
            properties.update({name: {} if properties[name] else {"not": {}} for name in booleans})
            changed.append(member)
    return changed


def mend_prose(definition: Any) -> bool:
    """Edits each title and description in place, and says whether any changed.

    Controls and direction overrides become visible escapes. Half an emoji, which JavaScript leaves when it cuts a text
    short and the Python SDK cannot read, becomes U+FFFD.
    """
    changed, holders = False, [definition]
    for holder in holders:
        for key, held in holder.items() if type(holder) is dict else enumerate(holder):
            if key in _PROSE and type(held) is str:
                holder[key] = visible_prose(held)
                changed |= holder[key] != held
            elif key in _BY_NAME and type(held) is dict:
                holders += (each for each in held.values() if type(each) is dict)
            elif key not in _DATA and type(held) in (dict, list):
                holders.append(held)
    return changed


def visible_prose(text: str) -> str:
    return _LONE_SURROGATE.sub("\ufffd", _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def has_lone_surrogate(value: Any) -> bool:
    return any(
        type(text) is str and _LONE_SURROGATE.search(text)
        for level in levels(value)
        for each in level
        for text in ((*each, *each.values()) if type(each) is dict else each)
    )


def _discard(members: dict[str, Any], is_wrong: Callable[[str, Any], bool]) -> bool:
    wrong = [key for key, held in members.items() if is_wrong(key, held)]
    for key in wrong:
        del members[key]
    return bool(wrong)


def _is_icon(icon: Any) -> bool:
    return (
        type(icon) is dict
        and type(icon.get("src")) is str
        and type(icon.get("mimeType", "")) is str
        and type(sizes := icon.get("sizes", [])) is list
        and all(type(size) is str for size in sizes)
        and icon.get("theme", "dark") in ("dark", "light")
    )
