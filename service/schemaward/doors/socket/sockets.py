"""Opens the listening sockets, without ever taking what is someone else's."""

import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from schemaward_inspect.text import shown

from ...api.errors import SchemawardError
from .listener import BACKLOG


class ListenError(SchemawardError):
    pass


@contextmanager
def unix_listener(path: Path, mode: int) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as sock:
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with _locked(path.parent):
                _clear_if_stale(path)
                sock.bind(str(path))
                # Nobody can connect before `listen`, so the mode is in force from the first connection.
                path.chmod(mode)
                sock.listen(BACKLOG)
                ours = path.lstat()
        except (OSError, ListenError) as error:
            reason = getattr(error, "strerror", None) or error
            raise ListenError(f"cannot listen on {shown(str(path), 300)}: {reason}") from None
        try:
            yield sock
        finally:
            with suppress(OSError), _locked(path.parent):
                sock.close()
                if os.path.samestat(path.lstat(), ours):
                    with suppress(ListenError):  # a successor's socket may have been given our inode's number
                        _clear_if_stale(path)


def tcp_listener(address: tuple[str, int], purpose: str) -> socket.socket:
    host, port = address
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=BACKLOG
        )
    except OSError as error:
        raise ListenError(f"cannot serve {purpose} on {shown(host)}:{port}: {error.strerror}") from None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two services that start together must not each take the other's socket for a stale one."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _clear_if_stale(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise ListenError("something that is not a socket is there; move it, or choose another path")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
        except BlockingIOError:
            pass
    raise ListenError("another process is listening there; stop it, or choose another path")
