"""Starts the user's own service when none runs, or when the one that runs is of an older installation."""

import fcntl
import os
import re
import signal
import sys
import time
from contextlib import suppress

from ..api.errors import SchemawardError, UnreachableError
from ..config.folders import beside_socket, log_text, settings_text, socket_text, state_text
from .probes import is_frozen, is_listening

TYPE_CHECKING = False  # a launcher loads this module
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import BinaryIO, TextIO

    from ..config.settings import Settings

# It outlives this proxy and serves every other, so it gets none of this server's secrets.
_INHERITED = "PATH|HOME|LANG|LC_[A-Z]+|TZ|XDG_(CONFIG|STATE)_HOME|SSL_CERT_(FILE|DIR)"
_STOP_S = 15
_LAST_WORDS_BYTES = 2000


def _shown(text: str, limit: int) -> str:
    from schemaward_inspect.text import shown

    return shown(text, limit)


def installed_at() -> int:
    """When this code was installed, or 0 if it has been removed."""
    with suppress(OSError):
        return os.stat(__file__).st_mtime_ns
    return 0


def open_log() -> "BinaryIO":
    os.makedirs(state_text(), 0o700, exist_ok=True)
    return open(log_text(), "ab+", opener=lambda path, flags: os.open(path, flags, 0o600))


def open_lock(name: str) -> "TextIO":
    os.makedirs(beside_socket(""), 0o700, exist_ok=True)
    return open(beside_socket(name), "a+")


def other_settings() -> str | None:
    """Says so if the service that runs was started with another configuration folder, and so has other rules."""
    with suppress(OSError), open(beside_socket("running.lock")) as running:
        theirs = running.read().partition("\n")[2]
        if _is_held(running) and theirs and os.path.normpath(theirs) != os.path.normpath(settings_text()):
            ours = _shown(settings_text(), 300)
            return (
                f"the shared service that runs reads {_shown(theirs, 300)}, not {ours}; protect every host's file "
                f"again with the same XDG_CONFIG_HOME, then remove {socket_text()} to end it"
            )
    return None


def ensure_running(log: "Callable[..., None]", *, probe: bool) -> None:
    """It blocks. Proxies take turns here, so one starts the service. With `probe`, one that is frozen is replaced."""
    try:
        with open_lock("starting.lock") as starting, open_lock("running.lock") as running:
            fcntl.flock(starting, fcntl.LOCK_EX)
            if _is_held(running):
                running.seek(0)
                pid, _, since = running.readline().partition(" ")
                if since and probe and is_frozen(socket_text()):
                    log("warning", "service_frozen", message="the shared service answers nothing, and is replaced")
                    os.kill(int(pid), signal.SIGKILL)
                elif not since or int(since) >= installed_at():
                    if is_listening(socket_text()):
                        if message := other_settings():
                            log("warning", "other_settings", message=message)
                        return
                else:
                    os.kill(int(pid), signal.SIGTERM)
                deadline = time.monotonic() + _STOP_S
                while _is_held(running) and time.monotonic() < deadline:
                    time.sleep(0.02)
            _start()
    except (OSError, ValueError) as error:
        raise UnreachableError(f"the shared service cannot be started: {_shown(str(error), 300)}") from None


def failed_start() -> str | None:
    """Why the service did not start when it was last needed, unless the settings have been edited since."""
    with suppress(OSError), open(log_text(), "rb") as log:
        settings = settings_text()
        is_edited = os.path.exists(settings) and os.stat(settings).st_mtime_ns > os.stat(log_text()).st_mtime_ns
        program, _, reason = _last_words(log, 0).partition(": ")
        if program == "schemaward" and not is_edited and not is_listening(socket_text()):
            return reason
    return None


def _last_words(log: "BinaryIO", began_at: int) -> str:
    log.seek(max(began_at, log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
    return _shown(log.read().decode(errors="replace").strip().rpartition("\n")[2], 900)


def _is_held(lock: "TextIO") -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(lock, fcntl.LOCK_UN)
    return False


def settings_mentioning(word: bytes) -> "Settings | None":
    """The shared settings, only if their file has this word: they are slow to load. The service reports any fault."""
    with suppress(OSError, SchemawardError), open(settings_text(), "rb") as file:
        if word in file.read():
            from ..config.settings import shared_settings

            return shared_settings()
    return None


def _start() -> None:
    """The shell ends at once, so a host that kills its servers' descendants does not find the service."""
    import subprocess

    settings = settings_mentioning(b"state_url_env")
    inherited = re.compile(_INHERITED + (f"|{settings.state_url_env}" if settings and settings.state_url_env else ""))
    with open_log() as log:
        began_at = log.seek(0, os.SEEK_END)
        # The service closes its standard output when it is ready.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", "-m", "schemaward", "serve", "--shared"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env={name: value for name, value in os.environ.items() if inherited.fullmatch(name)},
            start_new_session=True,
            check=False,
        )
        if not is_listening(socket_text()):
            raise UnreachableError(f"the shared service did not start: {_last_words(log, began_at)}")
