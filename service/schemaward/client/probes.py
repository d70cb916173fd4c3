"""Asks whether a service is at a socket."""

import _socket  # a launcher loads this module, and `socket` is slow to load
import os
from contextlib import closing, suppress

_CONNECT_S = 5


def is_frozen(path: str | os.PathLike[str]) -> bool:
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


def is_listening(path: str | os.PathLike[str]) -> bool:
    with closing(_socket.socket(_socket.AF_UNIX)) as probe, suppress(OSError):
        probe.settimeout(_CONNECT_S)
        probe.connect(str(path))
        return True
    return False
