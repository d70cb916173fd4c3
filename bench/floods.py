"""Measures what a neighbour keeps of its calls during each flood, and what idle sessions cost the gateway."""

import tempfile
import time
from pathlib import Path

import psutil
from tqdm import tqdm

from tests.support.floods import FLOODS, crowded_gateway
from tests.support.gateway import Gateway, HttpHost, http_server
from tests.support.host import SCRIPTED_HTTP, write_pages
from tests.support.schemas import COUNTED, obj, tool

from .figures import Figure
from .gateway import Caller
from .workloads import SMALL_SCHEMA

_SECONDS, _SESSIONS, _TOOLS = 4, 400, 100


def _calls_a_second(call):
    began, calls = time.monotonic(), 0
    while time.monotonic() < began + _SECONDS:
        call()
        calls += 1
    return calls / (time.monotonic() - began)


def neighbours(folder):
    write_pages(folder, [tool("small", SMALL_SCHEMA, COUNTED)])
    with crowded_gateway(folder) as (ward, tokens):
        call = Caller(ward.url)
        alone = _calls_a_second(call)
        for name, flood in tqdm(FLOODS.items(), "floods", leave=False):
            with flood(ward, tokens):
                kept = _calls_a_second(call)
            yield Figure(f"A neighbour's calls while {name}", "with no flood", kept, alone, "calls/s", at_least=0.2)


def idle_sessions(folder):
    write_pages(folder, [tool(f"t{number}", obj(a={"description": "x" * 1000})) for number in range(_TOOLS)])
    (folder / "quiet").touch()
    with http_server([*SCRIPTED_HTTP, folder]) as url, Gateway({"url": url}) as ward:
        ward.stop()
        ward.config.write_text(f'state_dir = "{folder}/state"\n{ward.settings}approval = "watch"')
        ward.start()
        process, url = (
            psutil.Process(ward.process.pid),
            f"http://127.0.0.1:{ward.events('ready')[0]['listen_port']}/s/mcp",
        )
        HttpHost(url).greet().listed()
        before = process.memory_info().rss
        for _ in tqdm(range(_SESSIONS), "idle sessions", leave=False):
            HttpHost(url).greet().listed()
        time.sleep(1)
        process.cpu_percent()
        time.sleep(2 * _SECONDS)
        work = f"{_SESSIONS} idle sessions of {_TOOLS} tools"
        yield Figure(work, "one core", process.cpu_percent(), 100, "%", at_most=0.03)
        each_kb, listing_kb = (
            (process.memory_info().rss - before) / _SESSIONS / 1e3,
            (folder / "pages.json").stat().st_size / 1e3,
        )
        yield Figure("The memory of each", "the listing", each_kb, listing_kb, "KB")


def run():
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        return [*neighbours(Path(first)), *idle_sessions(Path(second))]
