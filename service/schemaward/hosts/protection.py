"""Works out a host's file with all its servers guarded, or restored."""

import hashlib
import json
import os
import re
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..config.locations import config_home, state_folder
from .entries import CannotGuardError, Entry, Setup, guarded, guarded_name, is_proxied, renewed, unguarded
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
    setup = _setup(file)
    return [_outcome(where, entry, _name(file, where), setup) for where, entry in _entries(file).items()]


def _outcome(where: Where, entry: Any, name: str, setup: Setup) -> Outcome:
    # An entry that has been copied or renamed takes the NAME of its new place, as another may take its old one.
    if earlier := guarded_name(entry):
        new = renewed(entry, name, setup)
        detail = name if name == earlier else f"{name}, no longer as {earlier}"
        return Outcome(where, "already guarded" if new == entry else "guarded", detail, new)
    if is_proxied(entry):
        return Outcome(where, "already guarded", "its own proxy")
    try:
        return Outcome(where, "guarded", name, guarded(entry, name, setup))
    except CannotGuardError as error:
        return Outcome(where, "not guarded", str(error))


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
    folders = {"--home": Path.home(), "--config-home": config_home(), "--state-home": state_folder().parent}
    return Setup(
        str(program),
        sys.executable,
        {flag: str(folder.absolute()) for flag, folder in folders.items()},
        any(map(os.environ.get, ("XDG_CONFIG_HOME", "XDG_STATE_HOME"))),
        file.is_toml,
    )
