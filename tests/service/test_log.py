"""The log, when standard error stalls or fails."""

import fcntl
import json
import os
import resource
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.support.gateway import Gateway, HttpHost, table
from tests.support.host import SCRIPTED, result_line
from tests.support.schemas import COUNTED, tool
from tests.support.service import SCHEMAWARD, eventually

LOGGER = """
import sys
from schemaward.telemetry.log import Log
log = Log(sys.stderr)
for event, count, size in map(str.split, sys.stdin):
    for number in range(int(count)):
        log("info", event, number=number, text="é" * int(size))
    print(log.dropped, flush=True)
log.close()
"""


class Logger:
    """A process that logs what it is told to."""

    def __init__(self, stderr):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        self.process = subprocess.Popen([sys.executable, "-c", LOGGER], text=True, **pipes)

    def log(self, event, count, size=0):
        """How many lines it has dropped so far. Each unit of `size` is six bytes."""
        print(event, count, size, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())


@pytest.fixture
def logger():
    with ExitStack() as stack:

        def started(stderr=subprocess.PIPE):
            made = Logger(stderr)
            stack.enter_context(made.process)
            stack.callback(made.process.kill)
            return made

        yield started


def until_report(stream):
    lines = []
    while (line := json.loads(stream.readline()))["event"] != "lines_dropped":
        lines.append(line)
    return lines, line


def numbers(lines, event):
    return [line["number"] for line in lines if line["event"] == event]


@pytest.mark.parametrize("is_blocking", [True, False])
def test_a_stalled_reader_costs_output_first_and_every_line_is_whole_or_counted(logger, is_blocking):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)  # less than a line, so that writes are partial
    os.set_blocking(writer, is_blocking)
    stalled = logger(writer)
    os.close(writer)
    lost = stalled.log("server_output", 500, 1000)
    assert stalled.log("quarantine", 10) == lost > 0
    dropped = stalled.log("decision", 1000, 1000)
    assert stalled.log("audit", 1000, 1000) == dropped > lost
    with os.fdopen(reader) as stream:
        lines, report = until_report(stream)
    assert (numbers(lines, "audit"), numbers(lines, "quarantine")) == ([*range(1000)], [*range(10)])
    assert (report["total"], report["audit"], len(lines)) == (dropped, 0, 2510 - dropped)


def test_memory_is_bounded_and_lost_audit_lines_are_told_apart(logger):
    stalled = logger()
    stalled.log("audit", 0)
    before = psutil.Process(stalled.process.pid).memory_info().rss
    others = stalled.log("decision", 10_000, 5000)
    dropped = stalled.log("audit", 10_000, 5000)
    assert psutil.Process(stalled.process.pid).memory_info().rss - before < 20 << 20
    lines, report = until_report(stalled.process.stderr)
    assert (report["total"], report["audit"]) == (dropped, dropped - others)
    assert len(numbers(lines, "audit")) == 10_000 - report["audit"]
    assert {len(line["text"]) for line in lines} == {1000}


def test_audit_lines_wait_for_a_reader_that_went_away(logger, tmp_path):
    os.mkfifo(path := tmp_path / "log")
    with path.open("r+b", 0), path.open("w") as writer:
        orphan = logger(writer)
    orphan.log("audit", 3)
    orphan.log("decision", 5)
    eventually(lambda: orphan.log("decision", 0) == 5)
    with path.open() as stream:
        lines, report = until_report(stream)
        assert ([line["event"] for line in lines], report["total"], report["audit"]) == (["audit"] * 3, 5, 0)
        orphan.log("decision", 1)
        assert json.loads(stream.readline())["event"] == "decision"


def test_a_full_disk_is_counted_and_does_not_hold_up_the_exit(logger):
    with Path("/dev/full").open("w") as full:
        failing = logger(full)
    failing.log("audit", 1)
    failing.log("decision", 4)
    eventually(lambda: failing.log("decision", 0) == 4)
    failing.process.stdin.close()
    assert failing.process.wait(30) == 0


def test_a_service_finishes_the_line_that_a_full_file_cut_short(start):
    ward = start()
    ward.put("s", tool("t", COUNTED))
    eventually(lambda: ward.events("listing"))
    full = len(ward.log_text()) + 20
    before = resource.prlimit(ward.process.pid, resource.RLIMIT_FSIZE, (full, resource.RLIM_INFINITY))
    ids = [ward.arguments("s", "t", {})["id"] for _ in range(4)]
    eventually(lambda: ward.metric("log_lines_dropped_total") == 3)
    assert len(ward.log_text()) == full
    resource.prlimit(ward.process.pid, resource.RLIMIT_FSIZE, before)
    assert eventually(lambda: ward.events("lines_dropped"))[0]["total"] == 3
    ids.append(ward.arguments("s", "t", {})["id"])
    eventually(lambda: [line["id"] for line in ward.events("decision")] == [ids[0], ids[4]])


@pytest.fixture
def closed_url():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


def test_a_servers_flood_costs_a_gateway_no_audit_line(tmp_path, closed_url):
    through_cat = ["bash", "-c", 'exec "$@" 2> >(exec cat >&2)', "bash", *SCHEMAWARD]
    # The issuer is never up, since a call without a token is refused without it.
    guarded = table("servers.guarded.access", issuer=closed_url, audiences=["guarded"])
    with Gateway({"command": [*SCRIPTED, tmp_path]}, guarded, command=through_cat) as ward:
        (reader,) = [each for each in ward.family() if each.name() == "cat"]
        reader.suspend()
        try:
            HttpHost(ward.url).greet().ask("ping", [{"stderr": ("x" * 999 + "\n") * 100}] * 20 + [result_line({})])
            eventually(lambda: ward.metric("log_lines_dropped_total"))
            verdicts = Counter(ward.arguments("guarded", "t", {})["verdict"] for _ in range(200))
        finally:
            reader.resume()
        assert eventually(lambda: ward.events("lines_dropped"))[0]["audit"] == 0
        assert Counter(line["verdict"] for line in ward.events("audit")) == verdicts
