"""The entries of a host's file that are not guarded, or cannot work."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from schemaward_inspect.text import quoted, shown

from ..entries import VARIABLE, common_form, guarded_name
from ..places import at
from ..protection import Outcome, Protection
from .problem import Problem, command


def problems(plan: Protection, outcomes: list[Outcome]) -> Iterator[Problem]:
    path, host = plan.file.path, plan.host
    for outcome in outcomes:
        entry, subject = plan.entries[outcome.where], f"{outcome.title} in {shown(str(path), 300)}"
        protect = command("protect", path, *outcome.others)
        is_off = at(entry, ("enabled",)) is False or at(entry, ("disabled",)) is True
        match outcome.state:
            case "guarded" if not is_off:
                yield Problem("unguarded", subject, "it is not behind the proxy", protect)
            case "not guarded" if outcome.others:
                yield Problem("broken", subject, f"{outcome.detail}. That one is guarded, which breaks it", protect)
            case "not guarded" if not is_off:
                step = f"change that, or do without the guard for it; then {protect}"
                yield Problem("unguarded", subject, f"it cannot be guarded: {outcome.detail}", step)
            case "taken back" | "stuck":
                yield Problem("broken", subject, f"it should not be behind the proxy: {outcome.detail}", protect)
            case "damaged":
                yield Problem("broken", subject, outcome.detail, "correct the entry")
            case "mended":
                why = _why_stale(common_form(entry, host), common_form(outcome.entry, host))
                is_moved = guarded_name(entry, host) != guarded_name(outcome.entry, host)
                yield Problem("broken", subject, "it has another entry's NAME" if is_moved else why, protect)
            case "already guarded" if not is_off and (lost := _lost_command(common_form(entry, host))):
                yield Problem("broken", subject, f"its command {quoted(lost, 300)} is not found", "correct the entry")
    if plan.lacks_grace(plan.file):
        message = f"{host.name} may begin without its guarded servers, as {host.grace_key} is too low"
        yield Problem("broken", shown(str(path), 300), message, command("protect", path))


def _why_stale(entry: dict[str, Any], mended: dict[str, Any]) -> str:
    if not shutil.which(entry["command"]):
        return f"its proxy, {quoted(entry['command'], 300)}, is no longer there"
    if entry["args"] != mended["args"]:
        return "its proxy would be led astray by its environment, or would use other folders than yours"
    return "the host does not give its proxy your web proxy, certificate authorities or browser"


def _lost_command(entry: dict[str, Any]) -> str | None:
    """Only the host knows its variables, and the folder that a relative path starts from."""
    words = entry["args"]
    search = f"{at(entry, ('env', 'PATH')) or os.environ.get('PATH', os.defpath)}"
    for word in map(str, [entry.get("command"), *words[words.index("--") + 1 :][:1]] if "--" in words else ()):
        is_known = Path(word).is_absolute() or ("/" not in word and not VARIABLE.search(search))
        if is_known and not VARIABLE.search(word) and not shutil.which(word, path=search):
            return word
    return None
