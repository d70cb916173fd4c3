"""Finds a service that is running."""

import _socket  # a launcher loads this module, and `socket` is slow to load
from contextlib import closing, suppress
from pathlib import Path

from ..api.errors import UnreachableError
from ..config.locations import shared_settings_file, shared_socket, socket_path

_CONNECT_S = 5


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


def is_frozen(path: Path) -> bool:
    """Whether something takes connections there, and answers none. The kernel does that for a stopped process."""
    with closing(_socket.socket(_socket.AF_UNIX)) as probe:
        try:
            probe.settimeout(_CONNECT_S)
            probe.connect(str(path))
            probe.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
            probe.recv(1)
        except OSError as error:
            return isinstance(error, TimeoutError | BlockingIOError)
    return False


def is_listening(path: Path) -> bool:
    with closing(_socket.socket(_socket.AF_UNIX)) as probe, suppress(OSError):
        probe.settimeout(_CONNECT_S)
        probe.connect(str(path))
        return True
    return False
