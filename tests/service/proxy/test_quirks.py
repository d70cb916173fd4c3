"""What real servers and hosts do, and large messages, through a real proxy."""

import json
import re

import psutil
import pytest

from bench.memory import Peak
from tests.support.host import result_line, write_members, write_pages
from tests.support.schemas import COUNTED, structured, tool
from tests.support.service import eventually

META = "io.modelcontextprotocol/"
MANY = "[[]]," * 800_000 + "0"


def cancel(host, request_id):
    host.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}})


def page(*tools, **more):
    return '"result":' + json.dumps({"tools": tools, **more})


@pytest.mark.parametrize("kind", ["notification", "listing", "arguments"])
@pytest.mark.programs
def test_a_large_message_is_not_built_and_holds_up_no_call(proxy, ward, kind):
    host = proxy("--socket", ward.socket)
    host.listed()
    many, before = f"{MANY},{MANY},{MANY},{MANY}", psutil.Process(host.process.pid).memory_info().rss
    (host.folder / "script").write_text(f'{{"jsonrpc":"2.0","method":"x","params":{{"a":[{many}]}}}}')
    with Peak([host.process.pid]) as peak:
        if kind == "notification":
            assert "result" in host.call("plain", {}, [{"file": "script"}, result_line({})])
            assert (host.others, len(host.line()) > len(many)) == ([], True)
        elif kind == "listing":
            write_members(host.folder, {None: f'"result":{{"tools":[{{"name":"t","_meta":[{many}]}}]}}'})
            host.ask("tools/list")
        else:
            host.send(
                f'{{"jsonrpc":"2.0","id":"l","method":"tools/call","params":{{"name":"t","arguments":[{many}]}}}}'.encode()
            )
            assert ("result" in host.call("plain", {}), host.others) == (True, [])
            assert "arguments_bytes" in host.response("l")["error"]["message"]
    assert peak.mb * 1e6 - before < 6 * len(many)


def test_a_cancelled_calls_late_result_never_answers_a_reused_id(host):
    running = host.begin("tools/call", [], name="t", arguments={"n": 1})
    eventually(host.arrived)
    cancel(host, running)
    script = [result_line(structured({"n": "CANARY"})).replace("$ID", str(running)), result_line({})]
    host.send({"jsonrpc": "2.0", "id": running, "method": "ping", "params": {"_meta": {"script": script}}})
    assert host.response(running)["result"] == {}


def test_a_cancelled_listing_is_cancelled_at_the_server_and_can_be_retried(host):
    write_members(host.folder, {None: None})
    listing = host.begin("tools/list")
    (ours,) = eventually(lambda: host.arrived("tools/list"))
    cancel(host, listing)
    assert [each["params"]["requestId"] for each in host.arrived("notifications/cancelled")] == [ours["id"]]
    write_pages(host.folder, [tool()])
    assert host.listed() == ["t"]


def test_the_shortest_ttl_stands_and_then_a_call_lists_again(host):
    write_members(host.folder, {None: page(tool("a"), nextCursor="n", ttlMs=9e6), "n": page(ttlMs=0)})
    assert host.ask("tools/list")["result"]["ttlMs"] == 0
    write_pages(host.folder, [tool("b")])
    eventually(lambda: "result" in host.call("b", {}), 10)
    assert len(host.arrived("tools/list")) == 3


def test_what_works_with_the_typescript_sdk_works(host):
    write_members(host.folder, dict.fromkeys((None, "a"), page(tool("t", None, COUNTED), nextCursor="a")))
    assert host.listed() == ["t"]
    assert host.call("t", {}, [result_line(structured({"n": 1})).replace("$ID", '"$ID"')])["result"]
    assert host.call("t", {}, [result_line(structured({})).replace("$ID", '"$ID"')])["result"]["isError"]
    stray = result_line('{"content":[{"type":"text","text":"a\udcffb"}],"structuredContent":{"n":1}}')
    assert host.call("t", {}, [stray])["result"]["content"][0]["text"] == "a\ufffdb"


@pytest.mark.parametrize("error", [{"code": -32602, "message": "no"}, {"code": -32603, "message": "Invalid cursor"}])
def test_an_empty_cursor_that_the_server_calls_invalid_ends_the_list(host, error):
    write_members(host.folder, {None: page(tool(), nextCursor=""), "": f'"error":{json.dumps(error)}'})
    assert host.listed() == ["t"]


def test_broken_messages_are_neither_logged_nor_passed_on(host):
    pretty = json.dumps({"jsonrpc": "2.0", "id": 99, "result": {"a": "CANARY", "b": ["CANARY\n", 424242]}}, indent=0)
    hidden = f'{{"jsonrpc":"2.0","method":"x","params":[{"1" * 5000}, CANARY]}}'
    host.ask("ping", [*pretty.replace("\\n", "\nCANARY").splitlines(), hidden, result_line({})])
    assert host.others == []
    eventually(lambda: host.stderr().count("stray_output") > 9)
    assert ("CANARY" in host.stderr(), "424242" in host.stderr()) == (False, False)


def test_numbers_are_listed_as_written_through_a_shared_service(proxy, ward):
    host, schema = proxy("--socket", ward.socket), '{"type":"object","minimum":0.10000000000000000001}'
    write_members(host.folder, {None: f'"result":{{"tools":[{{"name":"t","inputSchema":{schema}}}]}}'})
    host.begin("tools/list")
    assert schema in host.line().decode()


def test_a_tool_that_needs_tasks_is_left_out_and_a_task_is_a_plain_call(host):
    write_pages(host.folder, [tool(name, execution={"taskSupport": name}) for name in ("required", "optional")])
    assert host.listed() == ["optional"]
    eventually(lambda: re.search('"tool_left_out", "server": "[^"]+", "tool": "required"', host.stderr()))
    assert "result" in host.call("optional", {}, task={"ttl": 1})
    assert "task" not in host.arrived()[0]["params"]


def test_a_name_without_a_table_is_warned_of_in_both_logs(proxy, start):
    ward = start("[servers.crm]\nblocked = true")
    host = proxy("--socket", ward.socket, "--name", "cmr")
    host.listed()
    eventually(lambda: "unmatched_name" in host.stderr())
    assert [each["server"] for each in eventually(lambda: ward.events("unmatched_name"))] == ["cmr"]
