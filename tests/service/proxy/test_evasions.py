"""Ways round the proxy. The server's own record shows what reached it."""

import json

from tests.support.host import result_line
from tests.support.schemas import structured

SMALL = "[limits]\nlist_bytes = 10000\nresult_bytes = 10000\narguments_bytes = 10000"
BAD = '{"name":"t","arguments":{"n":"CANARY"}}'
GOOD = '{"name":"t","arguments":{"n":1}}'
BAD_RESULT = json.dumps(structured({"n": "CANARY"}))
GOOD_RESULT = json.dumps(structured({"n": 1}))
FROM_HOST = {
    "null id": f'{{"id":null,"method":"tools/call","params":{BAD}}}',
    "batch": f'[{{"id":"x","method":"tools/call","params":{BAD}}}]',
    "two on a line": f'{{"id":"x","method":"ping"}}{{"id":"y","method":"tools/call","params":{BAD}}}',
    "two methods": f'{{"id":"x","method":"tools/call","\\u006dethod":"ping","params":{BAD}}}',
    "miscased method key": f'{{"id":"x","method":"ping","Method":"tools/call","params":{BAD}}}',
    "miscased method": f'{{"id":"x","method":"Tools/Call","params":{BAD}}}',
    "two params": f'{{"id":"x","method":"tools/call","params":{BAD},"params":{GOOD}}}',
    "miscased params": f'{{"id":"x","method":"tools/call","params":{GOOD},"param\u017f":{BAD}}}',
    "two names": '{"id":"x","method":"tools/call","params":{"name":"t","name":"plain","arguments":{"n":"CANARY"}}}',
    "miscased arguments": '{"id":"x","method":"tools/call","params":{"name":"plain","Arguments":{"n":"CANARY"}}}',
    "params by position": '{"id":"x","method":"tools/call","params":["t",{"n":"CANARY"}]}',
    "not UTF-8": '{"id":"x","method":"tools/call","params":{"name":"plain","arguments":{"n":"CANARY\udcff"}}}',
    "a task's result": '{"id":"x","method":"tasks/result","params":{"taskId":"CANARY"}}',
    "too long": '{"id":"x","method":"ping","params":{"n":"CANARY' + "x" * 200_000 + '"}}',
}
FROM_SERVER = {
    "two results": f'{{"jsonrpc":"2.0","id":$ID,"result":{BAD_RESULT},"result":{GOOD_RESULT}}}',
    "miscased result": f'{{"jsonrpc":"2.0","id":$ID,"result":{GOOD_RESULT},"Result":{BAD_RESULT}}}',
    "result and error": f'{{"jsonrpc":"2.0","id":$ID,"result":{BAD_RESULT},"error":{{"code":1,"message":""}}}}',
    "a task": '{"jsonrpc":"2.0","id":$ID,"result":{"resultType":"task","taskId":"CANARY"}}',
    "not JSON": '{"result":{"content":["CANARY",]},"jsonrpc":"2.0","id":$ID}',
    "not JSON, and like a request": '{"jsonrpc":"2.0","id":$ID,"result":{"method":CANARY}}',
    "too long": {"long": '{"jsonrpc":"2.0","id":$ID,"result":{"content":["CANARY', "bytes": 200_000},
}


def test_no_bad_call_arrives_and_a_good_one_does(proxy):
    host = proxy(settings=SMALL)
    for name, line in FROM_HOST.items():
        host.send(line.encode(errors="surrogateescape"))
        assert "error" in host.next(), name
    host.send(f'{{"method":"tools/call","params":{BAD}}}'.encode())
    assert ("result" in host.call("t", {"n": 1}), host.others) == (True, [])
    assert [call["params"]["arguments"] for call in host.arrived()] == [{"n": 1}]
    assert b"CANARY" not in b"".join(host.record())


def test_a_raw_carriage_return_cannot_start_a_line(host):
    host.send(f'{{"method":"x","params":\r{{"id":9,"method":"tools/call","params":{BAD}}}\r}}'.encode())
    assert [json.loads(line)["method"] for line in host.record()] == ["x"]


