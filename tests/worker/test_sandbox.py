import errno
import json
import mmap
import os
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from schemaward_worker.process.sandbox import confine
from tests.support.schemas import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="seccomp is Linux's")


def attempts(own, other, folder):
    return {
        "open": lambda: os.open(folder / "secret", os.O_RDONLY),
        "create": lambda: os.open(folder / "made", os.O_CREAT),
        "socket": lambda: socket.socket(socket.AF_UNIX),
        "fork": lambda: os.fork() or os._exit(0),
        "signal": lambda: os.kill(own, 0),
        "write to stdout": lambda: os.write(1, b"x"),
        "write to another descriptor": lambda: os.write(other.fileno(), b"x"),
        "send on another socket": lambda: other.send(b"x"),
        "duplicate a descriptor": lambda: os.dup(other.fileno()),
        "map code": lambda: mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_EXEC),
        "ignore the timer": lambda: signal.signal(signal.SIGPROF, signal.SIG_IGN),
        "execute": lambda: os.execv(folder / "secret", ["secret"]),
    }


def probe(channel, sandbox, folder):
    """Runs in a process of its own: confine it as a worker is, then try each thing."""
    other, _peer = socket.socketpair()
    tries, outcomes = attempts(os.getpid(), other, folder), {}
    confine(channel.fileno(), sandbox, 1 << 30)
    for name, attempt in tries.items():
        try:
            attempt()
            outcomes[name] = "done"
        except OSError as error:
            outcomes[name] = errno.errorcode[error.errno]
    channel.sendall(json.dumps(outcomes).encode())
    os._exit(0)


def outcomes_under(sandbox, folder):
    (folder / "secret").touch()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = [sys.executable, "-m", "tests.worker.test_sandbox", str(theirs.fileno()), sandbox, folder]
        subprocess.run(command, cwd=ROOT, pass_fds=[theirs.fileno()], check=True, capture_output=True)
        return json.loads(ours.recv(1 << 16))


def test_seccomp_is_what_stops_each_attempt(tmp_path):
    assert set(outcomes_under("seccomp", tmp_path).values()) == {"EPERM"}
    assert not (tmp_path / "made").exists()
    assert "EPERM" not in outcomes_under("process", tmp_path).values()


def test_a_running_services_workers_are_confined(start):
    ward = start(env=os.environ | {"A_SECRET": "CANARY"})
    assert len(ward.workers()) >= 4
    for worker in ward.workers():
        status = Path(f"/proc/{worker.pid}/status").read_text()
        assert "Seccomp:\t2" in status
        assert "NoNewPrivs:\t1" in status
        assert worker.rlimit(resource.RLIMIT_AS) == (1 << 30, 1 << 30)
        assert worker.rlimit(resource.RLIMIT_CORE) == (0, 0)
        held = sorted(str(each.readlink()).partition(":")[0] for each in Path(f"/proc/{worker.pid}/fd").iterdir())
        assert held == [os.devnull] * 3 + ["pipe", "socket"]
        assert "A_SECRET" not in worker.environ()


if __name__ == "__main__":
    probe(socket.socket(fileno=int(sys.argv[1])), sys.argv[2], Path(sys.argv[3]))
