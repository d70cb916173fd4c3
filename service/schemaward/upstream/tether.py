"""Run as a script, it becomes the command that it is given, tied to the life of its parent.

Asking for that between fork and exec is not safe in a parent that has threads. Usage:
tether.py PARENT-PID ERROR-DESCRIPTOR LC_CTYPE-OR-A-DASH COMMAND...
"""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def main(parent: str, errors: str, locale: str, *command: str) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(parent):
        return
    # Python has ignored these signals, and may have set this variable.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.pop("LC_CTYPE", None)
    os.environ.update({} if locale == "-" else {"LC_CTYPE": locale})
    os.set_inheritable(int(errors), False)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        os.write(int(errors), os.strerror(error.errno or 0).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
    sys.exit(127)
