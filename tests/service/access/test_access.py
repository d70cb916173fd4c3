"""Each call is held to its caller, with oidc-provider as the issuer."""

import json
import os
import re
import time
import tomllib
from contextlib import closing

import pytest

from schemaward import Client
from schemaward.api.answers import STATUS
from schemaward.config.kinds import SettingsError
from schemaward.config.settings import settings_from
from tests.support.access_table import GOOD, UPDATE, calls_run, main, rows
from tests.support.gateway import HttpHost, slow_call
from tests.support.host import Host, result_line, write_members, write_pages
from tests.support.issuer import new_key
from tests.support.schemas import FUSE, bomb, obj, structured, tool
from tests.support.service import Connection, eventually

INTROSPECTED = """resource = "https://crm.example/opaque"
introspection = { client_id = "gateway", client_secret_env = "S", cache_s = 0.3 }"""
REMOTE = '[servers.s]\nurl = "https://a.invalid"\naccess = { issuer = "https://id.invalid" }\n'
own_issuer = pytest.mark.parametrize("issuer", [600], indirect=True)


def error_in(challenge):
    return challenge and "".join(re.findall(r'error="(\w+)"', challenge))


def decided(ward):
    return [each for each in ward.events("audit") if each["route"] != "outcome"]


def status_of(ward, token, name="find", arguments=None):
    reply = HttpHost(ward.url, stateless=True, token=token).post("tools/call", name=name, arguments=arguments or {})
    reply.all()
    return reply.status


@pytest.mark.parametrize("stateless", [True, False])
def test_the_table_on_the_listener(gateway, issuer, tmp_path, stateless):
    ward = gateway()
    for row in (table := rows(issuer, ward.url)):
        host, before = HttpHost(ward.url, stateless=stateless, token=row.token), calls_run(tmp_path)
        if not stateless and row.verdict != "unauthenticated":
            host.greet()
        reply = host.post("tools/call", name="update", arguments=row.arguments)
        status = 200 if row.verdict == "invalid" else STATUS[row.verdict]
        assert (reply.status, error_in(reply.headers["WWW-Authenticate"])) == (status, row.challenge), row.why
        assert ("isError" in reply.last().get("result", {}), calls_run(tmp_path) - before) == (
            row.verdict == "invalid",
            row.verdict == "valid",
        )
    audit = eventually(lambda: len(lines := decided(ward)) == len(table) and lines)
    assert [each["verdict"] for each in audit] == [row.verdict for row in table]
    assert [audit[0][key] for key in ("subject", "client", "tool", "allow")] == ["a@acme", "a@acme", "update", True]
    assert ward.metric("access_denials_total", reason="tenant") == 7
    everything = ward.log_text() + (tmp_path / "record").read_text()
    assert [row.why for row in table if len(row.token or "") > 1 and row.token[-20:] in everything] == []


def test_the_table_on_the_socket_and_in_the_client(gateway, issuer, tmp_path):
    ward = gateway()
    with Client(ward.socket) as client, closing(Connection(ward.socket)) as bare:
        client.put_tools("crm", {"tools": [tool("update", UPDATE)]})
        for row in rows(issuer, ward.url):
            decision = client.check_arguments("crm", "update", row.arguments, token=row.token)
            assert (decision.verdict, error_in(decision.challenge)) == (row.verdict, row.challenge), row.why
            assert not decision or client.check_result(decision, {"content": []})
            headers = {"Authorization": f"bearer {row.token}"} if row.token else {}
            bare.request("POST", "/v1/servers/crm/arguments?tool=update", json.dumps(row.arguments), headers)
            with bare.getresponse() as response:
                assert json.load(response)["verdict"] == row.verdict
                assert (response.status, response.headers["WWW-Authenticate"]) == (
                    STATUS[row.verdict],
                    decision.challenge,
                )
    with Host(tmp_path, "--socket", ward.socket, "--name", "crm") as host:
        assert "needs a bearer token" in host.call("find", {})["error"]["message"]


@pytest.mark.programs
def test_the_demo_shows_the_table(issuer, capsys):
    main()
    assert re.search(
        r"breaks its schema +200 +yes +The tool did run.*\nanother user's session +404 +no", capsys.readouterr().out
    )


