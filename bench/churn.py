"""Watches the listener's memory, descriptors and processes over many streams and sessions."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from tqdm import trange

from tests.support.gateway import Gateway, HttpHost, http_server
from tests.support.host import SCRIPTED, SCRIPTED_HTTP, write_pages
from tests.support.schemas import COUNTED, tool
from tests.support.service import eventually

from .figures import Figure
from .memory import pss_mb
from .workloads import SMALL_SCHEMA, SMALL_VALUE


def _usage(ward):
    eventually(lambda: ward.metric("sessions") == ward.metric("streams") == 0)
    service = psutil.Process(ward.process.pid)
    return {"MB": pss_mb(ward), "descriptors": service.num_fds(), "processes": 1 + len(ward.family())}


def _short_sessions(ward, count):
    for _ in trange(count, desc="short sessions", disable=None):
        host = HttpHost(ward.url).greet()
        host.call("small", SMALL_VALUE)
        host.http("DELETE").all()


def _open_streams(ward, count):
    hosts = [HttpHost(ward.url).greet() for _ in range(count)]
    with ExitStack() as stack:
        for host in hosts:
            stack.enter_context(closing(host.http("GET")))
        assert ward.metric("streams") == count
    for host in hosts:
        host.http("DELETE").all()


def _churn(folder):
    """The sessions that start a process each are fewer, as starting one is nearly all of their time."""
    with (
        Gateway({"command": [*SCRIPTED, folder]}) as stdio,
        http_server([*SCRIPTED_HTTP, folder]) as url,
        Gateway({"url": url}) as remote,
    ):
        for ward, streams, sessions, kind in ((remote, 500, 10_000, "an HTTP"), (stdio, 100, 1000, "a stdio")):
            _open_streams(ward, streams)
            _short_sessions(ward, sessions // 10)
            before = _usage(ward)
            _open_streams(ward, streams)
            _short_sessions(ward, sessions)
            for unit, after in _usage(ward).items():
                work = f"After {streams} open streams and {sessions:,} sessions of {kind} server"
                yield Figure(work, "after a warm-up", after, before[unit], unit, at_most=1.1)


def run():
    with tempfile.TemporaryDirectory() as name:
        write_pages(folder := Path(name), [tool("small", SMALL_SCHEMA, COUNTED)])
        (folder / "quiet").touch()
        return list(_churn(folder))
