"""Times honest work through the socket, beside the ways that a host could do it itself."""

import json
import os
import statistics
import subprocess
import sys
from contextlib import suppress

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from tqdm import tqdm, trange

from schemaward import Client
from tests.support.schemas import ROOT, real_listings
from tests.support.service import Service, eventually

from . import baseline
from .figures import Figure
from .load import Wire, call, request, side_by_side, throughput, timed
from .workloads import ROWS_SCHEMA, SMALL_BODY, SMALL_VALUE, TOOLS, rows_result

SMALL_CALL = call("s", "small", SMALL_BODY)
_IN_PROCESS = "stock jsonschema in process"


def run():
    with Service() as ward:
        ward.put("s", *TOOLS)
        return [*small_call(ward), many_connections(ward), large_result(ward), *listings(ward)]


def small_call(ward):
    wire = Wire(ward.socket)
    with baseline.new_pool() as pool, Client(ward.socket) as client:
        works = {
            "socket": lambda: wire.ok(SMALL_CALL),
            "client": lambda: client.check_arguments("s", "small", SMALL_VALUE),
            "pool": lambda: baseline.schedule(pool, SMALL_BODY).result(),
            "stock": lambda: baseline.check(baseline.SCHEMA_TEXT, SMALL_BODY),
        }
        us = {name: each * 1e6 for name, each in side_by_side("small call", works, 20, 300).items()}
    work = f"One call, 8 properties, {len(SMALL_BODY)} bytes"
    return [
        Figure(work, "ProcessPool and cached stock jsonschema", us["socket"], us["pool"], "µs", at_most=0.75),
        Figure("The same", _IN_PROCESS, us["socket"], us["stock"], "µs"),
        Figure("The same, from the Python client", "that pool", us["client"], us["pool"], "µs"),
    ]


def many_connections(ward):
    theirs = ward.folder / "baseline.sock"
    with subprocess.Popen([sys.executable, "-m", "bench.baseline", theirs], cwd=ROOT) as server:
        try:
            eventually(theirs.exists)
            rounds = trange(9, desc="16 connections", disable=None)
            rates = [[throughput(path, SMALL_CALL, 5000) for path in (ward.socket, theirs)] for _ in rounds]
        finally:
            server.terminate()
    ours, pool = map(statistics.median, zip(*rates, strict=True))
    return Figure(
        "The same, 16 connections", "that pool behind the same HTTP server", ours, pool, "calls/s", at_least=1.7
    )


def large_result(ward):
    wire, body, stock = Wire(ward.socket), rows_result(1_000_000), Draft202012Validator(ROWS_SCHEMA)
    data = call("s", "rows", body, "result")
    works = {"socket": lambda: wire.ok(data), "stock": lambda: stock.validate(json.loads(body)["structuredContent"])}
    seconds = side_by_side("1 MB result", works, 5, 3)
    work = f"A valid {len(body) / 1e6:.1f} MB result, a pattern and an anyOf in each row"
    return Figure(work, _IN_PROCESS, seconds["socket"] * 1e3, seconds["stock"] * 1e3, "ms", at_most=0.125)


def listings(ward):
    if not os.environ.get("SCHEMAWARD_TEST_DATA"):
        tqdm.write("The listing benchmarks are skipped: SCHEMAWARD_TEST_DATA is not set.")
        return []
    bodies, wire = real_listings("live-*.json"), Wire(ward.socket)
    tools = [each for body in bodies.values() for each in json.loads(body)["tools"]]

    def put_all(turn):
        for number, body in enumerate(bodies.values()):
            wire.ok(request("PUT", f"/v1/servers/live{turn}-{number}/tools", body))

    def check_schemas():
        for schema in (each[key] for each in tools for key in ("inputSchema", "outputSchema") if each.get(key)):
            with suppress(SchemaError):
                validator_for(schema, Draft202012Validator).check_schema(schema)

    rounds = [
        [
            timed(work) * 1e3
            for work in (lambda turn=turn: put_all(turn), lambda turn=turn: put_all(turn), check_schemas)
        ]
        for turn in trange(5, desc="listings", disable=None)
    ]
    first, again, stock = map(statistics.median, zip(*rounds, strict=True))
    return [
        Figure(
            f"First listing of {len(bodies)} live servers, {len(tools)} tools",
            "check_schema",
            first,
            stock,
            "ms",
            at_most=0.25,
        ),
        Figure("Listing them again unchanged", "check_schema", again, stock, "ms", at_most=0.05),
    ]