def test_a_caller_is_shown_and_told_only_what_it_may_call(gateway, issuer):
    ward = gateway('[servers.crm.tools.gone]\nscopes = ["write"]\narguments_bytes = 1')
    reader, writer = (
        HttpHost(ward.url, stateless=True, token=issuer.token(ward.url, scope)) for scope in ("read", "write")
    )
    assert (reader.listed(), writer.listed()) == (["find", "bomb"], ["update", "find", "bomb"])
    assert reader.ask("tools/list")["result"]["cacheScope"] == "private"
    assert reader.call("gone", GOOD) == reader.call("update", {})
    metadata = reader.http("GET", target="/.well-known/oauth-protected-resource/crm/mcp").last()
    assert (metadata["resource"], metadata["authorization_servers"]) == (ward.url, [issuer.url])
    assert metadata["scopes_supported"] == ["read", "write", "admin"]
    assert reader.http("POST", {}, target=f"/crm/mcp?access_token={reader.token}").status == 401
    ward.reload(ward.settings.replace('tool_scopes = ["read"]', 'scopes = ["write"]'))
    with (
        closing(reader.post("resources/list")) as no_scope,
        closing(writer.post("tools/call", name="find")) as not_covered,
    ):
        assert (no_scope.status, 'scope="write"' in no_scope.headers["WWW-Authenticate"]) == (403, True)
        assert (not_covered.status, not_covered.headers["WWW-Authenticate"]) == (403, None)


def test_every_round_is_bound_and_forms_belong_to_their_caller(gateway, issuer, tmp_path):
    ward, form = gateway(), {"method": "elicitation/create", "params": {"requestedSchema": obj()}}
    mine, theirs = (
        HttpHost(ward.url, tmp_path, stateless=True, token=issuer.token(ward.url, "write", each))
        for each in ("a@acme", "b@acme")
    )
    mine.call("update", GOOD, [result_line({"resultType": "input_required", "inputRequests": {"k": form}})])
    answers = {"inputResponses": {"k": {"action": "accept"}}}
    assert "own tenant" in mine.call("update", GOOD | {"org": "globex"}, **answers)["error"]["message"]
    for host in (theirs, mine):
        host.call("update", GOOD, **answers)
    assert [list(each["params"]["inputResponses"]) for each in mine.arrived()[1:]] == [[], ["k"]]
    assert ward.metric("server_processes") == 2


def test_an_overrun_costs_its_caller_until_three_have_had_one(gateway, issuer):
    ward = gateway("[limits]\nkills_before_backoff = 2\nbudget_ms = 50")
    first, second, third, honest = (issuer.forged(issuer.token(ward.url, "read"), sub=name) for name in "abcd")
    with Client(ward.socket, busy_s=0) as client:
        client.put_tools("crm", {"tools": [bomb(), bomb("other", outputSchema=bomb()["inputSchema"]), tool("find")]})

        def verdicts(name, arguments, *tokens):
            return [client.check_arguments("crm", name, arguments, token=each).verdict for each in tokens]

        assert verdicts("bomb", FUSE, first, second) == ["unavailable"] * 2
        assert verdicts("bomb", {}, first, second, third, honest) == ["unavailable"] * 2 + ["valid"] * 2
        assert not client.check_result(client.check_arguments("crm", "other", {}, token=first), structured(FUSE))
        assert verdicts("find", {}, first, honest) + verdicts("other", {}, first, honest) == [
            "busy",
            "valid",
            "unavailable",
            "valid",
        ]
        assert verdicts("bomb", FUSE, third) + verdicts("bomb", {}, honest) == ["unavailable"] * 2
        client.release("crm", "bomb")
        assert verdicts("bomb", {}, first, honest) == ["valid"] * 2


def test_a_token_that_runs_out_during_an_upload_is_refused(gateway, issuer, tmp_path):
    ward = gateway()
    lasting = issuer.token(ward.url, "read")
    assert status_of(ward, lasting) == 200
    token = issuer.forged(lasting, exp=(end := time.time() + 3))
    status = slow_call(ward, "find", lambda: eventually(lambda: time.time() > end), f"Authorization: Bearer {token}")
    assert (status, calls_run(tmp_path)) == (401, 1)


def test_the_audit_says_that_a_call_was_not_sent_whatever_stopped_it(gateway, issuer, tmp_path):
    ward = gateway("[servers.crm.tools.find]\narguments_bytes = 100")
    host = HttpHost(ward.url, stateless=True, token=issuer.token(ward.url, "read"))
    write_members(tmp_path, {None: '"error":{"code":1,"message":"no list today"}'})
    host.call("find", {})
    write_pages(tmp_path, [tool("find", obj(r={"type": "string", "x-mcp-header": "R"}))])
    for headers in ({"Mcp-Name": "other"}, {"Mcp-Param-R": "not in the arguments"}):
        host.post("tools/call", headers=headers, name="find").all()
    host.call("find", {"long": "x" * 100})
    host.call("find", {})
    audit = eventually(lambda: len(lines := decided(ward)) >= 6 and lines)
    assert [each["verdict"] for each in audit] == ["not_sent", "not_sent", "valid", "not_sent", "too_large", "valid"]
    assert {(each["tool"], each["subject"]) for each in audit} == {("find", "a@acme")}
    assert (audit[2]["id"], calls_run(tmp_path)) == (audit[3]["id"], 1)


