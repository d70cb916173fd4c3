"""The process that workers are forked from. This module loads quickly, so that it can be started before all else."""

import os
import re
import signal
import socket
import subprocess
import sys

_MODULE = "schemaward_worker.process.fork_server"
# A proxy's environment holds its server's secrets, which have no place in a worker's memory.
_INHERITED = re.compile(r"PYTHON(PATH|HOME|USERBASE|NOUSERSITE|DONTWRITEBYTECODE|PYCACHEPREFIX)|(DY)?LD_.*|PATH|HOME")
_ENVIRONMENT = {
    # The JIT maps executable memory, which a confined worker cannot.
    "PYTHON_JIT": "0",
    # A free-threaded build would otherwise reserve 1 GiB of address space, which is a worker's whole limit.
    "MIMALLOC_ARENA_RESERVE": "0",
    "PYTHONUTF8": "1",
}


class ForkServer:
    """It ends when `control` closes."""

    _early: "ForkServer | None" = None

    def __init__(self) -> None:
        inherited = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        self.control, theirs = socket.socketpair()
        # It inherits this thread's mask, so a signal meant for the service cannot end it while it loads.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", _MODULE],
                stdin=theirs.fileno(),
                cwd="/",  # ours may be deleted, or closed to our own user
                stdout=subprocess.DEVNULL,
                env=inherited | _ENVIRONMENT,
                start_new_session=True,
            )
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    @classmethod
    def start_early(cls) -> None:
        """It then loads the engines while this process loads its own modules."""
        cls._early = cls()

    @classmethod
    def take(cls) -> "ForkServer":
        early, cls._early = cls._early, None
        return early or cls()

    def stop(self) -> None:
        self.control.close()
        self.process.kill()
        self.process.wait()
