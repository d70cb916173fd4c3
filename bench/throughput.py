"""Counts the calls a second that the gateway makes to a remote server, beside a bare forwarder's, with wrk."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from tests.support.gateway import META, STATELESS, Gateway, http_server
from tests.support.schemas import COUNTED, tool

from .figures import Figure
from .workloads import SMALL_SCHEMA, SMALL_VALUE

INSTANT = [sys.executable, Path(__file__).with_name("instant.py")]
LISTING = json.dumps({"tools": [tool("small", SMALL_SCHEMA, COUNTED)]})
_META = STATELESS | {f"{META}clientInfo": {"name": "wrk", "version": "1"}}
_PARAMS = {"name": "small", "arguments": SMALL_VALUE, "_meta": _META}
_CALL = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": _PARAMS})
_ROUNDS, _ROUND_S = 3, 3


def calls_a_second(url, connections, seconds=_ROUND_S):
    options = [
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--timeout",
        "10s",
        "-s",
        Path(__file__).with_name("calls.lua"),
    ]
    said = subprocess.run(
        ["wrk", *options, url, "--", "small", _CALL], capture_output=True, text=True, check=True
    ).stdout
    succeeded, answered, lasted_s = map(float, said.rpartition("succeeded")[2].split())
    if succeeded < answered:
        raise RuntimeError(f"{answered - succeeded:.0f} honest calls were refused")
    return succeeded / lasted_s


def run():
    if not shutil.which("wrk"):
        tqdm.write("The gateway's throughput is skipped: wrk is not installed.")
        return []
    figures = []
    with ExitStack() as stack:
        server = stack.enter_context(http_server(INSTANT, env=os.environ | {"LISTING": LISTING}))
        urls = stack.enter_context(Gateway({"url": server})).url, stack.enter_context(http_server([*INSTANT, server]))
        for url in urls:
            calls_a_second(url, 8, 2)
        for connections in (32, 256):
            rounds = [
                [calls_a_second(url, connections) for url in urls]
                for _ in tqdm(range(_ROUNDS), f"{connections} connections", leave=False)
            ]
            ours, bare = map(statistics.median, zip(*rounds, strict=True))
            work = f"The gateway to a remote server, {connections} connections"
            figures.append(Figure(work, "bare uvicorn and aiohttp", ours, bare, "calls/s", at_least=0.33))
    return figures
