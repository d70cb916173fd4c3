import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.host import SCRIPTED, result_line, write_members, write_pages
from tests.support.processes import children, has_ended, is_gone
from tests.support.schemas import FUSE, obj, structured, tool
from tests.support.service import SCHEMAWARD, eventually

CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
META = "io.modelcontextprotocol/"


def notice(name, params):
    return json.dumps({"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params})


def test_pages_become_one_filtered_list(host):
    assert host.listed() == ["t", "bomb", "plain"]
    assert host.ask("tools/list", cursor="page1")["error"]["code"] == -32602


def test_a_first_call_lists_by_itself_and_a_refused_one_never_arrives(host):
    meta = {f"{META}protocolVersion": "2026-07-28"}
    assert host.call("t", {"n": "x"}, _meta=meta | {"progressToken": 1})["result"]["isError"]
    assert [host.call(name, {})["error"]["code"] for name in ("ladder", "gone", 7)] == [-32603, -32602, -32602]
    assert host.call("t", {"n": 1})["result"] == structured({"n": 1})
    assert [call["params"]["arguments"] for call in host.arrived()] == [{"n": 1}]
    assert [each["params"]["_meta"] for each in host.arrived("tools/list")] == [meta, meta]


def test_allowed_messages_pass_byte_for_byte_and_in_order(host):
    host.listed()
    result = '{"id":"a" , "result":{"structuredContent":{"n":1.0e0,"x":0.10000000000000000001,"s":"\\ud83d é"}},'
    result += '"jsonrpc":"2.0"}'
    notes = [f'{{"jsonrpc":"2.0", "method":"notifications/progress","params":{{"Progress":{n}}}}}' for n in range(50)]
    meta = json.dumps({"script": [*notes[:25], result, *notes[25:]]})
    call = (
        '{"params":{"_meta":'
        + meta
        + ',"arguments":{ "n":10000000000000000000001 },"name":"\\u0074"},"method":"tools\\/call","id":"a"}'
    )
    sent = [each.encode() for each in (notes[0], call, *notes)]
    host.send(b"\n".join(sent))
    assert [host.line().decode()[:-1] for _ in range(51)] == [*notes[:25], result, *notes[25:]]
    assert host.record()[2:] == sent


def test_a_failing_result_never_reaches_the_host(host):
    response = host.call("t", {"n": 1}, [result_line(structured({"n": "CANARY"}))])
    assert "did run" in response["result"]["content"][0]["text"]
    assert "CANARY" not in json.dumps(response) + host.stderr()
    error = {"code": -1, "message": "theirs"}
    assert host.call("t", {"n": 1}, ['{"jsonrpc":"2.0","id":$ID,"error":' + json.dumps(error) + "}"])["error"] == error


def test_a_result_is_judged_by_the_definition_of_its_call(host):
    running = host.begin("tools/call", [], name="t", arguments={"n": 1})
    eventually(host.arrived)
    write_pages(host.folder, [tool("t", obj(["other"]), obj())])
    host.ask("ping", [json.dumps(CHANGED), result_line({})])
    assert host.others == [CHANGED]
    eventually(lambda: len(host.arrived("tools/list")) == 3)
    assert "other" in host.call("t", {"n": 1})["result"]["content"][0]["text"]
    host.begin("ping", [result_line(structured({})).replace("$ID", str(running))])
    assert host.response(running)["result"]["isError"]


def test_calls_run_concurrently_and_can_be_cancelled(host):
    running = host.begin("tools/call", [], name="plain")
    assert "result" in host.call("plain", {})
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": running}}
    host.send(cancel)
    host.ask("ping", [result_line({}).replace("$ID", str(running)), result_line({})])
    assert (host.arrived("notifications/cancelled"), host.others) == ([cancel], [])


def test_a_slow_check_holds_up_nothing_else(proxy):
    host = proxy(settings="[limits]\nbudget_ms = 2000")
    host.listed()
    slow = host.begin("tools/call", name="bomb", arguments=FUSE)
    assert "result" in host.call("plain", {})
    assert host.others == []
    assert "(timeout)" in host.response(slow)["result"]["content"][0]["text"]


def test_a_long_call_is_ended_and_cancelled(proxy):
    host = proxy("--name", "s", settings="[servers.s.tools.plain]\ncall_timeout_s = 0.2")
    response = host.call("plain", {}, [])
    assert "time limit of 0.2 s" in response["result"]["content"][0]["text"]
    assert [each["params"]["requestId"] for each in host.arrived("notifications/cancelled")] == [response["id"]]


def test_the_host_is_told_of_a_quarantine_and_of_its_release(proxy, ward, server):
    host = proxy("--socket", ward.socket, "--name", server)
    assert host.ask("initialize")["result"]["capabilities"]["tools"] == {"listChanged": True}
    assert host.call("bomb", FUSE)["result"]["isError"]
    assert (host.next(), host.listed()) == (CHANGED, ["t", "plain"])
    ward.post(server, "release", "bomb")
    assert (host.next(), host.listed()) == (CHANGED, ["t", "bomb", "plain"])
    assert host.arrived() == []
    host.close()
    assert server not in ward.ask("GET", "/v1/servers").text


def test_in_the_new_protocol_it_is_told_on_its_subscription(host):
    meta = {f"{META}subscriptionId": 1}
    params = {"_meta": meta, "notifications": {"toolsListChanged": True}}
    host.begin("subscriptions/listen", [notice("subscriptions/acknowledged", params)])
    host.call("bomb", FUSE)
    assert host.next() == CHANGED | {"params": {"_meta": meta}}
    host.ask("ping", [notice("cancelled", {"requestId": 1}), result_line({})])
    host.send({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    assert "result" in host.response(1), "the server ended the subscription, so its id is free"


def test_sighup_reloads_and_tells_the_host(host):
    host.ask("initialize")
    host.listed()
    (host.folder / "settings.toml").write_text("[policy]\nblocked = true")
    host.process.send_signal(signal.SIGHUP)
    assert (host.next(), host.listed()) == (CHANGED, [])


def test_without_the_service_calls_are_refused_until_it_is_back(proxy, start):
    ward = start()
    host = proxy("--socket", ward.socket)
    running = host.begin("tools/call", [], name="plain")
    eventually(host.arrived)
    ward.process.kill()
    ward.stop()
    assert "may have run" in host.response(running)["error"]["message"]
    assert "cannot be reached" in host.call("plain", {})["error"]["message"]
    ward.start()
    assert len(host.arrived()) == 1
    assert "result" in host.call("plain", {})


@pytest.mark.parametrize(
    ("members", "says"),
    [
        ({None: '"result":{"tools":[],"nextCursor":""}', "": '"error":{"code":-32603,"message":"down"}'}, "down"),
        ({None: '"error":{"code":-5,"message":"theirs"}'}, "theirs"),
        ({None: '"result":{"tools":[],"Tools":[]}'}, "letter case"),
        ({None: '"result":{"tools":[]},"result":{}'}, "twice"),
        ({None: '"result":null'}, "expected a tools/list result"),
    ],
)
def test_a_listing_that_fails_leaves_no_tool_callable(host, members, says):
    host.listed()
    write_members(host.folder, members)
    assert says in host.ask("tools/list")["error"]["message"]
    assert says in host.call("plain", {})["error"]["message"]
    assert host.arrived() == []


def test_an_empty_cursor_is_followed_unless_it_starts_over(host):
    first = '"result":' + json.dumps({"tools": [tool("a")], "nextCursor": ""})
    write_members(host.folder, {None: first, "": first})
    assert host.listed() == ["a"]
    write_members(host.folder, {None: first, "": '"result":' + json.dumps({"tools": [tool("b")]})})
    assert host.listed() == ["a", "b"]


def test_the_servers_other_output_and_its_exit_pass_on(proxy):
    host = proxy(env=os.environ | {"A_KEY": "value"})
    host.ask(
        "ping",
        [
            "Listening \x1b[2J",
            "",
            "[1]",
            '{"id": $ID, "error": "from a logger"}',
            '{"level": 30, "method": "GET"}',
            "\udcff",
            {"stderr": "its own log"},
            {"environment": "A_KEY"},
            result_line({}),
        ],
    )
    assert host.others == [{"jsonrpc": "2.0", "method": "environment", "params": {"value": "value"}}]
    assert "may have run" in host.call("plain", {}, [{"exit": 7}])["error"]["message"]
    assert (host.next(), host.process.wait(30)) == (None, 7)
    assert all(text in host.stderr() for text in ("its own log", "Listening \\u001b[2J"))


@pytest.mark.parametrize("end", ["input", signal.SIGTERM, signal.SIGKILL])
def test_no_process_is_left_behind(host, end):
    host.ask("ping", [result_line({}), {"sleep": 600}])
    family = children(host.process.pid, recursive=True)
    assert family
    if end == "input":
        assert host.close() == 0
    else:
        host.process.send_signal(end)
    eventually(lambda: all(map(is_gone, family)))


def test_what_the_server_started_is_ended_too():
    server = "import subprocess, sys; print(subprocess.Popen(['sleep', '600']).pid, file=sys.stderr); sys.stdin.read()"
    ended = subprocess.run(
        [*SCHEMAWARD, "proxy", "--", sys.executable, "-c", server], input="", capture_output=True, text=True
    )
    (pid,) = filter(str.isdigit, ended.stderr.splitlines())
    eventually(lambda: has_ended(int(pid)))


def test_files_work_in_place_of_pipes(tmp_path):
    write_pages(tmp_path, [tool()])
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t"}}
    (tmp_path / "in").write_text("\r\n" + json.dumps(call), "utf-8-sig")
    with (tmp_path / "in").open() as given, (tmp_path / "out").open("w") as taken:
        subprocess.run([*SCHEMAWARD, "proxy", "--", *SCRIPTED, tmp_path], stdin=given, stdout=taken, check=True)
    assert json.loads((tmp_path / "out").read_text())["result"] == structured({"n": 1})


def test_the_host_is_told_of_a_shared_services_reload(proxy, start):
    ward = start("[servers.s.tools.t]\nblocked = true")
    host = proxy("--socket", ward.socket, "--name", "s")
    host.ask("initialize")
    assert host.listed() == ["bomb", "plain"]
    ward.reload("")
    assert (host.next(), host.listed()) == (CHANGED, ["t", "bomb", "plain"])


def test_a_wrong_socket_is_logged_at_once(proxy, tmp_path):
    host = proxy("--socket", tmp_path / "none")
    assert eventually(lambda: "is `schemaward serve` running?" in host.stderr())


def test_many_calls_share_one_failed_listing_and_hold_up_nothing_else(host):
    write_members(host.folder, {None: None})
    calls = [host.begin("tools/call", name="plain") for _ in range(200)]
    (listing,) = eventually(lambda: host.arrived("tools/list"))
    error = {"code": 1, "message": "not now"}
    host.begin("ping", [json.dumps({"jsonrpc": "2.0", "id": listing["id"], "error": error})])
    assert [host.response(each)["error"] for each in calls] == [error] * 200
    assert len(host.arrived("tools/list")) == 1


def test_a_shared_service_with_another_definition_refuses(proxy, ward, server):
    host = proxy("--socket", ward.socket, "--name", f"{server}:view")
    host.listed()
    ward.put(f"{server}:view", tool("t"))
    assert "(not_approved)" in host.call("t", {})["result"]["content"][0]["text"]
