"""The user's own places as plain text. `pathlib` would add a fifth to a launcher's start."""

import os


def _in_home(path: str) -> str:
    return os.path.join(os.path.expanduser("~"), path)


def beside_socket(name: str) -> str:
    """From HOME alone, since hosts give their servers little else."""
    return _in_home(f".schemaward/{name}")


def socket_text() -> str:
    return beside_socket("shared.sock")


def config_text() -> str:
    return os.environ.get("XDG_CONFIG_HOME") or _in_home(".config")


def settings_text() -> str:
    return os.path.join(config_text(), "schemaward/settings.toml")


def log_text() -> str:
    return os.path.join(state_text(), "shared.log")


def state_text() -> str:
    return os.path.join(os.environ.get("XDG_STATE_HOME") or _in_home(".local/state"), "schemaward")
