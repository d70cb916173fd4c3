"""Finds a service that is running."""

from pathlib import Path

from ..api.errors import UnreachableError
from ..config.locations import shared_settings_file, shared_socket, socket_path
from .probes import is_listening


def running_socket(given: str | None) -> Path:
    """The one that was asked for. Otherwise the default, unless only the user's own service is there."""
    path = socket_path(given)
    if given or is_listening(path):
        return path
    if is_listening(shared_socket()):
        return shared_socket()
    if shared_settings_file().exists():
        hint = "the shared one starts with a protected host, and any other with `schemaward serve`"
        raise UnreachableError(f"no service is running; {hint}. `schemaward doctor` needs none")
    return path
