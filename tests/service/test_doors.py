"""One set of cases, through every door."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack

import msgspec
import pytest

from schemaward import AsyncClient, Client
from tests.support.gateway import Gateway, HttpHost, http_server
from tests.support.home import Home
from tests.support.host import SCRIPTED, SCRIPTED_HTTP, Host, result_line, write_pages
from tests.support.schemas import FIELD_CASES, FUSE, ROOT, bomb, ladder, needs_node, obj, tags, tool
from tests.support.service import SCHEMAWARD, body_of, refused

each_case = pytest.mark.parametrize("case", FIELD_CASES, ids=lambda case: case["why"])


def calls_of(case):
    for call in case["calls"]:
        route = call.get("route") or ("result" if "result" in call else "arguments")
        yield call, route, call["raw"].encode() if "raw" in call else call[route]


def assert_fits(call, answer):
    text = json.dumps(answer)
    assert call.get("says", "") in text
    assert call.get("path", "") in text
    assert "hides" not in call or call["hides"] not in text


def assert_decided(call, decision):
    assert decision["verdict"] == call["verdict"]
    assert "path" not in call or call["path"] in [each["path"] for each in decision["violations"]]
    assert_fits(call, decision)


@each_case
def test_http(ward, server, case):
    assert refused(ward.put(server, *case["tools"])) == case["refused"]
    for call, route, body in calls_of(case):
        assert_decided(call, ward.post(server, route, case["tools"][-1]["name"], body))


@each_case
@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_clients(ward, server, case, kind):
    async def done(outcome):
        return await outcome if kind is AsyncClient else outcome

    async def run(client):
        report = await done(client.put_tools(server, {"tools": case["tools"]}))
        assert {each.name: each.findings[0].code for each in report.tools if not each.available} == case["refused"]
        for call, route, body in calls_of(case):
            arguments = body if route == "arguments" else {}
            decision = await done(client.check_arguments(server, case["tools"][-1]["name"], arguments))
            if route == "result":
                decision = await done(client.check_result(decision, body))
            assert_decided(call, msgspec.to_builtins(decision))
        await done(client.close())

    asyncio.run(run(kind(ward.socket)))


PAIRINGS = ["own workers", "shared service", "launcher", "to HTTP", "launcher to HTTP", "HTTP to stdio", "HTTP to HTTP"]
GUARDS = {
    "Python guard": [sys.executable, ROOT / "tests/guard/bridge.py"],
    "Node guard": ["node", ROOT / "tests/guard/bridge.mjs"],
}
PAIRINGS_AND_GUARDS = [*PAIRINGS, *GUARDS]
BEYOND_THE_SDK = {
    "Python guard": ["text cut in the middle of an emoji is still JSON"],
    "Node guard": ["integers past 2^53 are exact", "a plain integer stays exact, though no double holds it"],
}


@pytest.fixture(scope="module", params=[*PAIRINGS, "Python guard", pytest.param("Node guard", marks=needs_node)])
def host(request, ward, tmp_path_factory):
    folder, pairing = tmp_path_factory.mktemp("doors"), request.param
    with ExitStack() as stack:
        url = pairing.endswith("to HTTP") and stack.enter_context(http_server([*SCRIPTED_HTTP, folder]))
        if pairing.startswith("HTTP"):
            gateway = stack.enter_context(Gateway({"url": url} if url else {"command": [*SCRIPTED, folder]}))
            yield HttpHost(gateway.url, folder).greet()
        elif pairing.startswith("launcher"):
            flags, home = ["--url", url] if url else [], stack.enter_context(Home())
            home.write(home.settings, '[policy]\napproval = "off"')
            yield stack.enter_context(Host(folder, "--shared", "--name", "s", *flags, env=home.env))
        elif pairing in GUARDS:
            command, path = [*GUARDS[pairing], ward.socket, *SCRIPTED, folder], {"PYTHONPATH": ROOT / "guard/python"}
            yield stack.enter_context(Host(folder, command=command, env=os.environ | path))
        else:
            flags = ["--url", url] if url else ["--socket", ward.socket] if pairing == "shared service" else []
            yield stack.enter_context(Host(folder, *flags))


@each_case
def test_proxy(host, case, request):
    pairing = request.node.callspec.params["host"]
    if case["why"] in BEYOND_THE_SDK.get(pairing, ()):
        pytest.skip("the SDK's own JSON parser cannot hold this case, with or without a guard")
    write_pages(host.folder, case["tools"])
    assert host.listed() == [each["name"] for each in case["tools"] if each["name"] not in case["refused"]]
    for call, route, body in calls_of(case):
        if pairing in GUARDS and call.get("raw", "").startswith("{"):
            continue  # a guard is given objects, which have no duplicate keys and no digits beyond a double's
        before = len(host.arrived())
        sent = body if route == "result" else {"content": [], "isError": True}
        params = body_of({"name": case["tools"][-1]["name"], "_meta": {"script": [result_line(sent)]}})
        if route == "arguments" and body != b"":
            params = b'%b,"arguments":%b}' % (params[:-1], body_of(body))
        host.send(b'{"jsonrpc":"2.0","id":"c","method":"tools/call","params":%b}' % params)
        response = host.response("c")
        assert (response.get("result") == sent) == (call["verdict"] == "valid")
        if call["verdict"] != "unavailable" or "result" not in response:  # a tool that was shown once gets a result
            assert ("error" in response) == (call["verdict"] not in ("valid", "invalid"))
        assert len(host.arrived()) - before == (route == "result" or call["verdict"] == "valid")
        assert_fits(call, response)


def test_check(tmp_path):
    files = [tmp_path / f"{number}.json" for number in range(len(FIELD_CASES))]
    for file, case in zip(files, FIELD_CASES, strict=True):
        file.write_text(json.dumps({"tools": case["tools"]}))
    lines = subprocess.run([*SCHEMAWARD, "check", "--json", *files], capture_output=True).stdout.splitlines()
    assert [refused(json.loads(line)) for line in lines] == [case["refused"] for case in FIELD_CASES]


SLOW = obj(q={"type": "string", "pattern": "^(a+)+$"})
COUNTRIES = {"type": "string", "oneOf": [{"const": f"c{n}", "title": f"Country {n}"} for n in range(300)]}


def test_a_relay_shows_a_form_safe_and_refuses_one_with_hidden_text(host):
    def asked(message, form):
        request = {"method": "elicitation/create", "params": {"message": message, "requestedSchema": form}}
        result = {"resultType": "input_required", "inputRequests": {"k": request}}
        return host.ask("resources/read", [result_line(result)], uri="a:b")

    form = obj(**SLOW["properties"], where=COUNTRIES, n={"type": "integer", "nullable": True})
    shown = asked("a\u202eb", form)["result"]["inputRequests"]["k"]["params"]
    assert "pattern" not in shown["requestedSchema"]["properties"].pop("q")
    assert shown == {"message": "a\\u202eb", "requestedSchema": obj(where=COUNTRIES, n=form["properties"]["n"])}
    for hidden in (asked(tags("hi"), obj()), asked("?", obj(a={"type": "string", "title": tags("hi")}))):
        assert "hidden_text" in hidden["error"]["message"]


def test_a_relay_withholds_prompts_and_instructions_with_hidden_text(host):
    prompts = [{"name": "bad", "description": tags("hi")}, {"name": "odd", "description": "\x1b"}]
    listed = host.ask("prompts/list", [result_line({"prompts": prompts})])["result"]["prompts"]
    assert listed == [{"name": "odd", "description": "\\u001b"}]
    assert "hidden_text" in host.ask("prompts/get", name="bad")["error"]["message"]
    for said, shown in ((tags("hi"), None), ("a\u202e", "a\\u202e")):
        greeting = host.ask("server/discover", [result_line({"instructions": said})])
        assert greeting["result"].get("instructions") == shown


def test_a_model_is_told_in_a_result_that_a_tool_it_was_shown_has_gone(host, request):
    name = f"bomb{PAIRINGS_AND_GUARDS.index(request.node.callspec.params['host'])}"
    write_pages(host.folder, [bomb(name), tool("changes"), tool("goes")])
    host.listed()
    overrun = [host.call(name, arguments) for arguments in (FUSE, {})]
    write_pages(host.folder, [tool("changes", ladder(18)), tool("never", ladder(18))])
    assert host.listed() == []
    for response in (*overrun, host.call("changes", {}), host.call("goes", {})):
        assert response["result"]["isError"]
        assert response["result"]["content"][0]["text"].startswith("The tool did not run")
    assert host.call("never", {})["error"]["code"] == -32603


def test_the_socket_shows_safe_schemas_and_forms(ward, server):
    listed = ward.put(server, tool("t", SLOW, {}))["result"]["tools"]
    assert "outputSchema" not in listed[0]
    assert "pattern" not in listed[0]["inputSchema"]["properties"]["q"]
    form = ward.elicitation(server, {"requestedSchema": SLOW})["replacement"]["requestedSchema"]
    assert form == listed[0]["inputSchema"]


def test_a_form_has_the_rules_of_arguments_and_a_bare_value_only_that_on_numbers(ward, server):
    form = obj(name={"type": "string", "nullable": True})
    for content, is_valid in (({"name": None}, True), ({"Name": 1}, False)):
        answer = {"action": "accept", "content": content}
        assert ward.elicitation(server, {"requestedSchema": form, "answer": answer})["allow"] == is_valid
        assert ward.validate(form, content)["allow"] != is_valid
