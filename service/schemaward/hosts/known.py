"""Where each host keeps its servers."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..config.locations import config_home

Where = tuple[str, ...]
# Claude Desktop, Claude Code and Cursor; VS Code's mcp.json, its settings and its workspaces; Codex.
_TABLES: tuple[Where, ...] = (
    ("mcpServers",),
    ("servers",),
    ("mcp", "servers"),
    ("settings", "mcp", "servers"),
    ("mcp_servers",),
)


def host_files() -> dict[Path, str]:
    """Those that exist for this user and in this folder, each with its host's name."""
    home, here = Path.home(), Path.cwd()
    apps = home / "Library/Application Support" if sys.platform == "darwin" else config_home()
    code = [apps / name / "User" for name in ("Code", "Code - Insiders")] + [home / ".vscode-server/data/User"]
    places = {
        "Claude Desktop": [apps / "Claude/claude_desktop_config.json"],
        "Claude Code": [Path(os.environ.get("CLAUDE_CONFIG_DIR") or home, ".claude.json"), here / ".mcp.json"],
        "Cursor": [home / ".cursor/mcp.json", here / ".cursor/mcp.json"],
        "VS Code": [
            *(folder / "mcp.json" for folder in (*code, here / ".vscode")),
            *(path for folder in code for path in sorted(folder.glob("profiles/*/mcp.json"))),
        ],
        "Codex": [Path(os.environ.get("CODEX_HOME") or home / ".codex", "config.toml"), here / ".codex/config.toml"],
    }
    return {path: host for host, paths in places.items() for path in paths if os.access(path, os.F_OK)}


def server_tables(document: Any, *, is_toml: bool) -> Iterator[tuple[Where, dict[str, Any]]]:
    """Claude Code has one more for each project."""
    projects = _at(document, ("projects",)) or ()
    for where in _TABLES[-1:] if is_toml else (*_TABLES[:-1], *(("projects", each, "mcpServers") for each in projects)):
        if (table := _at(document, where)) is not None:
            yield where, table


def _at(value: Any, where: Where) -> dict[str, Any] | None:
    for key in where:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else None
