"""`schemaward protect`."""

import difflib
import re
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from schemaward_inspect.text import shown

from ..api.calls import server_of, servers_meant
from ..api.errors import SchemawardError
from ..client.shared_service import other_settings
from ..config.locations import shared_settings_file, state_folder
from ..config.settings import shared_settings, table_name
from ..confine.grants import Wanted
from ..hosts import confining
from ..hosts.entries import guarded_name, url_for_login
from ..hosts.files import HostFile, HostFileError
from ..hosts.names import Names
from ..hosts.plugins import plugin_servers
from ..hosts.protection import Outcome, Protection, guarded_count, known_files, plan_for
from ..store import overview
from .tables import columns

_POLICY = {"notice": "tool", "arguments": "repair"}
_COVERS_OF_0_2 = ["tools", "instructions", "prompts"]
_LOGIN = "; it has no credential, so if it needs a login, a browser will open at its first use"
_GUARDED = ("guarded", "already guarded", "mended")
_may_hold_secret = re.compile(r"(?i)token|secret|passw|key|authoriz|cookie|credential").search


def run(options: Namespace) -> int:
    paths = list(known_files()) if options.all else options.files
    if options.approval and not paths:
        _set_policy(options)
        return 0
    if not paths:
        return _show_found(options)
    # Every file is worked out before any is written.
    names, plans, unread = Names(), [], False
    for path in {each.resolve(): each for each in paths}.values():
        try:
            plans.append(plan_for(path, paths, names))
        except HostFileError as error:
            if not options.all:
                raise
            print(f"schemaward: {error}", file=sys.stderr)
            unread = True
    done = [(p, *(p.restored() if options.undo else p.protected(partial(_confines, options, names, p)))) for p in plans]
    states = {each.state for _, _, outcomes in done for each in outcomes}
    if states.intersection(_GUARDED):
        _set_policy(options)
    for plan, new, outcomes in done:
        _report(plan, new, outcomes, options)
        for each in outcomes if not options.dry_run else ():
            if each.state in _GUARDED and (name := guarded_name(each.entry, plan.host)):
                names.save(name)
        try:
            write(plan.file, new, dry_run=options.dry_run)
        except HostFileError as error:
            print(f"schemaward: {error}", file=sys.stderr)
            unread = True
    _conclude(done, options)
    return 2 if unread else 1 if states & {"not guarded", "taken back", "stuck", "damaged"} else 0


def _confines(options: Namespace, names: Names, plan: Protection, outcome: Outcome) -> bool | None:
    """A no is remembered, and so is --no-confine."""
    name, wish = guarded_name(outcome.entry, plan.host) or "", options.confine
    is_open = not confining.is_confined(outcome.entry, plan.host) and not names.owners[name].declined
    if (
        wish is None
        and is_open
        and outcome.grants
        and not options.dry_run
        and sys.stdin.isatty()
        and sys.stdout.isatty()
    ):
        print(f"{outcome.title} in {_title(plan.file.path)} is a local server. Confined, it")
        print("".join(f"  {line}\n" for line in confining.described(outcome.grants)), end="")
        print("  starts with an empty home, so it downloads again, and does not see what it has saved so far.")
        print("Confine it? [Y/n] ", end="", flush=True)
        wish = sys.stdin.readline().lower().strip(" ") in ("\n", "y\n", "yes\n")
    if wish is not None:
        names.owners[name] = names.owners[name]._replace(declined=not wish)
    return None if wish is None else bool(wish)


def _report(plan: Protection, new: HostFile, outcomes: list[Outcome], options: Namespace) -> None:
    file, key, host = plan.file, plan.host.grace_key, plan.host
    print(f"{_title(file.path)}:" + ("" if outcomes else f" no servers to {'restore' if options.undo else 'guard'}"))
    for each in outcomes:
        print(f"  {each.title}: {_described(each, plan)}")
        name = guarded_name(entry := plan.entries.get(each.where), host)
        was_confined = bool(name) and confining.is_confined(entry or {}, host)
        is_confined = bool(guarded_name(each.entry, host)) and confining.is_confined(each.entry, host)
        if is_confined and each.grants and not was_confined:
            print("".join(f"    {line}\n" for line in confining.described(each.grants)), end="")
        elif name and was_confined and not is_confined:
            print(f"    its private home is kept: {shown(Wanted(name, (), (), ()).home, 300)}")
    if key and new.document.get(key) != file.document.get(key):
        print(f"  {key}, for which the first turn waits for servers, is now {new.document.get(key, 'unset')}")
    if new.data != file.data and not options.undo and file.is_tracked():
        print("  warning: git tracks this file, and its entries now name paths of this machine. Do not commit them.")


