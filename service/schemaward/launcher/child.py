"""The server's process. It is the launcher's child, and so has the host's environment, folder and process tree."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

from ..api.errors import ServerError
from ..upstream import tether
from ..upstream.group_tether import kill_at_exit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..confine.confinement import Confinement

_TERMINATE_S, _POLL_S = 1.5, 0.005


class Child:
    """`input` and `output` are our ends of its pipes. It runs `main`, which gives its exit status."""

    def __init__(self, main: Callable[[], int], kept: tuple[int, ...] = ()) -> None:
        (its_input, self.input), (self.output, its_output) = os.pipe(), os.pipe()
        self._status: int | None = None
        # What a host should be told once it has ended by itself.
        self.account: Callable[[], str] = str
        self.pid = os.fork()
        if not self.pid:
            status = 127
            try:
                # In a session of its own, so that one signal reaches a program like npx and the server that it starts.
                os.setsid()
                os.dup2(its_input, 0)
                os.dup2(its_output, 1)
                for below, above in pairwise([2, *sorted(kept), os.sysconf("SC_OPEN_MAX")]):
                    os.closerange(below + 1, above)
                status = main()
            finally:
                os._exit(status)
        os.close(its_input)
        os.close(its_output)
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


def running(command: list[str], environment: dict[str, str], confined: "Confinement | None") -> Child:
    """Raises ServerError if the command cannot be run."""
    failures, its_failure = os.pipe()
    if confined:
        (errors, its_errors), rules = os.pipe(), [confined.rules, confined.version, confined.network]

        def become() -> int:
            os.dup2(its_errors, 2)
            return tether.become(command, confined.environment, its_failure, rules)

        child = Child(become, (its_failure, its_errors, confined.rules))
        os.close(its_errors)
        os.close(confined.rules)
        confined.copy_errors(errors)
        child.account = confined.account
    else:
        child = Child(lambda: tether.become(command, environment, its_failure, []), (its_failure,))
    os.close(its_failure)
    with os.fdopen(failures, "rb") as stream:
        if failure := stream.read():
            from schemaward_inspect.text import quoted

            child.stop(0)
            account = child.account() if confined and confined.finds_program else ""
            raise ServerError(f"cannot run {quoted(command[0], 300)}: {failure.decode()}. {account}".removesuffix(". "))
    return child
