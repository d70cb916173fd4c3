"""What a remote server learns of the gateway's callers, and what the operator learns of their calls."""

import base64
import hashlib
import json
import os
import time
from collections import Counter
from contextlib import ExitStack, closing

import jwt
import pytest

from tests.support.gateway import Gateway, HttpHost, http_server, table
from tests.support.host import SCRIPTED_HTTP, result_line, write_pages
from tests.support.schemas import COUNTED, obj, structured, tool
from tests.support.service import eventually

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
ERROR = '{"jsonrpc":"2.0","id":$ID,"error":{"code":1,"message":"no"}}'
PROGRESS = '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":$ID,"progress":1}}'
TOOLS = [tool("t"), tool("counted", obj(["n"]), COUNTED), tool("slow"), tool("rare")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def ward(folder, shared_issuer):
    """`s` exchanges tokens and sends claims. `down` is a server that has stopped."""
    write_pages(folder, TOOLS)
    access = {"issuer": shared_issuer.url, "tool_scopes": ["read"], "scopes": ["read"]}
    login = {"grant": "token_exchange", "issuer": shared_issuer.url, "client_id": "gateway", "client_secret_env": "S"}
    with ExitStack() as stack:
        url = stack.enter_context(http_server([*SCRIPTED_HTTP, folder]))
        with http_server([*SCRIPTED_HTTP, folder]) as stopped:
            pass
        more = (
            table("servers.s.claim_headers", **{"X-User": "sub", "X-Org": "org"})
            + table("servers.s.access", **access)
            + table("servers.s.login", **login, scopes=["write"])
            + table("servers.s.tools.slow", call_timeout_s=0.2)
            + table("servers.s.tools.rare", calls_per_minute=2)
            + table("servers.down", url=stopped)
        )
        running = stack.enter_context(Gateway({"url": url}, more, env=os.environ | {"S": "secret"}))
        running.server_url = url
        yield running


@pytest.fixture
def token(ward, shared_issuer):
    real = shared_issuer.token(ward.url, "read")
    return lambda **claims: shared_issuer.forged(real, **claims)


@pytest.fixture
def seen(folder):
    """The headers of the requests that the server has had during this test."""
    (file := folder / "requests").write_text("")
    return lambda: [json.loads(line) for line in file.read_text().splitlines()]


def claims_in(request):
    return jwt.decode(request["authorization"].removeprefix("Bearer "), options={"verify_signature": False})


def audit_of(ward, subject, count):
    def lines():
        return [each for each in ward.events("audit") if each["subject"] == subject]

    eventually(lambda: len(lines()) >= count)
    return lines()


@pytest.mark.parametrize("stateless", [True, False])
def test_every_request_is_made_as_its_own_caller(ward, token, shared_issuer, seen, stateless):
    tokens = {name: token(sub=f"{name}{stateless}") for name in ("ann", "bob")}
    hosts = [HttpHost(ward.url, stateless=stateless, token=each) for each in tokens.values()]
    asked = shared_issuer.asked("/token")
    for host in [] if stateless else hosts:
        host.greet()
    for host in hosts * 2:
        forged = {"X-User": "root", "X_User": "root"}
        assert "result" in host.post("tools/call", headers=forged, name="t", arguments={}).last()
    for host in [] if stateless else hosts:
        host.http("DELETE").all()
    eventually(lambda: stateless or sum(each["method"] == "DELETE" for each in seen()) == 2)
    said = {(each["x-user"], each["x-org"], *map(claims_in(each).get, ("sub", "aud", "scope"))) for each in seen()}
    assert said == {(f"{name}{stateless}", "acme", f"{name}{stateless}", ward.server_url, "write") for name in tokens}
    assert not [each for each in (*tokens.values(), "root") if f'{each}"' in json.dumps(seen())]
    assert shared_issuer.asked("/token") == asked + 2


def test_two_tokens_of_one_caller_keep_their_own_claims(ward, token, seen):
    host = HttpHost(ward.url, token=token(sub="two")).greet()
    values = ["acme", ["a,b", 7], "Zoë", " acme", "a\r\nX-User: root", "=?base64?YQ==?="]
    for org in values:
        host.token = token(sub="two", org=org)
        assert "result" in host.call("t", {})
    encoded = [f"=?base64?{base64.b64encode(each.encode()).decode()}?=" for each in values[2:]]
    assert [each["x-org"] for each in seen() if each["method"] == "POST"][-6:] == ["acme", '["a,b",7]', *encoded]


@pytest.mark.parametrize(("org", "says"), [(None, 'needs ("org")'), ("globex", "would not exchange")])
def test_a_missing_claim_or_a_failed_exchange_refuses_the_request(ward, token, seen, org, says):
    host = HttpHost(ward.url, stateless=True, token=token(sub=f"refused {org}", org=org))
    for method in ("tools/call", "resources/list"):
        reply = host.post(method, name="t" if method == "tools/call" else None)
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (403, None)
        assert says in reply.last()["error"]["message"]
    assert [each for each in seen() if each["method"] == "POST"] == []
    assert [each["verdict"] for each in audit_of(ward, f"refused {org}", 2)] == ["forbidden"] * 2


def test_a_token_that_the_server_rejects_is_exchanged_anew_and_no_login_begins(ward, token, shared_issuer):
    host, asked = HttpHost(ward.url, stateless=True, token=token(sub="rejected")), shared_issuer.asked("/token")
    reply = host.post("tools/call", [{"http": [401, {"WWW-Authenticate": "Bearer"}]}], name="t", arguments={})
    assert (reply.status, "401" in json.dumps(reply.last())) == (200, True)
    assert "result" in host.call("t", {})
    assert shared_issuer.asked("/token") == asked + 2


@pytest.mark.parametrize("stateless", [True, False])
def test_beyond_its_rate_a_caller_gets_429_and_others_do_not(ward, token, stateless):
    eager, other = (HttpHost(ward.url, stateless=stateless, token=token(sub=f"{each}{stateless}")) for each in "xy")
    for host in [] if stateless else (eager, other):
        host.greet()
    replies = [host.post("tools/call", name="rare", arguments={}) for host in (eager, eager, other)]
    assert all("result" in each.last() for each in replies)
    eager.token = token(sub=f"x{stateless}")
    reply = eager.post("tools/call", name="rare", arguments={})
    assert (reply.status, 1 <= int(reply.headers["Retry-After"]) <= 60) == (429, True)
    assert "calls_per_minute" in json.dumps(reply.last())
    assert "result" in eager.call("t", {})


def test_when_a_token_expires_its_standing_streams_end_and_its_calls_keep_their_results(ward, token, folder):
    host = HttpHost(ward.url, token=token(sub="brief")).greet()
    modern = HttpHost(ward.url, stateless=True, token=host.token)
    assert host.listed() == modern.listed()
    host.token = modern.token = token(sub="brief", exp=time.time() + 3)
    script = [PROGRESS, {"until": "go"}, result_line(structured({"n": 1}))]
    call = {"name": "counted", "arguments": {"n": 1}}
    calls = [each.post("tools/call", script, **call, _meta={"progressToken": 2}) for each in (modern, host)]
    stream, subscription = host.http("GET"), modern.post("subscriptions/listen", [], notifications={})
    assert (stream.status, stream.all(), "token" in subscription.last()["error"]["message"]) == (200, [], True)
    assert host.post("ping").status == 401
    (folder / "go").touch()
    assert [each.last()["result"]["structuredContent"] for each in calls] == [{"n": 1}] * 2


def test_only_a_well_formed_traceparent_goes_on(ward, token, seen):
    host = HttpHost(ward.url, stateless=True, token=token(sub="traced"))
    later = f"01{TRACE[2:]}-more"
    flawed = [TRACE.upper(), f"{TRACE}-more", f"ff{TRACE[2:]}", f"00-{'0' * 32}{TRACE[35:]}", TRACE[:-1], None]
    for given in (TRACE, later, *flawed):
        host.post("tools/call", headers={"traceparent": given, "tracestate": "a=b"}, name="t", arguments={}).all()
    sent = [(each.get("traceparent"), each.get("tracestate")) for each in seen() if each.get("mcp-name") == "t"]
    assert sent == [(TRACE, "a=b"), (later, "a=b")] + [(None, None)] * len(flawed)


def test_a_calls_lines_say_who_made_it_from_where_and_how_it_ended(ward, token, shared_issuer):
    host = HttpHost(ward.url, token=token(sub="audited", jti="id-1")).greet()
    headers = {"traceparent": TRACE, "X-Forwarded-For": "192.0.2.7"}
    host.post("tools/call", headers=headers, name="t", arguments={"SECRET": 1}).all()
    allowed, ended = audit_of(ward, "audited", 2)
    common = {
        "id": allowed["id"],
        "tool": "t",
        "issuer": shared_issuer.url,
        "token_id": "id-1",
        "source": "127.0.0.1",
        "forwarded_for": "192.0.2.7",
        "session": hashlib.sha256(host.session.encode()).hexdigest()[:16],
        "digest": ward.put("digests", TOOLS[0])["tools"][0]["digest"],
        "trace_id": TRACE[3:35],
    }
    assert allowed.items() >= (common | {"route": "arguments", "allow": True}).items()
    assert ended.items() >= (common | {"route": "outcome", "outcome": "ok"}).items()
    assert ended["duration_ms"] > 0
    assert not [each for each in ("SECRET", host.session, host.token[-20:]) if each in ward.log_text()]
    HttpHost(ward.url, token="made up").post("ping", headers={"X-Forwarded-For": "192.0.2.8"}).all()
    (denied,) = eventually(lambda: [each for each in ward.events("audit") if each.get("forwarded_for") == "192.0.2.8"])
    assert (denied["source"], denied["reason"]) == ("127.0.0.1", "bad_token")


def test_resources_and_prompts_are_audited(ward, token):
    host = HttpHost(ward.url, token=token(sub="reader")).greet()
    host.ask("resources/read", [result_line({"contents": []})], uri="db://u:SECRET@crm/a@b?key=SECRET")
    host.ask("prompts/get", [ERROR], name="p")
    host.ask("ping")
    host.token = token(sub="reader", scope="write")
    host.ask("resources/read", uri="file:///x")
    said = [tuple(map(each.get, ("method", "name", "allow", "outcome"))) for each in audit_of(ward, "reader", 5)]
    assert said == [
        ("resources/read", "db://crm/a@b", True, None),
        ("resources/read", "db://crm/a@b", None, "ok"),
        ("prompts/get", "p", True, None),
        ("prompts/get", "p", None, "error"),
        ("resources/read", "file:///x", False, None),
    ]


def test_each_call_is_counted_once_by_its_outcome(ward, token):
    host = HttpHost(ward.url, stateless=True, token=token(sub="counted"))

    def counts(server="s"):
        samples = [each for each in ward.samples() if each.name == "schemaward_server_calls_total"]
        return Counter({each.labels["outcome"]: each.value for each in samples if each.labels["server"] == server})

    def given_up():
        with closing(host.post("tools/call", [PROGRESS, {"wait": True}], name="t", _meta={"progressToken": 1})):
            pass

    calls = {
        "ok": lambda: host.call("t", {}),
        "tool_error": lambda: host.call("t", {}, [result_line({"content": [], "isError": True})]),
        "error": lambda: host.call("t", {}, [ERROR]),
        "refused": lambda: host.call("counted", {}),
        "withheld": lambda: host.call("counted", {"n": 1}, [result_line(structured({}))]),
        "failed": lambda: host.call("t", {}, [{"hang up": True}]),
        "timeout": lambda: host.call("slow", {}, []),
        "cancelled": given_up,
    }
    timed = ward.metric("server_call_seconds_count", server="s")
    for outcome, call in calls.items():
        before = counts()
        call()
        assert eventually(lambda before=before: counts() - before) == {outcome: 1}
    assert ward.metric("server_call_seconds_count", server="s") == timed + len(calls) - 1
    ended = [each["outcome"] for each in audit_of(ward, "counted", 16) if each["route"] == "outcome"]
    assert ended == [each for each in calls if each != "refused"]

    assert counts("down") == dict.fromkeys(calls, 0)
    HttpHost(ward.url.replace("/s/", "/down/"), stateless=True).call("t", {})
    assert eventually(lambda: +counts("down")) == {"failed": 1}


def test_the_issuer_is_not_told_the_secrets_in_a_servers_url(folder, shared_issuer, seen):
    access = {"issuer": shared_issuer.url, "tool_scopes": []}
    login = {"grant": "token_exchange", "issuer": shared_issuer.url, "client_id": "gateway", "client_secret_env": "S"}
    more = table("servers.s.access", **access) + table("servers.s.login", **login)
    with (
        http_server([*SCRIPTED_HTTP, folder]) as url,
        Gateway({"url": f"{url}?api_key=SECRET"}, more, env=os.environ | {"S": "secret"}) as ward,
    ):
        HttpHost(ward.url, token=shared_issuer.token(ward.url, "read"), stateless=True).ask("ping")
    assert {claims_in(each)["aud"] for each in seen()} == {url}
