"""Rules on arguments, and a person's yes, through every door and in both eras of the protocol."""

import json
from contextlib import ExitStack

import pytest

from schemaward.config.kinds import SettingsError
from schemaward.config.settings import load_settings
from tests.guard.test_states import CLIENTS, WITH_GUARD
from tests.support.gateway import GREETING, META, STATELESS, HttpHost, table
from tests.support.host import SCRIPTED, Host, result_line, write_pages
from tests.support.schemas import needs_node, obj, tool
from tests.support.service import eventually
from tests.support.store import Store

RULES = """
[[policy.rules]]
argument = "/url"
hosts = ["*.example.org"]
[[servers.s.rules]]
argument = "/files/*/path"
under = ["/srv/pub"]
[servers.s.tools.pay]
arguments = "report"
[[servers.s.tools.pay.rules]]
argument = "/amount"
schema = { type = "number", maximum = 100 }
[[servers.s.tools.write.rules]]
argument = "/path"
under = ["/srv/pub"]
otherwise = "ask"
"""
ASKING = "".join(f'[servers.{name}]\nconfirm = "unless_read_only"\n' for name in ("launcher", "python", "node"))
FILES = {"type": "array", "items": obj(path={})}
TOOLS = [
    tool("pay", obj(amount={"type": "number"})),
    tool("write", obj(path={}, text={})),
    tool("many", obj(files=FILES)),
]
TOOLS += [tool("look", annotations={"readOnlyHint": True})]
YES, NO = {"action": "accept", "content": {"allow": True}}, {"action": "accept", "content": {"allow": "true"}}
FORMS = STATELESS | {f"{META}clientCapabilities": {"elicitation": {"form": {}}}}
OUTSIDE = {"path": "/srv/priv/a"}


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    write_pages(folder, TOOLS)
    policy = table("listen", anonymous=True) + table("servers.s", command=[*SCRIPTED, folder]) + RULES + ASKING
    store = Store(tmp_path_factory.mktemp("store"), policy=policy)
    with ExitStack() as stack:
        found = [stack.enter_context(store.service(flags=["--listen", "127.0.0.1:0"])) for _ in range(2)]
        for each in found:
            each.put("s", *TOOLS)
            each.url, each.server_folder = f"http://127.0.0.1:{each.events('ready')[0]['listen_port']}/s/mcp", folder
        yield found


@pytest.mark.parametrize(
    ("name", "arguments", "verdict"),
    [
        ("pay", b'{"amount":100}', "valid"),
        ("pay", b'{"amount":100.00000000000000001}', "denied"),
        ("pay", b'{"amount":"5000"}', "denied"),
        ("pay", b"{}", "denied"),
        ("pay", b'{"amount":1,"url":"https://a.example.org@evil.test/"}', "denied"),
        ("look", b'{"url":["https://a.example.org/x"]}', "valid"),
        ("look", b'{"URL":"https://evil.test/"}', "denied"),
        ("look", b'{"files":"[{\\"path\\":\\"/etc\\"}]"}', "denied"),
        ("many", b'{"files":[{"path":"/srv/pub/a"},{"path":["/srv/pub/b"]}]}', "valid"),
        ("many", b'{"files":[{"path":"/srv/pub/../priv/b.txt"}]}', "denied"),
        ("many", b'{"files":[{}]}', "denied"),
        ("many", b'{"files":7}', "invalid"),
        ("write", b'{"path":"/srv/priv","url":"x"}', "denied"),
        ("write", b'{"path":"/srv/priv","text":"%b"}' % (b"x" * 9000), "denied"),
        ("write", b'{"path":"/srv/priv"}', "unconfirmed"),
    ],
    ids=lambda each: str(each)[:50],
)
def test_verdicts(replicas, name, arguments, verdict):
    answer = replicas[0].arguments("s", name, arguments)
    assert (answer["verdict"], answer.status) == (
        verdict,
        {"valid": 200, "denied": 403, "invalid": 422}.get(verdict, 428),
    )


