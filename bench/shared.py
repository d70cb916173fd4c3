"""Times ten guarded stdio servers from their start to their first listing, and weighs what guards them."""

import io
import statistics
import subprocess
import sys
import tarfile
import time
from contextlib import ExitStack

import psutil

from tests.support.home import Home
from tests.support.host import SCRIPTED, Host, write_pages
from tests.support.schemas import ROOT
from tests.support.service import SCHEMAWARD

from .figures import Figure
from .memory import MB
from .workloads import TOOLS

_SERVERS, _ROUNDS = 10, 5
_FIRST_RELEASE = "7f0c776"


def _guard(home, front, **variables):
    """Seconds and megabytes, from a cold start."""
    with ExitStack() as stack:
        began = time.perf_counter()
        commands = ([*front, "--name", f"s{n}", "--", *SCRIPTED, home.path] for n in range(_SERVERS))
        hosts = [stack.enter_context(Host(home.path, command=each, env=home.env | variables)) for each in commands]
        for host, asked in [(host, host.begin("tools/list")) for host in hosts]:
            if len(host.response(asked)["result"]["tools"]) != len(TOOLS):
                raise RuntimeError("an honest tool was refused")
        seconds = time.perf_counter() - began
        roots = [*(psutil.Process(host.process.pid) for host in hosts), *home.services()]
        family = {each for root in roots for each in (root, *root.children(recursive=True))}
        mb = sum(each.memory_full_info().pss for each in family if each.cmdline()[1:2] != SCRIPTED[1:]) / MB
    home.stop()
    return seconds, mb


def run():
    with Home() as home:
        write_pages(home.path, TOOLS)
        home.write(home.settings, '[policy]\napproval = "watch"')
        archive = subprocess.run(["git", "archive", _FIRST_RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(home.path / "old", filter="data")
        path = ":".join(str(home.path / "old" / each) for each in ("inspect", "worker", "service"))
        rounds = [
            (
                _guard(home, [*SCHEMAWARD, "proxy", "--shared"]),
                _guard(home, [sys.executable, "-m", "schemaward", "proxy"], PYTHONPATH=path),
            )
            for _ in range(1 + _ROUNDS)
        ][1:]
    (seconds, mb), (old_seconds, old_mb) = (
        map(statistics.median, zip(*side, strict=True)) for side in zip(*rounds, strict=True)
    )
    work, against = "Ten stdio servers behind `--shared`", f"{_FIRST_RELEASE}, each with its own workers"
    return [
        Figure(f"{work}: start and list", against, seconds * 1e3, old_seconds * 1e3, "ms", at_most=0.6),
        Figure(f"{work}: PSS", against, mb, old_mb, "MB"),
        Figure(f"{work}: PSS", "the target", mb, 320, "MB", at_most=1),
    ]
