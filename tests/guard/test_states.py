"""The table of states in docs/reference/handover.md: the launcher and both guards, with each fault at each step."""

import json
import os
import signal
import sys
from contextlib import ExitStack

import pytest

from tests.support.gateway import GREETING
from tests.support.host import SCRIPTED, Host, result_line, write_pages
from tests.support.schemas import COUNTED, ECOSYSTEM, NODE_22, ROOT, obj, tool
from tests.support.service import SCHEMAWARD, Service, eventually

GOOD = {"content": [], "structuredContent": {"n": 1}}
FORM = {
    "jsonrpc": "2.0",
    "id": "f",
    "method": "elicitation/create",
    "params": {"message": "?", "requestedSchema": obj()},
}
WITH_GUARD = os.environ | {"PYTHONPATH": ROOT / "guard/python"}
CLIENTS = {
    "launcher": lambda socket: [*SCHEMAWARD, "proxy", "--socket", socket, "--"],
    "python": lambda socket: [sys.executable, ROOT / "tests/guard/bridge.py", socket],
    "node": lambda socket: [NODE_22, ROOT / "tests/guard/bridge.mjs", socket],
}


@pytest.fixture
def ward():
    with Service("workers = 1\n[limits]\nrequest_ms = 6000") as service:
        yield service


@pytest.fixture
def hosts(ward, tmp_path):
    if not (ECOSYSTEM / "node_modules").exists():
        pytest.skip("needs npm")
    with ExitStack() as stack:
        started = []
        for name, command in CLIENTS.items():
            (folder := tmp_path / name).mkdir()
            write_pages(folder, [tool("t", COUNTED, COUNTED)])
            started.append(
                stack.enter_context(Host(folder, command=[*command(ward.socket), *SCRIPTED, folder], env=WITH_GUARD))
            )
        for host in started:
            assert "result" in host.ask("initialize", **GREETING)
            host.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield started


def test_a_guard_is_told_of_what_is_missing_frozen_and_refused(start, tmp_path):
    ward = start(f'state_dir = "{tmp_path}"')
    for name in ("python", "node"):
        ward.put(name, tool("t", COUNTED))
        write_pages(tmp_path, [tool("t", COUNTED, title="New"), tool("added")])
        with Host(tmp_path, command=[*CLIENTS[name](ward.socket), *SCRIPTED, tmp_path], env=WITH_GUARD) as host:
            host.ask("initialize", **GREETING)
            assert (host.listed(), host.call("t", {})["result"]["isError"]) == (["t"], True)
        events = [json.loads(line[6:]) for line in host.stderr().splitlines() if line.startswith("event ")]
        assert [(each["kind"], each["tool"], each["code"]) for each in events] == [
            ("frozen", "t", "not_approved"),
            ("missing", "added", "not_approved"),
            ("refused", "t", "invalid"),
        ]


def replace_service(ward):
    ward.process.kill()
    ward.process.wait()
    ward.start()


def begin_call(host, *script):
    (host.folder / "go").unlink(missing_ok=True)
    (host.folder / "running").unlink(missing_ok=True)
    script = [*script, {"touch": "running"}, {"until": "go"}, result_line(GOOD)]
    request_id = host.begin("tools/call", script, name="t", arguments={"n": 1})
    eventually((host.folder / "running").exists)
    return request_id


def assert_guarded_again(hosts):
    for host in hosts:
        (host.folder / "go").touch()
        assert host.call("t", {"n": "bad"})["result"]["isError"]
        assert host.call("t", {"n": 1})["result"] == GOOD


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_service_fails_what_is_open_and_the_next_one_goes_on(ward, hosts, fault):
    calls = [begin_call(host, json.dumps(FORM)) for host in hosts]
    forms = [host.next()["id"] for host in hosts]
    ward.process.send_signal(fault)
    for host, call, form in zip(hosts, calls, forms, strict=True):
        assert "may have run" in host.response(call)["error"]["message"]
        told = host.others.pop() if host.others else host.next()
        assert (told["method"], told["params"]["requestId"]) == ("notifications/cancelled", form)
    replace_service(ward)
    assert_guarded_again(hosts)
    for host in hosts:
        (answer,) = [each for each in map(json.loads, host.record()) if each.get("id") == "f"]
        assert "error" in answer


def test_with_no_service_nothing_passes_and_an_idle_session_resumes(ward, hosts):
    assert_guarded_again(hosts)
    ward.process.kill()
    ward.process.wait()
    for host in hosts:
        eventually(lambda host=host: "did not run" in host.call("t", {"n": 2})["error"]["message"])
    ward.start()
    assert_guarded_again(hosts)
    assert {each["params"]["arguments"]["n"] for host in hosts for each in host.arrived()} == {1}


def test_a_slow_tool_is_no_frozen_service_and_one_that_stops_finishes_its_calls(ward, hosts):
    calls = [
        host.begin(
            "tools/call",
            [{"sleep": 7}, {"touch": "slept"}, {"until": "go"}, result_line(GOOD)],
            name="t",
            arguments={"n": 1},
        )
        for host in hosts
    ]
    eventually(lambda: all((host.folder / "slept").exists() for host in hosts))
    ward.process.terminate()
    for host, call in zip(hosts, calls, strict=True):
        (host.folder / "go").touch()
        assert host.response(call)["result"] == GOOD
    assert ward.process.wait(30) == 0
    ward.start()
    assert_guarded_again(hosts)


def test_a_message_that_was_half_written_to_a_busy_server_harms_no_other(ward, hosts):
    calls = [begin_call(host) for host in hosts]
    for host in hosts:
        host.send({"jsonrpc": "2.0", "method": "notifications/long", "params": {"text": "x" * 200_000}})
        assert host.call("t", {"n": "bad"})["result"]["isError"], "so the service has begun to write it"
    replace_service(ward)
    assert all("error" in host.response(call) for host, call in zip(hosts, calls, strict=True))
    assert_guarded_again(hosts)


@pytest.mark.programs
def test_a_session_with_thousands_of_long_names_resumes(ward, hosts):
    for host in hosts:
        write_pages(host.folder, [tool("t", COUNTED, COUNTED), *(tool(f"{n:0120}") for n in range(4000))])
        assert len(host.listed()) == 4001
    replace_service(ward)
    assert_guarded_again(hosts)