def test_the_model_is_told_the_rules_that_bind_a_tool(replicas):
    told = {each["name"]: each.get("description", "") for each in replicas[0].put("s", *TOOLS)["result"]["tools"]}
    assert "/path must be an absolute path under /srv/pub, with no .., or the user will be asked" in told["write"]
    assert ('"maximum": 100' in told["pay"], "/files/*/path" in told["many"], told["look"]) == (True, True, "")


def test_a_confirmation_is_for_one_exact_call_at_any_replica_and_is_never_logged(replicas):
    def repeated(ward, arguments, confirmation, name="write"):
        return ward.ask("POST", f"/v1/servers/s/arguments?tool={name}&confirmed={confirmation}", arguments)["verdict"]

    arguments = OUTSIDE | {"text": "a\u202e\n```\U000e0041"}
    asked = replicas[0].arguments("s", "write", arguments)
    assert '"text": "a\\u202e\\n```\\udb40\\udc41"' in asked["form"]["message"]
    assert asked["form"]["requestedSchema"]["properties"]["allow"].keys() == {"type", "title"}
    tries = [(OUTSIDE, asked["confirmation"]), (arguments, "guess"), *[(arguments, asked["confirmation"])] * 2]
    assert [repeated(replicas[1], *each) for each in tries] == ["unconfirmed", "unconfirmed", "valid", "unconfirmed"]
    (line,) = eventually(lambda: [each for each in replicas[1].events("audit") if each.get("answer") == "yes"])
    assert (line["tool"], line["rules"], line["allow"]) == ("write", ["servers.s.tools.write.rules[0]"], True)
    assert not any(asked["confirmation"] in each.log_text() for each in replicas)


@needs_node
@pytest.mark.parametrize("door", CLIENTS)
def test_in_a_session_only_the_hosts_yes_runs_a_call(replicas, tmp_path, door):
    write_pages(tmp_path, TOOLS)
    front = CLIENTS[door](replicas[0].socket)
    front = [*front[:-1], "--name", door, "--"] if door == "launcher" else front
    with Host(tmp_path, command=[*front, *SCRIPTED, tmp_path], env=WITH_GUARD) as host:
        host.ask("initialize", **GREETING | {"capabilities": {"elicitation": {}}})
        assert not host.call("look", {})["result"].get("isError")
        for number, answer in enumerate((NO, {"action": "decline"}, YES)):
            call = host.begin("tools/call", name="write", arguments={"text": number})
            form = host.next()
            assert "Schemaward asks" in form["params"]["message"]
            host.ask("ping", [json.dumps({"jsonrpc": "2.0", "id": form["id"], "result": YES}), result_line({})])
            assert len(host.arrived()) == 1
            host.send({"jsonrpc": "2.0", "id": form["id"], "result": answer})
            assert host.response(call)["result"].get("isError", False) == (answer is not YES)
        assert [each["params"]["arguments"] for each in host.arrived()] == [{}, {"text": 2}]
        posing = {"jsonrpc": "2.0", "id": "p", "method": "elicitation/create", "params": form["params"]}
        host.begin("ping", [json.dumps(posing)])
        assert host.next()["params"]["message"].startswith(f"The server {door} asks")


def test_a_gateways_session_asks_on_the_calls_stream_and_refuses_a_host_without_forms(replicas):
    host = HttpHost(replicas[0].url)
    assert "cannot show a form" in host.greet().call("write", OUTSIDE)["result"]["content"][0]["text"]
    host = HttpHost(replicas[0].url)
    reply = host.post("initialize", **GREETING | {"capabilities": {"elicitation": {}}})
    host.session, _ = reply.headers["Mcp-Session-Id"], reply.all()
    reply = host.post("tools/call", name="write", arguments=OUTSIDE)
    form = next(iter(reply))
    host.http("POST", {"jsonrpc": "2.0", "id": form["id"], "result": YES}).close()
    assert "isError" not in reply.last()["result"]


