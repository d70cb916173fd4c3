"""Ties all that a server starts, such as the program behind npx, to this process's life."""

import fcntl
import os
import signal
import sys


def kill_at_exit(group: int) -> None:
    """Even after a SIGKILL. A host that kills our process group would otherwise miss the server's, which is another.

    Both ends of the pipe stay open until we exit. When the first closes, the kernel signals the owner of the other.
    """
    if sys.platform == "linux":
        for end in os.pipe():
            fcntl.fcntl(end, fcntl.F_SETOWN, -group)
            fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
