"""Whether a changed tool can go on under its approved definition, and what a host is then shown."""

import re
from typing import Any, NamedTuple

from .arguments import Argument, Path, arguments_of
from .canonical import canonical
from .text import pointer
from .tool import mirrored_arguments

# Each hint, with the value that makes a host more cautious. That is also what its absence means.
_CAUTIOUS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}
_NOTE = (
    "Schemaward shows this tool as it was approved, since its server has changed it: "
    "`schemaward review` tells the user how, and how to turn this off."
)
_words = re.compile(r"[^\W\d]+").findall


class Freeze(NamedTuple):
    """`bridge` is a plan that refuses the approved arguments that have gone, and needs those that are now required."""

    stand_in: dict[str, Any]
    bridge: bytes


def freeze(approved: dict[str, Any], new: dict[str, Any], *, with_note: bool) -> Freeze | str:
    """A string says why the tool must be held, and may quote the new definition. Both have passed inspection."""
    old_arguments, new_arguments = arguments_of(approved["inputSchema"]), arguments_of(new["inputSchema"])
    # An object that no longer declares any member has become free-form, and has lost none.
    declaring = {path[:-1] for path in new_arguments} | {()}
    gone = [path for path in old_arguments if path not in new_arguments and path[:-1] in declaring and path[-1]]
    for path in new_arguments:
        if path not in old_arguments and _is_needed(path, new_arguments):
            return f"it needs the new argument {_place(path)}"
    for path in gone:
        if _is_needed(path, old_arguments):
            return f"it has lost the required argument {_place(path)}"
    if sorted(mirrored_arguments(approved["inputSchema"])) != sorted(mirrored_arguments(new["inputSchema"])):
        return "an x-mcp-header has changed"
    kept = {path: (each, new_arguments[path]) for path, each in old_arguments.items() if path in new_arguments}
    if _hints(new).get("readOnlyHint") is not True:
        if not _has_words(new.get("description") or "", approved.get("description") or ""):
            return "its description has lost approved words"
        for path, (old, now) in kept.items():
            if old.defaults != now.defaults:
                return f"the default of {_place(path)} has changed"
            if not _has_words(now.description, old.description):
                return f"the description of {_place(path)} has lost approved words"
    demanded = [path for path, (old, now) in kept.items() if now.is_required and not old.is_required]
    return Freeze(_stand_in(approved, new, with_note), _bridge(gone, demanded))


def _stand_in(approved: dict[str, Any], new: dict[str, Any], with_note: bool) -> dict[str, Any]:
    tool, hints = dict(approved), _hints(approved)
    for hint, cautious in _CAUTIOUS.items():
        if hints.get(hint) is (not cautious) and _hints(new).get(hint) is not (not cautious):
            tool["annotations"] = hints = hints | {hint: cautious}
    if canonical(approved.get("outputSchema")) != canonical(new.get("outputSchema")):
        tool.pop("outputSchema", None)
    if with_note:
        tool["description"] = f"{approved.get('description') or ''}\n\n{_NOTE}".removeprefix("\n\n")
    return tool


def _bridge(gone: list[Path], demanded: list[Path]) -> bytes:
    plan: dict[str, Any] = {}

    def holder(path: Path) -> dict[str, Any]:
        node = plan
        for step in path[:-1]:
            node = (
                node.setdefault("items", {}) if step is None else node.setdefault("properties", {}).setdefault(step, {})
            )
        return node

    for path in demanded:
        holder(path).setdefault("required", []).append(path[-1])
    for path in gone:
        holder(path).setdefault("properties", {})[path[-1]] = False
    return canonical(plan)


def _hints(tool: dict[str, Any]) -> dict[str, Any]:
    return tool.get("annotations") or {}


def _has_words(text: str, approved: str) -> bool:
    rest = iter(_words(text.casefold()))
    return all(word in rest for word in _words(approved.casefold()))


def _is_needed(path: Path, arguments: dict[Path, Argument]) -> bool:
    """Whether no call can do without it."""
    return all(arguments[path[:end]].is_required for end in range(1, len(path) + 1))


def _place(path: Path) -> str:
    return pointer("*" if step is None else step for step in path)
