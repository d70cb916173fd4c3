"""Finds hosts' files on this machine, and the servers' entries in a file."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..config.locations import config_home
from .files import HostFile
from .known import BARE, CODEX, HOSTS, OPENCODE, UNKNOWN, ZED, Host, Where


def _folders() -> dict[str, Path]:
    home, is_mac = Path.home(), sys.platform == "darwin"
    movable = {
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
    """Those that exist for this user and in this folder."""
    return {path: host for host in HOSTS for path in existing(host.files, [Path.cwd()])}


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
        ends = (name.rpartition("}/")[2] for name in host.files)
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
    return {(*where, key): entry for where, table in server_tables(file, host) for key, entry in table.items()}


def at(value: Any, where: Where) -> Any:
    for key in where:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def keys_at(value: Any, where: Where) -> list[str]:
    return list(table) if isinstance(table := at(value, where), dict) else []
