"""Where the service's socket is, and the user's own files."""

import os
from pathlib import Path

from .folders import config_text, log_text, settings_text, socket_text, state_text


def socket_path(given: str | os.PathLike[str] | None = None) -> Path:
    if chosen := given or os.environ.get("SCHEMAWARD_SOCKET"):
        return Path(chosen).expanduser().absolute()
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return (Path(runtime, "schemaward") if runtime else Path.home() / ".schemaward") / "schemaward.sock"


def shared_socket() -> Path:
    return Path(socket_text())


def config_home() -> Path:
    return Path(config_text())


def shared_settings_file() -> Path:
    return Path(settings_text())


def state_folder() -> Path:
    return Path(state_text())


def log_file() -> Path:
    return Path(log_text())


def roll_file(state_dir: Path) -> Path:
    """It names the servers that a store has recorded. The user's own lies apart, to outlive the whole state folder."""
    return (shared_socket().parent if state_dir == state_folder() else state_dir) / "recorded-1"


def logins_folder() -> Path:
    """Its name has the version of its format."""
    return state_folder() / "logins-1"
