"""Opens a handover: to the service at a given socket, or to the user's own, which it starts if need be."""

import _socket as socket  # the module around it would add a tenth to a start
import json
import os
import sys
import time
from contextlib import suppress

from ..api.errors import UnreachableError
from ..api.handover import LAUNCHER, OPENING_S, PATH, PROTOCOL, frame
from ..client.shared_service import ensure_running
from ..config.folders import socket_text
from .child import Child
from .output import log

_UPGRADE = b"GET %b HTTP/1.1\r\nHost: schemaward\r\nConnection: Upgrade\r\nUpgrade: %b\r\n\r\n" % (PATH, PROTOCOL)
# A service that has answered the upgrade is alive, and may be slow to load what a remote server needs.
_READY_S = 20
# A service that is dying may still take a connection.
_TRIES, _BETWEEN_TRIES_S = 3, 0.05


class Link:
    """A session that the service has accepted. `unread` came after its `ready`."""

    def __init__(self, path: str | None, hello: dict[str, object], child: Child | None) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.unread = b""
        its_ending, self._ending = os.pipe()
        try:
            self.socket.settimeout(OPENING_S)
            self.socket.connect(path or socket_text())
            if not path:
                self._check_owner()
            self.socket.sendall(_UPGRADE)
            if not self._read_until(b"\r\n\r\n").startswith(b"HTTP/1.1 101 "):
                raise UnreachableError("it is full, stopping or of another release")
            self.socket.settimeout(_READY_S)
            line = frame(b"hello", json.dumps(hello | {"launcher": LAUNCHER}).encode()) + b"\n"
            if child:
                pipes = b"".join(each.to_bytes(4, sys.byteorder) for each in (child.output, child.input, its_ending))
                line = line[self.socket.sendmsg([line], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, pipes)]) :]
            if line:
                self.socket.sendall(line)
            kind, header, _ = self._read_until(b"\n").split(b"\t", 2)
            if kind != b"ready":
                raise UnreachableError(json.loads(header)["reason"])
            self.longest_line: int = json.loads(header)["longest_line"]
            self.beat_s: float = json.loads(header).get("beat_s", 1e6)
            self.socket.setblocking(False)
        except BaseException:
            self.close()
            raise
        finally:
            os.close(its_ending)

    def report_exit(self, status: int, account: str) -> None:
        """By a pipe of its own, since the socket may be full of the host's messages."""
        with suppress(BrokenPipeError):
            os.write(self._ending, bytes([status]) + account.encode()[:4000])

    def report_end_of_input(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.socket.close()
        os.close(self._ending)

    def _check_owner(self) -> None:
        """The hello may hold secrets."""
        if sys.platform == "linux":
            credentials = self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if int.from_bytes(credentials[4:8], sys.byteorder) != os.geteuid():
                raise UnreachableError("the shared service runs as another user")

    def _read_until(self, end: bytes) -> bytes:
        while end not in self.unread:
            if not (data := self.socket.recv(1 << 16)):
                raise ConnectionResetError("it closed the connection")
            self.unread += data
        part, _, self.unread = self.unread.partition(end)
        return part


def connect(path: str | None, hello: dict[str, object], child: Child | None, *, is_suspect: bool = False) -> Link:
    """It blocks. A shared service that `is_suspect` is replaced if it is frozen. Raises UnreachableError."""
    for _ in range(_TRIES):
        if not path:
            ensure_running(log, probe=is_suspect)
        try:
            return Link(path, hello, child)
        except OSError as error:
            reason = error.strerror or str(error)
            if path and isinstance(error, FileNotFoundError | ConnectionRefusedError):
                reason += "; is `schemaward serve` running?"
            if isinstance(error, TimeoutError):
                if path or is_suspect:
                    break
                is_suspect = True
        time.sleep(_BETWEEN_TRIES_S)
    raise UnreachableError(f"no answer from {path or 'the shared service'}: {reason}")
