"""How the service has the fork server start a worker, and how a child is tied to its parent.

Only the service pickles, and only the fork server unpickles. What comes back is a pid, and later an exit code.
"""

import ctypes
import io
import pickle
import signal
import socket
import struct
import sys
from collections.abc import Sequence
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

NUMBER = struct.Struct("i")
MOST_BYTES, MOST_DESCRIPTORS = 1 << 16, 8

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def run_worker(*arguments: object) -> None:
    """Stands for the worker's entry, which the service must not import, as it loads the engines."""
    import_module("schemaward_worker.process.entry").run(*arguments)


def die_with_parent() -> None:
    """On Linux, have the kernel kill this process when its parent ends, even if it is stopped by then."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def pack_request(request: object) -> tuple[bytes, list[int]]:
    """The request, and the descriptors of the sockets and pipes in it, to be sent beside it."""
    descriptors: list[int] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: Any) -> tuple[bool, int] | None:
            if not isinstance(part, socket.socket | Connection):
                return None
            if part.fileno() not in descriptors:
                descriptors.append(part.fileno())
            return isinstance(part, socket.socket), descriptors.index(part.fileno())

    Pickler(written := io.BytesIO()).dump(request)
    return written.getvalue(), descriptors


def unpack_request(data: bytes, descriptors: Sequence[int]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: Any) -> socket.socket | Connection:
            is_socket, index = key
            return socket.socket(fileno=descriptors[index]) if is_socket else Connection(descriptors[index])

    return Unpickler(io.BytesIO(data)).load()
