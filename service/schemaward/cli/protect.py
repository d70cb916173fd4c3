"""`schemaward protect`."""

import difflib
from argparse import Namespace
from pathlib import Path

from schemaward_inspect.text import shown

from ..client.shared_service import other_settings
from ..config.locations import shared_settings_file, state_folder
from ..config.settings import shared_settings
from ..hosts.entries import url_for_login
from ..hosts.files import HostFile, HostFileError
from ..hosts.known import Host
from ..hosts.protection import Outcome, guarded_count, known_files, plan_for
from .tables import columns

_POLICY = {
    "approval": "watch",
    "approval_covers": ["tools", "instructions", "prompts"],
    "notice": "tool",
    "arguments": "repair",
}
_LOGIN = "; it has no credential, so if it needs a login, a browser will open at its first use"


def run(options: Namespace) -> int:
    if options.approval and not options.files and not options.undo:
        _set_policy(options)
        return 0
    if not options.files:
        return _show_found(options)
    # Every file is worked out before any is written.
    plans = []
    for path in {each.resolve(): each for each in options.files}.values():
        plan = plan_for(path, options.files)
        plans.append((plan, *(plan.restored() if options.undo else plan.protected())))
    states = {each.state for _, _, outcomes in plans for each in outcomes}
    if states & {"guarded", "already guarded", "mended"}:
        _set_policy(options)
    for plan, new, outcomes in plans:
        file, key = plan.file, plan.host.grace_key
        print(
            f"{_title(file.path)}:" + ("" if outcomes else f" no servers to {'restore' if options.undo else 'guard'}")
        )
        for outcome in outcomes:
            print(f"  {outcome.title}: {_described(outcome, plan.host)}")
        if key and new.document.get(key) != file.document.get(key):
            print(f"  {key}, for which the first turn waits for servers, is now {new.document.get(key, 'unset')}")
        _write(file, new, options)
    if options.dry_run:
        print("This was a dry run: nothing has been changed.")
    elif any(new.data != plan.file.data for plan, new, _ in plans):
        print("Restart the host to finish.")
    return 1 if states & {"not guarded", "taken back", "stuck", "damaged"} else 0


def _show_found(options: Namespace) -> int:
    rows = []
    for path, host in known_files().items():
        try:
            guarded, servers = guarded_count(plan_for(path).outcomes())
            rows.append((host.name, f"{guarded} of {servers}", _title(path)))
        except HostFileError as error:
            rows.append((host.name, "?", str(error)))
    print("\n".join(columns([("HOST", "GUARDED", "FILE"), *rows])) if rows else "No host's configuration was found.")
    print(f"Nothing has been changed. Name a file: schemaward protect {'--undo ' * options.undo}FILE")
    return 0


def _set_policy(options: Namespace) -> None:
    """What the user has set stays, unless --approval says otherwise."""
    shared_settings()  # says what is wrong with them, if anything
    path = shared_settings_file()
    file = HostFile(path, None if path.exists() else b"")
    now = file.document.get("policy", {})
    policy = _POLICY | now
    policy |= {"approval": options.approval} if options.approval else {}
    store = {} if "state_url_env" in file.document else {"state_dir": str(state_folder().absolute())}
    wanted = store | file.document | {"policy": policy}
    print(f"{_title(path)}: approval is {policy['approval']}")
    if message := other_settings():
        print(f"  These are not in force: {message}")
    if wanted != file.document:
        _write(file, file.changed({(): wanted}), options)


def _write(file: HostFile, new: HostFile, options: Namespace) -> None:
    if options.dry_run:
        title = _title(file.path)
        for line in difflib.unified_diff(file.text.split("\n"), new.text.split("\n"), title, title, lineterm=""):
            print(shown(line.expandtabs(4), 100_000))
    elif new.data != file.data and (backup := file.replace_with(new)):
        print(f"  backup: {_title(backup)}")


def _described(outcome: Outcome, host: Host) -> str:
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
    return f"{outcome.state} as {shown(outcome.detail, 200)}{_LOGIN if url_for_login(outcome.entry, host) else ''}"


def _title(path: Path) -> str:
    return shown(str(path), 300)
