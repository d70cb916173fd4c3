"""Finds hosts' files on this machine, and the servers' entries in a file."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..config.locations import config_home
from ..confine.paths import is_within
from .files import HostFile
from .known import BARE, CODEX, HOSTS, OPENCODE, UNKNOWN, ZED, Host, Where

_DEEPEST = 6
_is_for_servers = re.compile(r"(?i)mcp|(mcp[._]?|context_)?servers").fullmatch


def _folders() -> dict[str, Path]:
    home, is_mac = Path.home(), sys.platform == "darwin"
    gemini = Path("/Library/Application Support/GeminiCli" if is_mac else "/etc/gemini-cli")
    movable = {
        "gemini_system": ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", gemini / "settings.json"),
        "gemini_defaults": ("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", gemini / "system-defaults.json"),
        "opencode": ("OPENCODE_CONFIG_DIR", config_home() / "opencode"),
        "opencode_file": ("OPENCODE_CONFIG", config_home() / "opencode/opencode.json"),
        "claude_home": ("CLAUDE_CONFIG_DIR", home),
        "claude": ("CLAUDE_CONFIG_DIR", home / ".claude"),
        "codex": ("CODEX_HOME", home / ".codex"),
        "copilot": ("COPILOT_HOME", home / ".copilot"),
        "gemini_home": ("GEMINI_CLI_HOME", home),
    }
    return {name: Path(os.environ.get(variable) or usual) for name, (variable, usual) in movable.items()} | {
        "home": home,
        "config": config_home(),
        "apps": home / "Library/Application Support" if is_mac else config_home(),
        "claude_managed": Path("/Library/Application Support/ClaudeCode" if is_mac else "/etc/claude-code"),
    }


def _is_in_project(name: str) -> bool:
    return not name.startswith(("{", "/"))


def existing(names: Iterable[str], projects: Iterable[Path] = ()) -> dict[Path, Path | None]:
    """The files of these names, each once and with its project. The user's come first, then outer projects'."""
    folders = {name: glob.escape(str(folder.absolute())) for name, folder in _folders().items()}
    patterns: list[tuple[str, Path | None]] = [
        (name.format_map(folders), None) for name in names if not _is_in_project(name)
    ]
    for project in sorted(set(projects)):
        patterns += [(glob.escape(str(project / name)), project) for name in names if _is_in_project(name)]
    found: dict[Path, tuple[Path, Path | None]] = {}
    for pattern, owner in patterns:
        for path in map(Path, sorted(glob.glob(pattern))):  # noqa: PTH207 (Path.glob takes no absolute pattern)
            found.setdefault(path.resolve(), (path, owner))
    return dict(found.values())


def host_files() -> dict[Path, Host]:
    """Those that exist for this user, in this folder and in those above it."""
    return {path: host for host in HOSTS for path in existing(host.files, [Path.cwd(), *Path.cwd().parents])}


def host_file_within(writable: list[str]) -> Path | None:
    """One that says what a host starts, hooks included: a project's that exists, or the place for one of the user's."""
    names = [name for host in HOSTS for name in (*host.files, *host.rule_files, *host.plugin_files)] if writable else []
    folders = _folders()
    places = (Path(name.format_map(folders)) for name in names if not _is_in_project(name))
    found = (*existing(names, [Path.cwd(), *map(Path, writable)]), *places)
    return next((each for each in found if is_within(os.path.realpath(each), writable)), None)


def is_users_own(path: Path, host: Host) -> bool:
    """Whether no repository can have brought it."""
    return path.resolve() in (each.resolve() for each in existing(host.files))


def project_of(path: Path, host: Host) -> Path | None:
    """The folder in which this would be a project's file."""
    names = [Path(name) for name in host.files if _is_in_project(name) and path.match(name)]
    return path.parents[max(len(name.parts) for name in names) - 1] if names else None


def host_of(file: HostFile) -> Host:
    """By the file's place, else by the end of its path, else by what it holds."""
    if any(map(file.path.match, BARE.files)) and any(
        isinstance(at(entry, (key,)), str) for entry in entries_in(file, BARE).values() for key in ("command", "url")
    ):
        return BARE
    for path, host in host_files().items():
        if path.resolve() == file.path.resolve():
            return host
    for host in HOSTS:
        ends = (name.rpartition("}/")[2] for name in host.files if not name.endswith("}"))
        if any(map(file.path.match, ends)):
            return host
    if file.is_toml:
        return CODEX
    if any(at(entry, ("type",)) in ("local", "remote") for entry in entries_in(file, OPENCODE).values()):
        return OPENCODE
    return ZED if any(server_tables(file, ZED)) else UNKNOWN


def server_tables(file: HostFile, host: Host) -> Iterator[tuple[Where, dict[str, Any]]]:
    for pattern in host.tables:
        places: list[Where] = [()]
        for step in pattern:
            places = [(*where, key) for where in places for key in keys_at(file.document, where) if step in (key, "*")]
        yield from ((where, table) for where in places if isinstance(table := at(file.document, where), dict))


def entries_in(file: HostFile, host: Host) -> dict[Where, Any]:
    tables = dict(server_tables(file, host))
    # opencode has its servers both in `mcp` and in `mcp.servers`, and a server may itself be called "servers".
    tables = {where: table for where, table in tables.items() if where[:-1] not in tables or not is_entry(table)}
    found = {(*where, key): entry for where, table in tables.items() for key, entry in table.items()}
    return {where: entry for where, entry in found.items() if where not in tables}


def is_entry(value: Any) -> bool:
    return any(isinstance(at(value, (key,)), str | list) for key in ("command", "url", "httpUrl", "serverUrl"))


def unread_entries(file: HostFile, host: Host) -> list[Where]:
    """What looks like a server, under a key that is for servers, and stands in no table that this host is known for."""
    known, found = entries_in(file, host), []
    places: list[tuple[Where, Any]] = [((), file.document)]
    for where, value in places:
        if is_entry(value) and any(map(_is_for_servers, where)):
            found.append(where)
        elif isinstance(value, dict | list) and len(where) < _DEEPEST:
            members = value.items() if isinstance(value, dict) else enumerate(value)
            places += (((*where, str(key)), each) for key, each in members if (*where, key) not in known)
    return found


def at(value: Any, where: Where) -> Any:
    for key in where:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def keys_at(value: Any, where: Where) -> list[str]:
    return list(table) if isinstance(table := at(value, where), dict) else []
