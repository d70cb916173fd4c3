"""Works out a host's file with all its servers guarded, or restored."""

import hashlib
import json
import os
import re
import shutil
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..config.locations import config_home, state_folder
from .entries import CannotGuardError, Entry, Setup, guarded, guarded_name, is_proxied, unguarded
from .files import HostFile, HostFileError
from .known import Where, server_tables


class Outcome(NamedTuple):
    """`detail` is the NAME, or why the server is not guarded."""

    where: Where
    state: Literal["guarded", "already guarded", "not guarded", "restored"]
    detail: str = ""
    entry: Entry | None = None


def protected(file: HostFile) -> tuple[HostFile, list[Outcome]]:
    outcomes = outcomes_of_protecting(file)
    changes = {each.where: each.entry for each in outcomes if each.state == "guarded" and each.entry}
    return file.changed(changes), outcomes


def outcomes_of_protecting(file: HostFile) -> list[Outcome]:
    setup, outcomes = _setup(file), []
    entries = _entries(file)
    # An entry that was copied within the file gives way to the one whose NAME it took.
    taken = {name: where for where, entry in entries.items() if (name := guarded_name(entry)) == _name(file, where)}
    for where, entry in entries.items():
        if name := guarded_name(entry):
            name = name if taken.setdefault(name, where) == where else _name(file, where)
            program = entry["command"] if shutil.which(entry["command"]) else setup.program
            new = entry | {"command": program, "args": [*entry["args"][:3], name, *entry["args"][4:]]}
            outcome = Outcome(where, "already guarded" if new == entry else "guarded", name, new)
        elif is_proxied(entry):
            outcome = Outcome(where, "already guarded", "its own proxy")
        else:
            try:
                name = _name(file, where)
                outcome = Outcome(where, "guarded", name, guarded(entry, name, setup))
            except CannotGuardError as error:
                outcome = Outcome(where, "not guarded", str(error))
        outcomes.append(outcome)
    return outcomes


def restored(file: HostFile) -> tuple[HostFile, list[Outcome]]:
    """If nothing else has been edited, the result is the original to the byte."""
    outcomes = [Outcome(where, "restored") for where, entry in _entries(file).items() if guarded_name(entry)]
    # Each entry as it was when it was last without the proxy.
    originals: dict[Where, Any] = {}
    for backup in reversed(file.backups() if outcomes else []):
        with suppress(HostFileError, OSError):
            entries = _entries(earlier := HostFile(file.path, backup.read_bytes()))
            originals = {where: each for where, each in entries.items() if not guarded_name(each)} | originals
            if protected(earlier)[0].data == file.data:
                file = earlier
                if not any(map(guarded_name, entries.values())):
                    break
    changes = {
        where: unguarded(entry, originals.get(where), is_codex=file.is_toml)
        for where, entry in _entries(file).items()
        if guarded_name(entry)
    }
    return file.changed(changes), outcomes


def _entries(file: HostFile) -> dict[Where, Any]:
    tables = server_tables(file.document, is_toml=file.is_toml)
    return {(*where, key): entry for where, table in tables for key, entry in table.items()}


def _name(file: HostFile, where: Where) -> str:
    """It depends on the entry's place and not on its command, so approvals last through a server's upgrades."""
    title = re.sub(r"[^A-Za-z0-9_]+", "-", where[-1]).strip("-")[:60] or "server"
    return f"{title}-{hashlib.sha256(json.dumps([str(file.path.resolve()), where]).encode()).hexdigest()[:8]}"


def _setup(file: HostFile) -> Setup:
    """A host may not have our folder in its PATH."""
    called = Path(sys.argv[0])
    program = called.absolute() if called.name == "schemaward" else Path(sysconfig.get_path("scripts"), "schemaward")
    homes = ["--config-home", str(config_home().absolute()), "--state-home", str(state_folder().parent.absolute())]
    needs_homes = any(map(os.environ.get, ("XDG_CONFIG_HOME", "XDG_STATE_HOME")))
    return Setup(str(program), homes, needs_homes, file.is_toml)
