"""`schemaward protect`."""

import difflib
from argparse import Namespace
from collections import Counter
from pathlib import Path

from schemaward_inspect.text import shown

from ..config.locations import shared_settings_file, state_folder
from ..config.settings import shared_settings
from ..hosts.entries import may_need_login
from ..hosts.files import HostFile, HostFileError
from ..hosts.known import host_files, server_tables
from ..hosts.protection import Outcome, outcomes_of_protecting, protected, restored
from ..proxy.shared_service import other_settings
from .tables import columns

_QUARANTINE_S = 300
_LOGIN = "; it has no credential, so if it needs a login, a browser will open at its first use"


def run(options: Namespace) -> int:
    if not options.files:
        return _show_found(options)
    # Every file is worked out before any is written.
    plans = []
    for path in {each.resolve(): each for each in options.files}.values():
        file = HostFile(path)
        if not any(server_tables(file.document, is_toml=file.is_toml)) and path not in host_files():
            raise HostFileError(f"{_title(path)}: it has no mcpServers, servers or [mcp_servers]; is it a host's file?")
        plans.append((file, *(restored if options.undo else protected)(file)))
    states = Counter(each.state for _, _, outcomes in plans for each in outcomes)
    if states["guarded"] or states["already guarded"]:
        _set_policy(options)
    for file, new, outcomes in plans:
        print(
            f"{_title(file.path)}:" + ("" if outcomes else f" no servers to {'restore' if options.undo else 'guard'}")
        )
        for outcome in outcomes:
            print(f"  {_described(outcome)}")
        _write(file, new, options)
    if options.dry_run:
        print("This was a dry run: nothing has been changed.")
    elif states["guarded"] or states["restored"]:
        print("Restart the host to finish.")
    return 1 if states["not guarded"] else 0


def _show_found(options: Namespace) -> int:
    rows = []
    for path, host in host_files().items():
        try:
            states = Counter(each.state for each in outcomes_of_protecting(HostFile(path)))
            rows.append((host, f"{states['already guarded']} of {states.total()}", _title(path)))
        except HostFileError as error:
            rows.append((host, "?", str(error)))
    print("\n".join(columns([("HOST", "GUARDED", "FILE"), *rows])) if rows else "No host's configuration was found.")
    print(f"Nothing has been changed. Name a file: schemaward protect {'--undo ' * options.undo}FILE")
    return 0


def _set_policy(options: Namespace) -> None:
    """What the user has set stays, unless --approval says otherwise."""
    shared_settings()  # says what is wrong with them, if anything
    path = shared_settings_file()
    file = HostFile(path, None if path.exists() else b"")
    now = file.document.get("policy", {})
    policy = {"approval": "watch", "quarantine_s": _QUARANTINE_S} | now
    policy |= {"approval": options.approval} if options.approval else {}
    wanted = {"state_dir": str(state_folder().absolute())} | file.document | {"policy": policy}
    print(
        f"{_title(path)}: approval is {policy['approval']}, and a quarantine lasts {policy['quarantine_s']} s at first"
    )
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


def _described(outcome: Outcome) -> str:
    where, state, detail, entry = outcome
    server = shown(where[-1], 200) + (f" (in {shown(where[1], 300)})" if where[0] == "projects" else "")
    if state == "not guarded":
        return f"{server}: NOT guarded: {detail}"
    return (
        f"{server}: {state}{detail and ' as '}{shown(detail, 200)}{_LOGIN if entry and may_need_login(entry) else ''}"
    )


def _title(path: Path) -> str:
    return shown(str(path), 300)
