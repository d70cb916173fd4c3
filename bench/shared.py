"""Times five guarded servers from their start to their first listing, and weighs what guards ten."""

import io
import statistics
import subprocess
import sys
import tarfile
import time
from contextlib import ExitStack, contextmanager

import psutil
from tqdm import trange

from tests.support.gateway import GREETING, http_server
from tests.support.home import Home
from tests.support.host import SCRIPTED, SCRIPTED_HTTP, Host, write_pages
from tests.support.schemas import ROOT
from tests.support.service import SCHEMAWARD

from .figures import Figure
from .memory import MB
from .workloads import TOOLS

_RELEASE, _ROUNDS = "6a598b9", 7
_MOST = {"warm": 0.4, "cold": 0.6}
# The service that a proxy starts gets no PYTHONPATH, so the release needs an interpreter that finds it first.
_SCRIPT = "#!{python}\nimport re, sys\nfrom schemaward.cli.main import main\nsys.exit(main())\n"


def _install_release(folder):
    """Its command. It has this checkout's libraries."""
    archive = subprocess.run(["git", "archive", _RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    sources = [folder / each for each in ("inspect", "worker", "service")]
    libraries = [each for each in sys.path if each.endswith("site-packages")]
    (packages,) = folder.glob("venv/lib/python*/site-packages")
    (packages / "release.pth").write_text("".join(f"{each}\n" for each in (*sources, *libraries)))
    subprocess.run([sys.executable, "-m", "compileall", "-q", *sources], check=True)
    (command := folder / "venv/bin/schemaward").write_text(_SCRIPT.format(python=folder / "venv/bin/python"))
    command.chmod(0o755)
    return [command]


@contextmanager
def _listed(home, front, target, count):
    """Yields the seconds until all were greeted and listed, and their processes."""
    with ExitStack() as stack:
        began = time.perf_counter()
        commands = ([*front, "proxy", "--shared", "--name", f"s{n}", *target] for n in range(count))
        hosts = [stack.enter_context(Host(home.path, command=each, env=home.env)) for each in commands]
        for host, asked in [(host, host.begin("initialize", **GREETING)) for host in hosts]:
            host.response(asked)
            host.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
            host.listing = host.begin("tools/list")
        for host in hosts:
            if len(host.response(host.listing)["result"]["tools"]) != len(TOOLS):
                raise RuntimeError("an honest tool was refused")
        yield time.perf_counter() - began, [psutil.Process(host.process.pid) for host in hosts]


def _round(home, front, target):
    home.stop()
    seconds = {}
    for state in ("cold", "warm"):
        with _listed(home, front, target, 5) as (seconds[state], _):
            pass
    return seconds


def _megabytes(home, front, target):
    """Of the proxies, the service and its workers. The servers are not ours."""
    home.stop()
    with _listed(home, front, target, 10) as (_, proxies):
        ours = [*proxies, *(each for root in home.services() for each in (root, *root.children(recursive=True)))]
        mb = sum(each.memory_full_info().pss for each in ours) / MB
    home.stop()
    return mb


def run(rounds=_ROUNDS):
    figures = []
    with Home() as new, Home() as old, http_server([*SCRIPTED_HTTP, new.path]) as url:
        sides = [(new, SCHEMAWARD), (old, _install_release(old.path / "release"))]
        write_pages(new.path, TOOLS)
        (new.path / "quiet").touch()
        for home, _ in sides:
            home.write(home.settings, '[policy]\napproval = "watch"')
        for kind, target in (("local", ["--", *SCRIPTED, new.path]), ("remote", ["--url", url])):
            # This also warms the files' cache, and fills the stores.
            mb, old_mb = (_megabytes(*side, target) for side in sides)
            work = f"Ten {kind} servers behind `--shared`: PSS"
            figures += [Figure(work, _RELEASE, mb, old_mb, "MB"), Figure(work, "the target", mb, 170, "MB", at_most=1)]
            times = [[_round(*side, target) for side in sides] for _ in trange(rounds, desc=kind, disable=None)]
            for state, most in _MOST.items():
                ms = (statistics.median(each[state] for each in side) * 1e3 for side in zip(*times, strict=True))
                work = f"Five {kind} servers behind `--shared`: start and list, {state}"
                figures.append(Figure(work, _RELEASE, *ms, "ms", at_most=most))
    return figures
