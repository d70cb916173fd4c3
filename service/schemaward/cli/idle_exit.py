"""What `serve --shared` does besides serving: it follows its settings file, and ends when idle or out of date."""

import asyncio
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic

from ..api.errors import SchemawardError
from ..client.shared_service import installed_at, open_lock
from ..config.locations import log_file, shared_settings_file, shared_socket
from ..doors.socket.listener import Listener
from .runtime import Reloads

_LOOK_S = 0.5
_LONGEST_LOG = 16 << 20


class IdleExit:
    def __init__(self) -> None:
        self._installed_at, self._settings_stamp = installed_at(), _settings_stamp()

    @contextmanager
    def claimed(self) -> Iterator[Callable[[], None]]:
        """Yields the function that tells the proxy that started this service that it is ready."""
        with open_lock("running.lock") as running:
            try:
                fcntl.flock(running, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SchemawardError("the shared service is running already") from None
            running.truncate(0)
            print(f"{os.getpid()} {self._installed_at}\n{shared_settings_file()}", end="", file=running, flush=True)
            # If the start fails, this stays open until the reason has been logged and the process has ended.
            waiting_proxy = os.dup(1)
            os.dup2(2, 1)
            yield partial(os.close, waiting_proxy)

    async def until_over(self, listener: Listener, reloads: Reloads) -> str:
        """Returns why."""
        used_at = monotonic()
        while installed_at() == self._installed_at:
            await asyncio.sleep(_LOOK_S)
            if listener.was_used():
                used_at = monotonic()
            elif monotonic() - used_at > reloads.latest.shared_idle_s:
                return "idle"
            if not shared_socket().exists():
                return "its socket was removed"
            # A file that is gone or empty may be in the middle of a save, and must not lift every rule.
            if (stamp := _settings_stamp()) and stamp[2] and stamp != self._settings_stamp:
                self._settings_stamp = stamp
                reloads.ask()
            with suppress(OSError):
                if log_file().stat().st_size > _LONGEST_LOG:
                    shutil.copy(log_file(), f"{log_file()}.1")
                    os.truncate(log_file(), 0)
        return "upgraded"


def _settings_stamp() -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = shared_settings_file().stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None