def test_stateless_a_yes_covers_one_call_and_its_later_rounds_across_replicas(replicas):
    one, other = (HttpHost(each.url, replicas[0].server_folder, stateless=True) for each in replicas)
    arguments = OUTSIDE | {"text": "stateless"}

    def call(host, earlier=None, answer=None, script=None):
        retry = {"requestState": earlier["requestState"]} if earlier else {}
        retry |= {"inputResponses": dict.fromkeys(earlier["inputRequests"], answer)} if answer else {}
        return host.call("write", arguments, script, _meta=FORMS, **retry)["result"]

    asked = call(one)
    assert "declined" in call(other, asked, NO)["content"][0]["text"]
    assert call(other, asked, YES)["resultType"] == "input_required"
    later = call(other, asked := call(one), YES, [result_line({"resultType": "input_required", "requestState": "own"})])
    assert "structuredContent" in call(one, later)
    assert [call(one, *each)["resultType"] for each in ((asked, YES), (later,))] == ["input_required"] * 2
    arrived = [each["params"] for each in one.arrived() if each["params"]["arguments"] == arguments]
    assert [(each.get("requestState"), "inputResponses" in each) for each in arrived] == [(None, False), ("own", False)]


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        ('argument = "path"\nunder = ["/a"]', "argument: expected a JSON Pointer"),
        ('argument = "/p"', "exactly one"),
        ('argument = "/p"\nunder = ["notes"]', "must begin with /"),
        ('argument = "/p"\nhosts = ["https://a.test"]', "is no host"),
        ('argument = "/p"\nhosts = ["127.1"]', "is no host"),
        ('argument = "/p"\nschema = { maximum = 1 }', "needs type"),
        ('argument = "/p"\nunder = ["/a"]\notherwise = "allow"', 'expected "refuse" or "ask"'),
    ],
)
def test_a_bad_rule_is_named(tmp_path, rule, says):
    (file := tmp_path / "s.toml").write_text(f"[[servers.s.rules]]\n{rule}")
    with pytest.raises(SettingsError, match=rf"servers\.s\.rules\[0\].*{says}"):
        load_settings(file)


def test_check_inspects_a_rules_schema_and_warns_of_one_that_matches_nothing(home):
    listing = home.write("s.json", json.dumps({"tools": TOOLS}))
    ended = home.run(
        "check",
        "--config",
        home.write("a.toml", RULES.replace("/amount", "/amout").replace("/files", "/fils")),
        listing,
    )
    assert '"/amout"' in ended.stdout and '"/fils/*/path"' in ended.stderr
    ended = home.run(
        "check",
        "--config",
        home.write("b.toml", RULES.replace("maximum", '"$ref" = "http://a.test/", maximum')),
        listing,
    )
    assert (ended.returncode, "pay.rules[0].schema: external_ref" in ended.stderr) == (2, True)


@pytest.mark.parametrize(
    ("table", "rule", "status", "says"),
    [
        ("servers.s", 'schema = { type = "number", maximun = 1 }', 2, '"maximun" is no keyword'),
        ("servers.s", 'schema = { type = "string", format = "e-mail" }', 2, '"e-mail" is no format'),
        ("servers.s", 'schema = { type = "array", items = { type = "string", maximum = 1 } }', 2, "has no effect"),
        ("policy", 'under = ["/a"]', 1, '"/ulr", which is not declared'),
        ("servers.s.tools.fech", 'under = ["/a"]', 1, 'rules for "fech"'),
    ],
)
def test_a_slip_that_would_drop_a_rule_does_not_pass(home, table, rule, status, says):
    settings = home.write("a.toml", f'[[{table}.rules]]\nargument = "/ulr"\n{rule}')
    ended = home.run("check", "--strict", "--config", settings, home.write("s.json", json.dumps({"tools": TOOLS})))
    assert (ended.returncode, says in ended.stderr) == (status, True)
