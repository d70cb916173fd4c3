"""Becomes a server's command. As a script, it first ties itself to the life of its parent.

Asking for that between fork and exec is not safe in a parent that has threads. Usage:
tether.py PARENT-PID ERROR-DESCRIPTOR LC_CTYPE-OR-A-DASH RULES-OR-NOTHING COMMAND...
"""

import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def become(command: list[str], environment: dict[str, str], errors: int, rules: list[int]) -> int:
    """It returns only if it fails, and has then written why to `errors`.

    To be confined, `rules` has their descriptor, Landlock's version, and whether it has the network.
    """
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    os.set_inheritable(errors, False)
    try:
        if rules:
            from schemaward.confine.kernel import restrict

            os.get_exec_path(environment)  # it imports a module, which may be out of reach once confined
            restrict(rules[0], rules[1], network=bool(rules[2]))
        os.execvpe(command[0], command, environment)
    except OSError as error:
        os.write(errors, os.strerror(error.errno or 0).encode())
    return 127


def _main(parent: str, errors: str, locale: str, rules: str, *command: str) -> int:
    import ctypes

    sys.path.append(__file__.rsplit("/", 3)[0])

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Python may have set this variable.
    environment = {key: value for key, value in os.environ.items() if key != "LC_CTYPE"}
    environment |= {} if locale == "-" else {"LC_CTYPE": locale}
    is_orphan = os.getppid() != int(parent)
    return 127 if is_orphan else become(list(command), environment, int(errors), [*map(int, rules.split())])


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