def test_no_bad_result_arrives_and_the_call_is_answered(proxy):
    host = proxy(settings=SMALL)
    for name, line in FROM_SERVER.items():
        message = host.call("t", {"n": 1}, [line])["error"]["message"]
        assert ("did run" in message, "CANARY" in message, host.others) == (True, False, []), name
        assert "result" in host.call("t", {"n": 1}), name


def test_only_the_first_response_to_a_request_that_was_sent_arrives(host):
    bad = result_line(BAD_RESULT)
    evasions = [
        bad.replace("$ID", "99"),
        bad.replace("$ID", "true"),
        bad.replace("$ID", '99,"id":$ID'),
        f"[{bad}]",
        f'{{"jsonrpc":"2.0","method":"notifications/tasks/status","params":{BAD_RESULT}}}',
        bad.replace('"id":$ID', '"method":"x","id":$ID'),
    ]
    assert host.call("t", {"n": 1}, [*evasions, result_line(GOOD_RESULT), bad])["result"] == json.loads(GOOD_RESULT)
    host.record()
    assert host.others == []


def test_an_open_id_cannot_be_reused_to_change_what_is_checked(host):
    running = host.begin("tools/call", [], name="t", arguments={"n": 1})
    host.send({"jsonrpc": "2.0", "id": running, "method": "resources/read"})
    assert "still open" in host.next()["error"]["message"]
    assert host.arrived("resources/read") == []


def test_an_endless_line_fails_the_call_and_ends_the_proxy(proxy):
    host = proxy(settings=SMALL)
    assert "may have run" in host.call("t", {"n": 1}, [{"endless": '{"result":"'}])["error"]["message"]
    assert host.process.wait(30) == 1


def test_the_tasks_of_2025_are_withheld_from_both_sides(host):
    offered = {"tasks": {}, "roots": {}, "extensions": {"io.modelcontextprotocol/tasks": {}, "other": {}}}
    assert host.ask("initialize", capabilities=offered)["result"]["capabilities"].keys() == {"tools", "logging"}
    host.call("plain", {}, _meta={"io.modelcontextprotocol/clientCapabilities": offered})
    assert not [line for line in host.record() if b'"tasks"' in line]
    assert host.arrived("initialize")[0]["params"]["capabilities"] == {"roots": {}, "extensions": {"other": {}}}


def test_an_overlong_line_fails_only_its_own_request_wherever_its_id_is(proxy):
    host, padding = proxy(settings=SMALL), {"text": "x" * 200_000}
    bystander = host.begin("tools/call", [], name="plain")
    host.send({"method": "tools/call", "params": padding, "jsonrpc": "2.0", "id": "long"})
    assert "the line is over" in host.response("long")["error"]["message"]
    lines = [
        "x" * 200_000,
        json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": padding}),
        f'{{"result":{json.dumps({"method": "GET"} | padding)},"jsonrpc":"2.0","id":$ID}}',
    ]
    (host.folder / "script").write_text("\n".join(lines))
    assert "did run" in host.call("plain", {}, [{"file": "script"}])["error"]["message"]
    host.begin("ping", [result_line({}).replace("$ID", str(bystander))])
    assert ("result" in host.response(bystander), host.others) == (True, [])


def test_a_server_that_provokes_replies_and_reads_none_fills_no_memory(proxy):
    host = proxy(settings=SMALL)
    params = {"requestedSchema": {"$ref": "x"}}
    form = {"jsonrpc": "2.0", "id": "i" * 1000, "method": "elicitation/create", "params": params}
    (host.folder / "script").write_text(f"{json.dumps(form)}\n" * 1000)
    host.ask("ping", [{"file": "script"}, result_line({}), {"until": "go"}])
    (host.folder / "go").touch()
    assert 0 < sum(b"external_ref" in line for line in host.record()) < 700
