"""Times honest work through the socket, beside the ways that a host could do it itself."""

import json
import os
import statistics
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial
from random import Random
from urllib.parse import quote

import jsonschema_rs
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from tqdm import tqdm, trange

from schemaward import Client
from tests.support.generating import value_for
from tests.support.schemas import ROOT, real_listings
from tests.support.service import Service, eventually

from . import baseline
from .figures import Figure
from .load import Wire, call, request, side_by_side, throughput, timed
from .workloads import ROWS_SCHEMA, SMALL_BODY, SMALL_VALUE, TOOLS, rows_result

SMALL_CALL = call("s", "small", SMALL_BODY)
_ECHO = "a bare echo through two processes"
_IN_PROCESS = "stock jsonschema in process"


def run():
    with Service() as ward:
        ward.put("s", *TOOLS)
        return [*small_call(ward), *real_calls(ward), many_connections(ward), *large_result(ward), *listings(ward)]


@contextmanager
def peer_server(module, path):
    with subprocess.Popen([sys.executable, "-m", module, path], cwd=ROOT) as server:
        try:
            eventually(path.exists)
            yield path
        finally:
            server.terminate()
            path.unlink(missing_ok=True)


def small_call(ward):
    wire = Wire(ward.socket)
    with (
        baseline.new_pool() as pool,
        Client(ward.socket) as client,
        peer_server("bench.echo", ward.folder / "echo") as path,
    ):
        echo = Wire(path)
        works = {
            "echo": lambda: echo.ok(SMALL_CALL),
            "socket": lambda: wire.ok(SMALL_CALL),
            "client": lambda: client.check_arguments("s", "small", SMALL_VALUE),
            "pool": lambda: baseline.schedule(pool, SMALL_BODY).result(),
            "stock": lambda: baseline.check(baseline.SCHEMA_TEXT, SMALL_BODY),
        }
        us = {name: each * 1e6 for name, each in side_by_side("small call", works, 20, 300).items()}
    work = f"One call, 8 properties, {len(SMALL_BODY)} bytes"
    return [
        Figure(work, _ECHO, us["socket"], us["echo"], "µs", at_most=2.5),
        Figure("The same", "ProcessPool and cached stock jsonschema", us["socket"], us["pool"], "µs", at_most=0.75),
        Figure("The same", _IN_PROCESS, us["socket"], us["stock"], "µs"),
        Figure("The same, from the Python client", "that pool", us["client"], us["pool"], "µs"),
    ]


def real_calls(ward):
    """One valid call to each real tool for which the generator finds one."""
    if not os.environ.get("SCHEMAWARD_TEST_DATA"):
        return []
    wire, random, calls = Wire(ward.socket), Random(1), []
    for name, listing in real_listings().items():
        report = ward.ask("PUT", f"/v1/servers/{name}/tools", listing)
        for each in report["result"]["tools"]:
            schema = each["inputSchema"]
            bodies = (json.dumps(value_for(random, schema, schema)).encode() for _ in range(10))
            if body := next(
                (body for body in bodies if body[:1] == b"{" and ward.arguments(name, each["name"], body)["allow"]),
                None,
            ):
                calls.append(
                    (call(name, quote(each["name"]), body), validator_for(schema, Draft202012Validator)(schema), body)
                )
    with peer_server("bench.echo", ward.folder / "echo") as path:
        echo, ratios = Wire(path), []
        for data, stock, body in tqdm(calls, "real tools", disable=None):
            works = (
                partial(wire.ok, data),
                partial(echo.ok, data),
                lambda stock=stock, body=body: stock.is_valid(json.loads(body)),
            )
            ratios.append([statistics.median(timed(work) for _ in range(15)) * 1e6 for work in works])
    ours, bare, stock = map(statistics.median, zip(*ratios, strict=True))
    work = f"One call to each of {len(calls)} real tools, the median"
    return [Figure(work, _ECHO, ours, bare, "µs", at_most=2.5), Figure("The same", _IN_PROCESS, ours, stock, "µs")]


def many_connections(ward):
    with peer_server("bench.baseline", ward.folder / "baseline") as theirs:
        rounds = trange(9, desc="16 connections", disable=None)
        rates = [[throughput(path, SMALL_CALL, 5000) for path in (ward.socket, theirs)] for _ in rounds]
    ours, pool = map(statistics.median, zip(*rates, strict=True))
    return Figure(
        "The same, 16 connections", "that pool behind the same HTTP server", ours, pool, "calls/s", at_least=1.7
    )


def large_result(ward):
    wire, body, stock = Wire(ward.socket), rows_result(1_000_000), Draft202012Validator(ROWS_SCHEMA)
    data = call("s", "rows", body, "result")
    native = jsonschema_rs.validator_for(ROWS_SCHEMA)
    works = {
        "socket": lambda: wire.ok(data),
        "stock": lambda: stock.validate(json.loads(body)["structuredContent"]),
        "native": lambda: native.validate(json.loads(body)["structuredContent"]),
    }
    ms = {name: each * 1e3 for name, each in side_by_side("1 MB result", works, 5, 3).items()}
    work = f"A valid {len(body) / 1e6:.1f} MB result, a pattern and an anyOf in each row"
    figures = [
        Figure(work, _IN_PROCESS, ms["socket"], ms["stock"], "ms", at_most=0.04),
        Figure("The same", "json.loads and jsonschema-rs in process", ms["socket"], ms["native"], "ms"),
    ]
    if (ROOT / "bench/node_modules").exists():
        ajv = subprocess.check_output(["node", ROOT / "bench/ajv_rows.js", json.dumps(ROWS_SCHEMA)], input=body)
        figures.append(Figure("The same", "JSON.parse and Ajv in process", ms["socket"], float(ajv), "ms"))
    return figures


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