@pytest.mark.programs
@own_issuer
def test_keys_rotate_and_unknown_ones_do_not_flood_the_issuer(gateway, issuer):
    ward = gateway()
    old = issuer.token(ward.url, "read")
    assert status_of(ward, old) == 200
    began = time.monotonic()
    assert {status_of(ward, issuer.forged(old, header={"kid": str(number)})) for number in range(40)} == {401}
    assert issuer.asked("/jwks") <= 2 + (time.monotonic() - began) / 3
    issuer.stop()
    assert status_of(ward, issuer.forged(old)) == 200
    eventually(lambda: status_of(ward, issuer.forged(old, header={"kid": "second"})) == 503)
    assert ward.metric("issuer_reachable", server="crm") == 0
    withdrawn, issuer.keys = issuer.forged(old), {"second": new_key()}
    issuer.start()
    new = issuer.token(ward.url, "read")
    eventually(lambda: status_of(ward, new) == 200)
    assert (status_of(ward, withdrawn), ward.metric("issuer_reachable")) == (401, 1)


@own_issuer
def test_introspection_sees_audience_revocation_and_an_issuer_that_is_down(gateway, issuer):
    ward = gateway(access=INTROSPECTED, env=os.environ | {"S": "secret"})
    token, kept, other = (issuer.token(f"https://{name}.example/opaque", "write") for name in ("crm", "crm", "other"))
    assert [status_of(ward, each, "update", GOOD) for each in (token, other, "made up")] == [200, 401, 401]
    issuer.revoke(token)
    eventually(lambda: status_of(ward, token) == 401)
    issuer.stop()
    assert status_of(ward, kept) == 503


@own_issuer
def test_a_key_file_and_an_issuer_that_does_not_mark_its_tokens(gateway, issuer, tmp_path):
    (tmp_path / "saved.json").write_text((tmp_path / "keys.json").read_text(), "utf-8-sig")
    ward = gateway(
        access=f'jwks_file = "{tmp_path}/saved.json"\ntoken_type = "jwt"\nscope_claim = "scp"\naudiences = ["guid"]'
    )
    token = issuer.token("https://other.example", "read")
    issuer.stop()
    tokens = [
        issuer.forged(token, header={"typ": "JWT"}, aud=["x", "guid"], scp=scp) for scp in (["read"], "read", None)
    ]
    assert [status_of(ward, each) for each in tokens] == [200, 200, 401]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("[servers.s.tools.t]\nscopes = []", "needs [servers.s.access]"),
        ('[servers.s.tools.t]\nbind = { "/a" = "a" }', "needs [servers.s.access]"),
        ('[servers.s.tools.t]\nbind = { a = "a" }', "bind"),
        ('[servers.s.access]\nissuer = "http://id.invalid"', "plain http"),
        ('[servers.s.access]\nissuer = "https://id.invalid"\ntoken_type = "id"', '"at+jwt" or "jwt"'),
        ('[servers.s.access]\nissuer = "https://id.invalid"\nscopes = ["a b"]', "access.scopes"),
        ('[servers.s]\nurl = "https://a.invalid"\nclaim_headers = { X = "sub" }', "[servers.s.access]"),
        (f'{REMOTE}claim_headers = {{ Authorization = "sub" }}', "has another use"),
        (f'{REMOTE}claim_headers = {{ X = "sub" }}\nheaders_env = {{ x = "V" }}', "has another use"),
        (f'{REMOTE}claim_headers = {{ Mcp-Name = "sub" }}', "the transport sets"),
        (f'{REMOTE}login = {{ grant = "token_exchange" }}', "needs an issuer"),
        (f'{REMOTE}login = {{ grant = "token_exchange", issuer = "http://id.invalid" }}', "plain http"),
        ('[servers.s]\nissuer = "https://id.invalid"', "belongs in [servers.NAME.access]"),
    ],
)
def test_mistakes_in_the_settings(text, says):
    with pytest.raises(SettingsError, match=re.escape(says)):
        settings_from(tomllib.loads(text))
