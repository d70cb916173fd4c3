"""Times five servers from their start to their first listing, guarded and bare, and weighs what guards ten."""

import statistics
import time
from contextlib import ExitStack, contextmanager

import psutil
from tqdm import trange

from tests.support.gateway import GREETING, http_server
from tests.support.home import PROTECTED, Home
from tests.support.host import SCRIPTED, SCRIPTED_HTTP, Host, write_pages

from .figures import Figure
from .memory import MB
from .workloads import TOOLS

_ROUNDS = 15


@contextmanager
def _listed(home, commands):
    """Yields the seconds until all were greeted and listed, and their processes."""
    with ExitStack() as stack:
        began = time.perf_counter()
        hosts = [stack.enter_context(Host(home.path, command=each, env=home.env, cwd=home.path)) for each in commands]
        for host, asked in [(host, host.begin("initialize", **GREETING)) for host in hosts]:
            host.response(asked)
            host.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
            host.listing = host.begin("tools/list")
        for host in hosts:
            if len(host.response(host.listing)["result"]["tools"]) != len(TOOLS):
                raise RuntimeError("an honest tool was refused")
        yield time.perf_counter() - began, [psutil.Process(host.process.pid) for host in hosts]


def _guarded(target, count):
    return [[*PROTECTED, "proxy", "--shared", "--name", f"s{n}", *target] for n in range(count)]


def _megabytes(home, target):
    """Of the proxies, the service and its workers. The servers are not ours."""
    home.stop()
    with _listed(home, _guarded(target, 10)) as (_, proxies):
        ours = [*proxies, *(each for root in home.services() for each in (root, *root.children(recursive=True)))]
        return sum(each.memory_full_info().pss for each in ours) / MB


def _milliseconds(home, starts):
    """The first of each round also starts the service, which loads its HTTP client for the first remote server."""
    times = {name: [] for name in starts}
    for _ in trange(_ROUNDS, desc="starts", disable=None):
        home.stop()
        for name, commands in starts.items():
            with _listed(home, commands) as (seconds, _):
                times[name].append(seconds * 1e3)
    return {name: statistics.median(each) for name, each in times.items()}


def run():
    with Home() as home, http_server([*SCRIPTED_HTTP, folder := home.write("server/quiet", "").parent]) as url:
        write_pages(folder, TOOLS)
        server = [*SCRIPTED, folder]
        local, remote = ["--", *server], ["--url", url]
        # This also warms the files' cache, and fills the store.
        weights = {"local": _megabytes(home, local), "remote": _megabytes(home, remote)}
        targets = {"local, cold": local, "local": local, "remote, first": remote, "remote": remote}
        five = {name: _guarded(target, 5) for name, target in targets.items()}
        one = {"one": _guarded(local, 1), "confined": _guarded(["--confine", *local], 1)}
        ms = _milliseconds(home, five | one | {"bare": [server] * 5})
    return [
        *(Figure(f"Five servers listed: {each}", "five bare local ones", ms[each], ms["bare"], "ms") for each in five),
        Figure("One confined server listed", "unconfined, plus 20 ms", ms["confined"], ms["one"] + 20, "ms", at_most=1),
        *(Figure(f"Ten {kind} servers: PSS", "the target", mb, 170, "MB", at_most=1) for kind, mb in weights.items()),
    ]
