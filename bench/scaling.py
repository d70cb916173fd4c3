"""Measures how time and memory grow with ten times the work, and that memory stays flat over a long run."""

import json
import statistics

import psutil
from tqdm import trange

from tests.support.service import Service

from .figures import Figure
from .load import Wire, call, request, throughput, timed
from .memory import MB, Peak, pss_mb
from .speed import SMALL_CALL
from .workloads import SMALL_BODY, TOOLS, distinct_tools, rows_result

# "About tenfold", with room for a small baseline's noise.
_TENFOLD, _FLAT = 13, 1.05


def _put(server, tools):
    return request("PUT", f"/v1/servers/{server}/tools", json.dumps({"tools": tools}).encode())


_GROWING = {
    "tools (400 to 4,000)": lambda times: [_put("big", distinct_tools(400 * times))],
    "servers (200 to 2,000)": lambda times: [_put(f"s{n}", distinct_tools(5)) for n in range(200 * times)],
    "value size (1 to 10 MB)": lambda times: [call("s", "rows", rows_result(1_000_000 * times), "result")],
}


def _cost(requests):
    """The time, and the growth of the service's peak memory plus that of its largest worker, on a fresh service."""
    with Service() as ward:
        ward.put("s", *TOOLS)
        wire, groups = Wire(ward.socket), [[psutil.Process(ward.process.pid)], ward.workers()]
        wire.ok(call("s", "rows", rows_result(100), "result"))
        before = sum(max(each.memory_info().rss for each in group) for group in groups) / MB
        with Peak(each.pid for each in groups[0]) as service, Peak(each.pid for each in groups[1]) as workers:
            seconds = timed(lambda: [wire.ok(each) for each in requests])
    return seconds * 1e3, service.mb + workers.mb - before


def _growth():
    for name, make in _GROWING.items():
        # The sizes take turns, so that a slow spell of the machine falls on both alike.
        rounds = [(*_cost(make(10)), *_cost(make(1))) for _ in trange(7, desc=name, disable=None)]
        large_ms, large_mb, small_ms, small_mb = map(statistics.median, zip(*rounds, strict=True))
        yield Figure(f"Time at ten times the {name}", "the smaller", large_ms, small_ms, "ms", at_most=_TENFOLD)
        yield Figure("Memory added by the same", "the smaller", large_mb, small_mb, "MB", at_most=_TENFOLD)


def _long_run():
    with Service(flags=["--workers", "4"]) as ward:
        yield Figure("Service and four workers, idle (PSS)", "the target", pss_mb(ward), 120, "MB", at_most=1)
        ward.put("s", *TOOLS)
        sizes = []
        for _ in trange(10, desc="a million calls", disable=None):
            throughput(ward.socket, SMALL_CALL, 100_000)
            sizes.append(pss_mb(ward))
        yield Figure("Memory after 1,000,000 calls", "after 100,000", sizes[-1], sizes[0], "MB", at_most=_FLAT)
        wire, sizes = Wire(ward.socket), []
        for version in trange(1, 10_001, desc="changing listings", disable=None):
            wire.ok(_put("changing", distinct_tools(3, version)))
            wire.ok(call("changing", "t0", SMALL_BODY))
            if version in (5000, 10_000):
                sizes.append(pss_mb(ward))
        yield Figure("Memory after 10,000 changing listings", "after 5,000", sizes[1], sizes[0], "MB", at_most=_FLAT)


def run():
    return [*_growth(), *_long_run()]
