"""Never an allow, never a stuck caller, no blame without cause, and the pool mends itself."""

import asyncio
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from schemaward.api.calls import Party
from schemaward.config.policy import Policies
from schemaward.config.settings import Limits, Settings
from schemaward.pool.outcomes import Busy
from schemaward.pool.pool import Pool
from schemaward.telemetry.log import Log
from schemaward.telemetry.metrics import Metrics
from schemaward_worker.protocol.frames import CheckValue
from tests.support.faulty import FAULTS
from tests.support.load import STEADY, busy_machine
from tests.support.processes import is_gone, is_spinning, status
from tests.support.schemas import FUSE, ROOT, bomb, obj, structured, tool
from tests.support.service import SCHEMAWARD, codes, eventually, refused

ONE = ["--workers", "1"]
FAULTY = [sys.executable, "-m", "tests.support.faulty"]


@pytest.fixture
def fault():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "fault")


def faulty_options(fault, kind):
    fault.write_text(kind)
    return {"env": os.environ | {"HOME": str(fault.parent), "PYTHONPATH": str(ROOT)}}


@pytest.fixture
def faulty(fault, start):
    def started(kind, settings=""):
        ward = start(settings, [*ONE, "--budget-ms", "50"], command=FAULTY, **faulty_options(fault, kind))
        ward.put("s", tool("t"), tool("sibling"))
        return ward

    return started


def assert_mended(ward):
    assert ward.arguments("s", "sibling", {})["allow"]
    eventually(ward.is_whole)


def test_a_worker_that_breaks_the_protocol_never_gets_an_allow(faulty, fault):
    kinds = list(FAULTS)
    ward = faulty(kinds[0])
    for kind, successor in zip(kinds, [*kinds[1:], ""], strict=True):
        fault.write_text(successor)  # for the worker that replaces this one
        expected = "timeout" if kind.startswith("frozen") else "crash"
        assert codes(ward.arguments("s", "t", {"trigger": 1})) == [expected], kind
        assert refused(ward.tools("s")).keys() == {"t"}, kind
        assert_mended(ward)
        assert refused(ward.post("s", "release", "t")) == {}
    assert ward.metric("worker_deaths_total") == len(kinds)


@pytest.mark.parametrize("kind", ["killed mid-frame", "frozen mid-frame"])
def test_a_job_that_was_never_read_in_goes_to_another_worker(faulty, fault, kind):
    ward = faulty(kind, "[limits]\nbudget_ms_per_mib = 0")
    fault.write_text("")
    assert ward.arguments("s", "t", {"trigger": "x" * 1_000_000})["allow"]
    assert (ward.metric("worker_deaths_total"), ward.metric("quarantines_total")) == (1, 0)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_an_idle_workers_end_blames_no_tool(start, number):
    ward = start(flags=ONE)
    ward.put("s", tool())
    for turn in range(1, 4):
        (worker,) = ward.workers()
        worker.send_signal(number)
        eventually(lambda worker=worker: is_gone(worker) or status(worker.pid) == psutil.STATUS_STOPPED)
        assert ward.arguments("s", "t", {})["allow"]
        assert ward.metric("worker_deaths_total", cause="idle") == turn
    assert ward.metric("quarantines_total") == 0


@pytest.mark.parametrize(
    ("number", "code", "cause"),
    [(signal.SIGKILL, "crash", "crash"), (signal.SIGSEGV, "crash", "crash"), (signal.SIGSTOP, "timeout", "stalled")],
)
def test_a_worker_ended_mid_call(start, number, code, cause):
    ward = start(flags=[*ONE, "--budget-ms", "1000"])
    ward.put("s", bomb(), tool("sibling"))
    (worker,) = ward.workers()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(ward.arguments, "s", "bomb", FUSE)
        eventually(lambda: is_spinning(worker))
        worker.send_signal(number)
        assert codes(call.result()) == [code]
    assert ward.metric("worker_deaths_total", cause=cause) == 1
    assert_mended(ward)


@pytest.mark.parametrize("kind", ["killed at start", "frozen at start", "cannot be confined"])
def test_while_no_worker_can_start_calls_are_busy(faulty, fault, kind):
    ward = faulty("", "[limits]\nqueue_ms = 300")
    fault.write_text(kind)
    ward.workers()[0].kill()
    eventually(lambda: ward.ask("GET", "/healthz").status == 503)
    decision = ward.arguments("s", "t", {})
    assert (decision["verdict"], decision.headers["Retry-After"]) == ("busy", "1")
    fault.write_text("")
    eventually(lambda: ward.arguments("s", "t", {})["allow"])
    assert ward.metric("worker_deaths_total", cause="start") >= 1
    assert ward.metric("quarantines_total") == 0


@pytest.mark.parametrize(
    ("kind", "says"), [("cannot be confined", 'sandbox = "process"'), ("killed at start", "signal 9")]
)
def test_a_service_without_confined_workers_does_not_start(fault, kind, says):
    path = fault.with_name("s.sock")
    ended = subprocess.run(
        [*FAULTY, "serve", "--socket", path], capture_output=True, text=True, **faulty_options(fault, kind)
    )
    assert (ended.returncode, says in ended.stderr, path.exists()) == (2, True, False)


