"""Loads the engines once, then forks a worker for each request on its standard input. It ends when that closes.

multiprocessing's own fork server needs a socket in a temporary folder and a second helper process, and can be stopped
only through private names.
"""

import gc
import os
import select
import signal
import socket
from contextlib import suppress

from ..protocol.start import MOST_BYTES, MOST_DESCRIPTORS, NUMBER, unpack_request


def main() -> None:
    # A signal to every process of a unit is for the service, which ends its workers when their calls are done.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    gc.disable()  # `preload` collects once, at its end
    from .preload import preload

    preload()
    gc.enable()
    control = socket.socket(fileno=0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # The pipe on which each worker's pid, and then its exit code, is reported.
    reports: dict[int, int] = {}
    while True:
        readable = select.select([control.fileno(), woken], [], [])[0]
        if woken in readable:
            os.read(woken, MOST_BYTES)
            _reap(reports)
        if control.fileno() in readable:
            request, descriptors, _, _ = socket.recv_fds(control, MOST_BYTES, MOST_DESCRIPTORS)
            if not request:
                return
            report, *passed = descriptors
            reports[pid := _fork(request, passed)] = report
            _tell(report, pid)
            for descriptor in passed:
                os.close(descriptor)


def _fork(request: bytes, descriptors: list[int]) -> int:
    if pid := os.fork():
        return pid
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        target, arguments = unpack_request(request, descriptors)
        target(*arguments)
    finally:
        os._exit(1)


def _reap(reports: dict[int, int]) -> None:
    while reports and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        _tell(report := reports.pop(ended[0]), os.waitstatus_to_exitcode(ended[1]))
        os.close(report)


def _tell(report: int, number: int) -> None:
    with suppress(BrokenPipeError):
        os.write(report, NUMBER.pack(number))


if __name__ == "__main__":
    with suppress(ConnectionError):
        main()
    os._exit(0)
