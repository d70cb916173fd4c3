"""`schemaward`, with workers that misbehave while a file says so. They are real processes on their real sockets.

The file is $HOME/fault. Each worker reads it as it starts, before it is confined.
"""

import os
import signal
from pathlib import Path

from schemaward_worker.jobs.checks import Checker
from schemaward_worker.process import entry
from schemaward_worker.protocol import start
from schemaward_worker.protocol.frames import HEADER, CheckArguments, Compiling, Inspected, Valid, decode_job, pack

TRIGGER = b"trigger"
FAULTS = {
    "rubbish": lambda serial: b"\xff" * 64,
    "huge length": lambda serial: HEADER.pack(1 << 31, serial, False),
    "undecodable": lambda serial: HEADER.pack(1, serial, False) + b"\xc1",
    "another job's answer": lambda serial: pack(Valid("fast"), serial + 1),
    "wrong kind": lambda serial: pack(Inspected([]), serial),
    "two answers": lambda serial: pack(Valid("fast"), serial) * 2,
    "trailing bytes": lambda serial: pack(Valid("fast"), serial) + b"\0",
    "endless notices": lambda serial: pack(Compiling(), serial) * 100,
    "frozen mid-reply": lambda serial: pack(Valid("fast"), serial)[:-1],
    "killed mid-reply": lambda serial: pack(Valid("fast"), serial)[:-1],
}


class Channel:
    def __init__(self, channel, fault):
        self._channel, self._fault = channel, fault
        self.fileno, self.sendall = channel.fileno, channel.sendall

    def recv(self, size, *flags):
        data = self._channel.recv(size, *flags)
        if TRIGGER in data and self._fault.endswith("mid-frame"):
            self._end()
        if TRIGGER in data and isinstance(decode_job(data[HEADER.size :]), CheckArguments):
            self.sendall(FAULTS[self._fault](HEADER.unpack_from(data)[1]))
            self._end()
        return data

    def _end(self):
        if self._fault.startswith("killed"):
            os._exit(9)
        while True:
            pass


def _raising(check):
    return lambda checker, job, meter: 1 / 0 if TRIGGER in job.body else check(checker, job, meter)


def run(channel, *arguments):
    fault = (Path.home() / "fault").read_text()
    if fault.endswith("at start"):
        os.kill(os.getpid(), signal.SIGKILL if fault.startswith("killed") else signal.SIGSTOP)
    if fault == "engine raises":
        Checker.arguments = _raising(Checker.arguments)
    if fault == "cannot be confined":
        entry.confine = lambda *_: os.open("no such file", os.O_RDONLY)
    entry.run(Channel(channel, fault) if fault in FAULTS or fault.endswith("mid-frame") else channel, *arguments)


if __name__ == "__main__":
    from schemaward.cli.main import main
    from tests.support import faulty

    start.run_worker = faulty.run
    main()