def test_a_service_whose_workers_can_have_no_timer_does_not_start(fault):
    ended = subprocess.run(
        [*SCHEMAWARD, "serve", "--socket", fault],
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_SIGPENDING, (0, 0)),
    )
    assert (ended.returncode, "timer_create" in ended.stderr, fault.exists()) == (2, True, False)


def test_the_fork_server_is_replaced_too(start):
    ward = start()
    ward.put("s", tool("sibling"))
    orphans = ward.workers()
    orphans[0].parent().kill()
    # They end with it, a moment later. A call made before then could be the one that is running when they do.
    eventually(lambda: all(map(is_gone, orphans)))
    assert_mended(ward)
    assert ward.metric("quarantines_total") == 0


@pytest.mark.parametrize("environment", [{"TMPDIR": "x" * 100}, {"TMPDIR": "gone", "PYTHON_JIT": "1"}])
def test_workers_do_not_depend_on_the_environment(start, tmp_path, environment):
    (tmp_path / ("x" * 100)).mkdir()
    ward = start(env=os.environ | environment, cwd=tmp_path)
    ward.put("s", tool("sibling"))
    assert {each.environ()["PYTHON_JIT"] for each in ward.workers()} == {"0"}
    ward.workers()[0].kill()
    assert_mended(ward)


def test_a_starved_worker_is_no_stall(start):
    ward = start("[limits]\nbudget_ms = 400\nbudget_ms_per_mib = 0", ONE)
    ward.put("s", tool("t", obj(a={"uniqueItems": True})))
    (worker,) = ward.workers()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(
            ward.arguments, "s", "t", {"a": [{"n": n} for n in range(4000)] + [[n] for n in range(9000)]}
        )
        worker.suspend()
        for _ in range(16):  # longer than the backstop, with a sliver of CPU now and then
            time.sleep(0.25)
            if not call.done() and not is_gone(worker):
                worker.resume()
                time.sleep(0.0003)
                worker.suspend()
        if not is_gone(worker):
            worker.resume()
        assert call.result()["verdict"] == "valid"
    assert ward.metric("worker_deaths_total") == 0


def test_exhausted_memory(start):
    ward = start("[limits]\nworker_memory_bytes = 200_000_000\nbudget_ms = 20000", ONE)
    hungry = tool("hungry", obj(q={"pattern": r"^(?:(a?)(a?)(a?)(a?)){100000000}\1$"}))
    ward.put("s", hungry, tool("sibling"))
    assert codes(ward.arguments("s", "hungry", {"q": "a"})) == ["crash"]
    assert ward.result("s", "sibling", b'{"structuredContent":[%b[]]}' % (b"[]," * 5_000_000))["verdict"] == "too_large"
    assert_mended(ward)


@pytest.mark.parametrize(
    "schema",
    [
        obj(**{f"k{n}": {"minLength": 1, "maxLength": 9, "minimum": 0, "maximum": 9} for n in range(4900)}),
        obj() | {"dependentRequired": {f"k{n}": ["a"] for n in range(50_000)}},
    ],
    ids=["properties", "dependentRequired"],
)
def test_a_very_wide_schema_is_judged_and_costs_no_worker(start, schema):
    ward = start(flags=ONE)
    ward.put("s", tool("t", schema))
    verdicts = [ward.arguments("s", "t", body)["verdict"] for body in ({"k0": 9, "a": 1}, {"k0": 10})]
    assert verdicts == ["valid", "invalid"]
    assert ward.metric("worker_deaths_total") == 0


def test_an_engine_error_quarantines(faulty):
    ward = faulty("engine raises")
    assert codes(ward.arguments("s", "t", {"trigger": 1})) == ["engine_error"]
    assert refused(ward.tools("s")) == {"t": "engine_error"}
    assert_mended(ward)


def test_nothing_outlives_a_killed_service_and_its_successor_allows_nothing(start):
    ward = start(flags=["--budget-ms", "600000"])
    ward.put("s", bomb())
    family = ward.family()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(ward.arguments, "s", "bomb", FUSE)
        busy = eventually(lambda: [worker for worker in ward.workers() if is_spinning(worker)])
        next(worker for worker in ward.workers() if worker not in busy).suspend()
        ward.process.kill()
        assert isinstance(call.exception(), ConnectionError)
    eventually(lambda: all(map(is_gone, family)))
    ward.stop()
    ward.start()
    assert ward.arguments("s", "bomb", {})["verdict"] == "unknown_server"


@pytest.mark.programs
def test_a_busy_machine_quarantines_no_honest_tool(start):
    ward = start()
    ward.put("s", tool(output={"items": obj(a={"pattern": "^x"})}))
    with busy_machine(STEADY):
        verdicts = {
            ward.result("s", "t", structured([{"a": "x"}] * rows))["verdict"] for rows in [1] * 100 + [100_000] * 2
        }
    assert verdicts == {"valid"}


def test_a_job_that_a_stop_cuts_short_blames_no_tool():
    async def outcome():
        pool = Pool(1, "seccomp", Limits(), Metrics(), Log(None), alone=True)
        await pool.start()
        body = json.dumps({"schema": bomb()["inputSchema"], "instance": FUSE}).encode()
        policies = Policies(Settings(), {})
        running = asyncio.create_task(
            pool.run(Party("s"), CheckValue(body, policies.budget, 64, policies.of("s").rules))
        )
        await asyncio.sleep(0.02)
        await pool.close()
        return await running

    assert asyncio.run(outcome()) == Busy("the service is stopping")