def _conclude(done: list[tuple[Protection, HostFile, list[Outcome]]], options: Namespace) -> None:
    if options.undo:
        backups = (each for plan, _, _ in done for each in plan.file.backups())
        for folder in sorted(
            {e.parent for e in backups if _may_hold_secret(e.read_text(errors="replace").replace("\0", ""))}
        ):
            print(f"Backups that may hold secrets are kept until you delete them: {_title(folder)}")
    else:
        loose = [
            e.title for p, _, found in done for e in found if e.grants and not confining.is_confined(e.entry, p.host)
        ]
        if loose and options.confine is None:
            print(f"Not confined, so they can read and change all that you can: {', '.join(loose)}. See --confine.")
        for host in {plan.host.name: plan.host for plan, _, _ in done}.values():
            for each in plugin_servers(host):
                print(f"NOT guarded: {shown(each.name)}, which {host.name}'s plugin {shown(each.plugin)} starts.")
    if options.dry_run:
        print("This was a dry run: nothing has been changed.")
    elif any(new.data != plan.file.data for plan, new, _ in done):
        print("Restart the host to finish.")


def _show_found(options: Namespace) -> int:
    rows = []
    for path, host in known_files().items():
        try:
            guarded, servers = guarded_count(plan := plan_for(path), plan.outcomes())
            rows.append((host.name, f"{guarded} of {servers}", _title(path)))
        except HostFileError as error:
            rows.append((host.name, "?", str(error)))
    print("\n".join(columns([("HOST", "GUARDED", "FILE"), *rows])) if rows else "No host's configuration was found.")
    print(f"Nothing has been changed. Name a file, or all: schemaward protect {'--undo ' * options.undo}--all")
    return 0


def _set_policy(options: Namespace) -> None:
    """What the user has set stays, unless --approval says otherwise."""
    settings, path = shared_settings(), shared_settings_file()  # which says what is wrong with them, if anything
    file = HostFile(path, None if path.exists() else b"")
    store = {} if "state_url_env" in file.document else {"state_dir": str(state_folder().absolute())}
    wanted = store | file.document | {"policy": (policy := _POLICY | file.document.get("policy", {}))}
    if options.name:
        if (
            len(meant := servers_meant(server_of(options.name), {*overview.read(settings).tools, *settings.servers}))
            != 1
        ):
            raise SchemawardError(f"no one server is named {options.name}; `schemaward review` shows their names")
        servers = wanted.get("servers", {})
        wanted["servers"] = servers | {meant[0]: servers.get(meant[0], {}) | {"approval": options.approval}}
        print(f"{_title(path)}: approval is {options.approval} in [{table_name(meant[0])}]")
    else:
        if options.approval:
            policy["approval"] = options.approval
            if policy.get("approval_covers") == _COVERS_OF_0_2:
                del policy["approval_covers"]
        print(f"{_title(path)}: approval is {policy.get('approval', 'freeze')}")
    if message := other_settings():
        print(f"  These are not in force: {message}")
    if wanted != file.document:
        write(file, file.changed({(): wanted}), dry_run=options.dry_run)


def write(file: HostFile, new: HostFile, *, dry_run: bool = False) -> None:
    if dry_run:
        title = _title(file.path)
        for line in difflib.unified_diff(file.text.split("\n"), new.text.split("\n"), title, title, lineterm=""):
            print(shown(line.expandtabs(4), 100_000))
    elif new.data != file.data and (backup := file.replace_with(new)):
        print(f"  backup: {_title(backup)}")


def _described(outcome: Outcome, plan: Protection) -> str:
    others = " and ".join(map(_title, outcome.others))
    match outcome.state:
        case "not guarded":
            return f"NOT guarded: {outcome.detail}" + (f". It is broken until you protect {others}" if others else "")
        case "taken back":
            return f"restored, and NOT guarded: {outcome.detail}"
        case "stuck":
            return f"NOT restored: the host merges it with a guarded entry; name {others} too"
        case "damaged":
            return f"damaged by an edit, and left alone: {outcome.detail}"
        case "override":
            return "starts nothing, and only adjusts another file's entry"
        case "restored":
            return "restored"
    more = _LOGIN if url_for_login(outcome.entry, plan.host) else ""
    if outcome.why_unconfined:
        is_broken = confining.is_confined(outcome.entry, plan.host)
        more = f"; it cannot be confined{', and will not start' * is_broken}: {outcome.why_unconfined}"
    elif confining.is_confined(outcome.entry, plan.host):
        more = ", and confined"
    return f"{outcome.state} as {shown(outcome.detail, 300)}{more}"


def _title(path: Path) -> str:
    return shown(str(path), 300)
