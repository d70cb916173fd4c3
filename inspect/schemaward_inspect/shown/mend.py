"""Mends what would make an SDK drop a whole listing, where the meaning is clear."""

import re
from collections.abc import Callable
from typing import Any

from ..shapes import levels

_OPTIONAL = ("title", "description", "annotations", "outputSchema", "icons", "execution", "_meta")
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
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


def mend_prose(tool: dict[str, Any]) -> None:
    """The Python SDK cannot read half an emoji, which JavaScript leaves when it cuts a description short."""
    for each in (each for level in levels(tool) for each in level if type(each) is dict):
        for key in ("description", "title"):
            if type(each.get(key)) is str:
                each[key] = _LONE_SURROGATE.sub("\ufffd", each[key])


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
