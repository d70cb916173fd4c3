"""Times an honest server's calls while another server does its worst on 8 connections."""

import itertools
import json
import multiprocessing
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tqdm import trange

from schemaward.config.settings import Limits
from tests.support.schemas import FUSE, bomb
from tests.support.service import Service, eventually

from .figures import Figure
from .load import Wire, call, timed
from .speed import SMALL_CALL
from .workloads import TOOLS

_BOMBS, _CONNECTIONS, _SECONDS = 400, 8, 8
BUDGET_MS = Limits().budget_ms


def _attack(path, requests):
    turns, until = itertools.cycle(requests), time.monotonic() + 3 * _SECONDS

    def connection(_):
        wire = Wire(path)
        while time.monotonic() < until:
            wire.status(next(turns))

    list(ThreadPoolExecutor(_CONNECTIONS).map(connection, range(_CONNECTIONS)))


def _bombs(ward):
    return [call("evil", f"b{number}", json.dumps(FUSE).encode()) for number in range(_BOMBS)]


def _slow_calls(ward):
    """A value that takes a fifth to two fifths of the budget on this machine."""
    wire = Wire(ward.socket)
    longer = (call("evil", "b0", json.dumps({"q": "1" * digits + "x"}).encode()) for digits in itertools.count(12))
    return [next(data for data in longer if timed(partial(wire.status, data)) * 1e3 > BUDGET_MS / 5)]


def _under(work, settings, make_requests):
    with Service(settings) as ward:
        ward.put("s", *TOOLS)
        ward.put("evil", *(bomb(f"b{number}") for number in range(_BOMBS)))
        attacker = multiprocessing.get_context("spawn").Process(target=_attack, args=(ward.socket, make_requests(ward)))
        wire, seconds = Wire(ward.socket), []
        attacker.start()
        try:
            eventually(lambda: ward.metric("queued_jobs"))
            for _ in trange(_SECONDS, desc=work, disable=None):
                until = time.monotonic() + 1
                while time.monotonic() < until:
                    seconds.append(timed(lambda: wire.ok(SMALL_CALL)))
                    time.sleep(0.002)
        finally:
            attacker.kill()
            attacker.join()
    p99 = statistics.quantiles(seconds, n=100)[98] * 1e3
    return Figure(f"Honest p99 {work}", "the budget", p99, BUDGET_MS, "ms", at_most=0.1)


def run():
    """An honest call that is refused raises."""
    return [
        _under("under bombs", "", _bombs),
        _under("under bombs, with back-off lifted", "[limits]\nkills_before_backoff = 1_000_000", _bombs),
        _under("under slow calls", "", _slow_calls),
    ]
