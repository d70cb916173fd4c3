"""The entries of a host's file that are not guarded, not confined, or cannot work."""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from schemaward_inspect.text import quoted, shown

from ..confining import is_confined, way_out
from ..entries import VARIABLE, common_form, guarded_name, proxy_words, runs_us
from ..known import Host
from ..places import at
from ..plugins import plugin_servers
from ..protection import Outcome, Protection
from .problem import Problem, command


def problems(plan: Protection, outcomes: list[Outcome], host_files: Collection[Path]) -> Iterator[Problem]:
    """Entries with one cause are told of together."""
    path, grouped = shown(str(plan.file.path), 300), dict[Problem, list[str]]()
    for outcome in outcomes:
        for each in (*_of_guard(plan, outcome), *_of_confinement(plan, outcome, host_files)):
            grouped.setdefault(each, []).append(outcome.title)
    yield from (each._replace(subject=f"{', '.join(titles)} in {path}") for each, titles in grouped.items())
    if plan.lacks_grace(plan.file):
        message = f"{plan.host.name} may begin without its guarded servers, as {plan.host.grace_key} is too low"
        yield Problem("broken", path, message, command("protect", plan.file.path))


def plugin_problems(host: Host) -> Iterator[Problem]:
    servers: dict[str, list[str]] = {}
    for each in plugin_servers(host):
        servers.setdefault(shown(each.plugin, 200), []).append(shown(each.name, 200))
    for plugin, names in servers.items():
        step = "disable the plugin, add its server to the host's own file, and protect that"
        yield Problem("unguarded", f"{', '.join(names)} in {host.name}'s plugin {plugin}", "a plugin starts it", step)


def _of_guard(plan: Protection, outcome: Outcome) -> Iterator[Problem]:
    entry: Any = plan.entries.get(outcome.where)
    protect = command("protect", plan.file.path, *outcome.others)
    match outcome.state:
        case "guarded" if not _is_off(entry):
            yield Problem("unguarded", "", "it is not behind the proxy, under your settings", protect)
        case "not guarded" if outcome.others:
            yield Problem("broken", "", f"{outcome.detail}. That one is guarded, which breaks it", protect)
        case "not guarded" if not _is_off(entry):
            step = f"change that, or do without the guard for it; then {protect}"
            yield Problem("unguarded", "", f"it cannot be guarded: {outcome.detail}", step)
        case "taken back" | "stuck":
            yield Problem("broken", "", f"it should not be behind the proxy: {outcome.detail}", protect)
        case "damaged":
            yield Problem("broken", "", outcome.detail, "correct the entry")
        case "mended" if why := _why_stale(entry, outcome.entry, plan.host):
            yield Problem("broken", "", why, protect)
        case "already guarded" | "mended" if not _is_off(entry) and (
            lost := _lost_command(common_form(entry, plan.host))
        ):
            yield Problem("broken", "", f"its command {quoted(lost, 300)} is not found", "correct the entry")


def _of_confinement(plan: Protection, outcome: Outcome, host_files: Collection[Path]) -> Iterator[Problem]:
    entry, path = plan.entries.get(outcome.where), plan.file.path
    if not (outcome.grants or outcome.why_unconfined) or outcome.state == "guarded" or _is_off(entry):
        return
    if not is_confined(outcome.entry, plan.host):
        step = (
            f"it cannot be: {outcome.why_unconfined}"
            if outcome.why_unconfined
            else command("protect", "--confine", path)
        )
        yield Problem("note", "", "it is not confined, so it can read and change all that you can", step)
    elif not outcome.grants:
        step = f"change that, or {command('protect', '--confine', path)} leaves it unconfined"
        yield Problem("broken", "", f"it cannot be confined, and will not start: {outcome.why_unconfined}", step)
    elif way := way_out(outcome.grants, host_files):
        yield Problem("unguarded", "", way, "give it a folder that does not hold that file, or move the file's entries")


def _is_off(entry: Any) -> bool:
    return at(entry, ("enabled",)) is False or at(entry, ("disabled",)) is True


def _why_stale(entry: Any, mended: Any, host: Host) -> str | None:
    """None for one that works as it is, though `protect` would now start it otherwise."""
    if guarded_name(entry, host) != guarded_name(mended, host):
        return "it has another entry's NAME"
    is_ours, entry, mended = runs_us(entry, host), common_form(entry, host), common_form(mended, host)
    if not is_ours:
        what = "is not this installation" if shutil.which(entry["command"]) else "is no longer there"
        return f"its proxy, {quoted(entry['command'], 300)}, {what}"
    if set(proxy_words(mended)) - set(proxy_words(entry)) and "--keep-env" in proxy_words(mended):
        return "it is confined, and does not get all the variables that its entry has now"
    if proxy_words(entry) != proxy_words(mended):
        return "its proxy would be led astray by its environment, or would use other folders than yours"
    if entry | {"command": "", "args": []} != mended | {"command": "", "args": []}:
        return "the host does not give its proxy your web proxy, certificate authorities or browser"
    return None


def _lost_command(entry: dict[str, Any]) -> str | None:
    """Only the host knows its variables, and the folder that a relative path starts from."""
    words = entry["args"]
    search = f"{at(entry, ('env', 'PATH')) or os.environ.get('PATH', os.defpath)}"
    for word in map(str, [entry.get("command"), *words[words.index("--") + 1 :][:1]] if "--" in words else ()):
        is_known = Path(word).is_absolute() or ("/" not in word and not VARIABLE.search(search))
        if is_known and not VARIABLE.search(word) and not shutil.which(word, path=search):
            return word
    return None
