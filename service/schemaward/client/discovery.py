"""Finds a service that is running."""

import socket
from contextlib import suppress
from pathlib import Path

from ..config.locations import shared_socket, socket_path

_CONNECT_S = 5


def running_socket(given: str | None) -> Path:
    """The one that was asked for. Otherwise the default, unless only the user's own service is there."""
    path = socket_path(given)
    return path if given or is_listening(path) or not is_listening(shared_socket()) else shared_socket()


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        probe.settimeout(_CONNECT_S)
        probe.connect(str(path))
        return True
    return False
