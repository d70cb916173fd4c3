"""The server's process. It is the launcher's child, and so has the host's environment, folder and process tree."""

import os
import signal
import time
from contextlib import suppress

from ..upstream.group_tether import kill_at_exit

_TERMINATE_S, _POLL_S = 1.5, 0.005


class Child:
    """`input` and `output` are our ends of its pipes. Raises OSError if the command cannot be run."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        (its_input, self.input), (self.output, its_output), (failures, its_failure) = os.pipe(), os.pipe(), os.pipe()
        self._status: int | None = None
        parent = os.getpid()
        self.pid = os.fork()
        if not self.pid:
            try:
                _become(command, environment, parent, its_input, its_output, its_failure)
            finally:
                os._exit(127)
        for each in (its_input, its_output, its_failure):
            os.close(each)
        failure = os.read(failures, 1000)
        os.close(failures)
        if failure:
            self.wait()
            self.close_input()
            os.close(self.output)
            raise OSError(failure.decode())
        kill_at_exit(self.pid)

    def status(self, options: int = os.WNOHANG) -> int | None:
        """As a shell would give it, once it has ended."""
        if self._status is None and (ended := os.waitpid(self.pid, options))[0]:
            code = os.waitstatus_to_exitcode(ended[1])
            self._status = code if code >= 0 else 128 - code
        return self._status

    def wait(self) -> int:
        return self.status(0) or 0

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def close_input(self) -> None:
        if self.input >= 0:
            os.close(self.input)
            self.input = -1

    def stop(self, grace_s: float) -> bool:
        """For when no service does this. True if it ended by itself."""
        self.close_input()
        by_itself = self._ends_within(grace_s)
        self.signal(signal.SIGTERM)
        self._ends_within(_TERMINATE_S)
        self.signal(signal.SIGKILL)
        self.wait()
        return by_itself

    def _ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.status() is None and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        return self.status() is not None


def _become(command: list[str], environment: dict[str, str], parent: int, stdin: int, stdout: int, errors: int) -> None:
    from ..upstream import tether

    # In a session of its own, so that one signal reaches a program like npx and the server that it starts.
    os.setsid()
    os.dup2(stdin, 0)
    os.dup2(stdout, 1)
    os.closerange(3, errors)
    os.closerange(errors + 1, 1 << 12)
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - os.environ.items())
    tether.main(str(parent), str(errors), environment.get("LC_CTYPE", "-"), *command)
