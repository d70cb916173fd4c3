"""`serve --listen`."""

import http.client
import json
import os
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing, suppress
from functools import partial

import psutil
import pytest

from tests.support.gateway import GREETING, META, STATELESS, Gateway, HttpHost, raw_post, slow_call, table
from tests.support.host import SCRIPTED, result_line, write_pages
from tests.support.processes import children, is_gone
from tests.support.schemas import COUNTED, FUSE, bomb, obj, structured, tool
from tests.support.service import SCHEMAWARD, eventually

CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}


@pytest.fixture
def gateway(tmp_path):
    write_pages(tmp_path, [tool("t", COUNTED), bomb(), tool("h", obj(r={"type": "string", "x-mcp-header": "R"}))])
    with ExitStack() as stack:
        yield lambda more="", **options: stack.enter_context(
            Gateway({"command": [*SCRIPTED, tmp_path], "confine": False}, more, **options)
        )


def servers(ward):
    found = []
    for each in children(ward.process.pid):
        with suppress(psutil.NoSuchProcess):
            found += [each] if not is_gone(each) and SCRIPTED[1] in each.cmdline() else []
    return found


def notice(name, **params):
    return json.dumps({"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params})


@pytest.mark.parametrize(
    ("settings", "address", "says"),
    [
        ('[servers.s]\ncommand = ["x"]', "127.0.0.1:0", "anonymous = true"),
        ("", "127.0.0.1:0", "a url or a command"),
        ('[servers.s]\nurl = "http://mcp.invalid"', "127.0.0.1:0", "allow_http"),
        (
            '[servers.s]\nurl = "https://mcp.invalid"\nheaders_env = {A = "UNSET"}\nanonymous = true',
            "127.0.0.1:0",
            "UNSET",
        ),
        ('[listen]\ncert_file = "none"\n[servers.s]\ncommand = ["x"]\nanonymous = true', "127.0.0.1:0", "cert_file"),
    ],
)
def test_it_does_not_start_open_or_broken(tmp_path, settings, address, says):
    (tmp_path / "s.toml").write_text(settings)
    words = ["serve", "--listen", address, "--socket", "s", "--config", "s.toml"]
    ended = subprocess.run([*SCHEMAWARD, *words], capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert (ended.returncode, says in ended.stderr) == (2, True)


def test_what_reaches_no_server(gateway, tmp_path):
    ward = gateway(listen={"origins": ["https://app.example"]})
    host, stateless = HttpHost(ward.url), HttpHost(ward.url, stateless=True)
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    replies = [
        (403, host.post("initialize", headers={"Origin": "https://evil.example"})),
        (403, host.post("initialize", headers={"Host": "evil.example"})),
        (415, host.post("initialize", headers={"Content-Type": "text/plain"})),
        (404, host.http("GET", target="/v1/servers")),
        (404, host.http("POST", ping, target="/other/mcp")),
        (405, host.http("GET")),
        (400, host.http("POST", ping)),
        (400, host.http("POST", [ping])),
        (404, host.http("POST", ping, {"Mcp-Session-Id": "s"})),
        (413, host.http("POST", None, {"Content-Length": "99999999"})),
        (400, stateless.post("tools/call", headers={"Mcp-Name": "other"}, name="t")),
        (400, stateless.post("tools/call", headers={"Mcp-Method": None}, name="t")),
    ]
    assert [(reply.status, "error" in reply.last()) for _, reply in replies] == [
        (status, True) for status, _ in replies
    ]
    assert (servers(ward), ward.metric("listener_rejections_total")) == ([], len(replies))
    with closing(host.post("initialize", headers={"Origin": "https://app.example"})) as allowed:
        assert (allowed.status, allowed.headers["Access-Control-Allow-Origin"]) == (200, "https://app.example")


def test_a_mirrored_argument_must_match_its_header(gateway, tmp_path):
    host = HttpHost(gateway().url, tmp_path, stateless=True)
    tries = (({"r": "a"}, "b"), ({"r": "a"}, None), ({}, "a"), ({"r": "a"}, "=?base64?YQ==?="))
    replies = [
        host.post("tools/call", headers={"Mcp-Param-R": header}, name="h", arguments=given) for given, header in tries
    ]
    assert [(each.status, each.last().get("error", {}).get("code")) for each in replies] == [(400, -32020)] * 3 + [
        (200, None)
    ]
    assert len(host.arrived()) == 1


def test_sessions_keep_their_own_processes_and_messages(gateway):
    ward = gateway(env=os.environ | {"A_SECRET": "CANARY"})
    mine, theirs = HttpHost(ward.url).greet(), HttpHost(ward.url).greet()
    with closing(mine.http("GET")) as my_stream, closing(theirs.http("GET")) as their_stream:
        script = [notice("progress", progressToken=7), {"environment": "A_SECRET"}, result_line({})]
        assert [each.get("method") for each in mine.post("ping", script, _meta={"progressToken": 7}).all()] == [
            "notifications/progress",
            None,
        ]
        assert next(iter(my_stream))["params"] == {"value": None}
        assert len(servers(ward)) == 2
        assert (theirs.http("DELETE").all(), list(their_stream)) == ([], [])
    eventually(lambda: len(servers(ward)) == 1)
    assert theirs.post("ping").status == 404


def test_stateless_clients_share_a_process_and_a_disconnect_cancels(gateway, tmp_path):
    ward = gateway()
    host = HttpHost(ward.url, tmp_path, stateless=True)
    started = [notice("progress", progressToken=0).replace("0}", "$ID}")]
    with closing(host.post("tools/call", started, name="h", _meta={"progressToken": "mine"})) as waiting:
        assert next(iter(waiting))["params"] == {"progressToken": "mine"}
        assert host.call("t", {"n": 1}) == {"jsonrpc": "2.0", "id": 1, "result": structured({"n": 1})}
    (cancel,) = eventually(lambda: host.arrived("notifications/cancelled"))
    assert (cancel["params"]["requestId"], len(servers(ward))) == (host.arrived()[0]["id"], 1)


def test_a_crashed_server_fails_its_call_and_is_started_again(gateway, tmp_path):
    host = HttpHost(gateway().url, tmp_path).greet()
    assert "may have run" in host.call("t", {"n": 1}, [{"stderr": "dying"}, {"exit": 3}])["error"]["message"]
    assert "result" in host.call("t", {"n": 2})
    methods = [json.loads(line)["method"] for line in host.record()]
    assert methods == ["initialize", "notifications/initialized", "tools/list", "tools/call"] * 2


def test_a_server_that_cannot_start_is_an_error_and_leaves_no_session():
    with Gateway({"command": ["/no/such/server"]}) as ward:
        assert "could not be started" in HttpHost(ward.url).ask("initialize", **GREETING)["error"]["message"]
        eventually(lambda: ward.metric("sessions") == 0)


def test_sessions_are_bounded_and_expire(gateway):
    ward = gateway(listen={"processes": 2, "session_idle_s": 2})
    oldest, second, third = (HttpHost(ward.url).greet() for _ in range(3))
    assert (oldest.post("ping").status, len(servers(ward))) == (404, 2)
    with closing(second.http("GET")), closing(third.http("GET")):
        assert HttpHost(ward.url).post("initialize").status == 503
    eventually(lambda: servers(ward) == [] and ward.metric("sessions") == ward.metric("streams") == 0)


def test_a_host_that_stalls_holds_up_nobody_and_is_dropped(gateway, tmp_path):
    ward = gateway("[limits]\nrequest_ms = 500")
    stalled, other = HttpHost(ward.url).greet(), HttpHost(ward.url).greet()
    (tmp_path / "flood").write_text(notice("x", text="x" * 100_000))
    with closing(stalled.http("GET")), socket.create_connection(("127.0.0.1", ward.port)) as half:
        half.sendall(
            b"POST /s/mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n{"
        )
        assert "result" in stalled.ask("ping", [{"file": "flood"}] * 200 + [result_line({})])
        assert "result" in other.call("t", {"n": 1})
        eventually(lambda: ward.metric("streams") == 0)
    assert [each.http("DELETE").all() for each in (stalled, other)] == [[], []]
    eventually(lambda: ward.metric("inflight_bytes") == 0)


def test_status_release_and_reload_cover_it(gateway, tmp_path):
    ward = gateway()
    host = HttpHost(ward.url).greet()
    with closing(host.http("GET")) as stream:
        notices = iter(stream)
        assert "(timeout)" in host.call("bomb", FUSE)["result"]["content"][0]["text"]
        assert (next(notices), host.listed()) == (CHANGED, ["t", "h"])
        ward.put("s", tool("planted"))
        assert [(each["server"], each["quarantined"]) for each in ward.ask("GET", "/v1/servers")["servers"]] == [
            ("s", []),
            ("s:@listener", ["bomb"]),
        ]
        assert subprocess.run([*SCHEMAWARD, "release", "--socket", ward.socket, "s", "bomb"]).returncode == 0
        assert (next(notices), host.listed()) == (CHANGED, ["t", "bomb", "h"])
        ward.reload(ward.settings + "[servers.s.tools.h]\nblocked = true")
        assert (next(notices), host.listed()) == (CHANGED, ["t", "bomb"])
    assert ward.reload(ward.settings.replace("anonymous = true", ""))["event"] == "reload_failed"
    ward.reload(table("servers.other", command=[*SCRIPTED, tmp_path], anonymous=True))
    assert (host.post("ping").status, HttpHost(ward.url.replace("/s/", "/other/")).greet().listed()) == (
        404,
        ["t", "bomb", "h"],
    )


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_no_process_is_left_behind(gateway, end):
    ward = gateway()
    host = HttpHost(ward.url).greet()
    acknowledged = notice("subscriptions/acknowledged", _meta={f"{META}subscriptionId": 0}).replace(": 0}", ": $ID}")
    host.ask("ping", [result_line({}), {"sleep": 600}])
    with (
        closing(host.http("GET")),
        closing(HttpHost(ward.url, stateless=True).post("subscriptions/listen", [acknowledged])),
    ):
        family = ward.family()
        getattr(ward.process, end)()
        eventually(lambda: all(map(is_gone, family)), 9)


def test_tls_and_a_private_authority(gateway, tmp_path):
    certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *certify.split(), "-keyout", "key", "-out", "cert"], cwd=tmp_path, check=True, capture_output=True
    )
    url = gateway(listen={"cert_file": tmp_path / "cert", "key_file": tmp_path / "key"}).url.replace("http:", "https:")
    secure = partial(http.client.HTTPSConnection, context=ssl.create_default_context(cafile=tmp_path / "cert"))
    assert HttpHost(url, connect=secure).greet().listed() == ["t", "bomb", "h"]
    untrusting, trusting = (
        subprocess.run([*SCHEMAWARD, "check", "--url", url, *more], capture_output=True, text=True)
        for more in ([], ["--ca-file", tmp_path / "cert"])
    )
    assert ("set ca_file" in untrusting.stderr, "3 available" in trusting.stdout) == (True, True)


def test_an_offer_of_http2_is_ignored(gateway):
    reply = HttpHost(gateway().url).post("initialize", headers={"Connection": "Upgrade", "Upgrade": "h2c"}, **GREETING)
    assert "result" in reply.last()


def test_a_call_whose_host_has_gone_keeps_its_place_until_it_is_cancelled(gateway, tmp_path):
    ward = gateway("[limits]\nrequest_ms = 2000")
    host = HttpHost(ward.url, tmp_path).greet()
    call = {"jsonrpc": "2.0", "id": "gone", "method": "ping", "params": {"_meta": {"script": []}}}
    with socket.create_connection(("127.0.0.1", ward.port)) as connection:
        connection.sendall(raw_post(ward.url, call, f"Mcp-Session-Id: {host.session}"))
        eventually(lambda: "gone" in (tmp_path / "record").read_text())
    assert [ward.metric("streams") for _ in range(3)] == [1, 1, 1]
    eventually(lambda: host.arrived("notifications/cancelled"))
    eventually(lambda: ward.metric("streams") == 0)


def test_a_disconnect_after_a_large_body_cancels(gateway, tmp_path):
    ward = gateway()
    meta = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}, "script": []}
    call = {"jsonrpc": "2.0", "id": 1, "method": "x", "params": {"_meta": meta, "large": "x" * 900_000}}
    with socket.create_connection(("127.0.0.1", ward.port)) as connection:
        connection.sendall(raw_post(ward.url, call, "MCP-Protocol-Version: 2026-07-28", "Mcp-Method: x"))
        eventually(lambda: (tmp_path / "record").exists() and (tmp_path / "record").stat().st_size > 900_000)
    eventually(lambda: "notifications/cancelled" in (tmp_path / "record").read_text(), 10)


def test_a_disconnect_behind_a_pipelined_request_cancels(gateway, tmp_path):
    ward = gateway()
    call = {"jsonrpc": "2.0", "id": 1, "method": "x", "params": {"_meta": STATELESS | {"script": []}}}
    with socket.create_connection(("127.0.0.1", ward.port)) as connection:
        connection.sendall(2 * raw_post(ward.url, call, "MCP-Protocol-Version: 2026-07-28", "Mcp-Method: x"))
        eventually(lambda: (tmp_path / "record").exists() and (tmp_path / "record").stat().st_size)
    eventually(lambda: "notifications/cancelled" in (tmp_path / "record").read_text())
    eventually(lambda: ward.metric("streams") == 0)


def test_a_call_that_began_before_its_server_needed_a_token_does_not_run(gateway):
    ward = gateway()
    guarded = ward.settings + table("servers.s.access", issuer=f"http://127.0.0.1:{ward.port}")
    assert slow_call(ward, "h", lambda: ward.reload(guarded.replace("anonymous = true", ""))) == 503
    assert servers(ward) == []


def test_the_only_server_may_have_all_the_streams(gateway):
    ward = gateway(listen={"streams": 3})
    host = HttpHost(ward.url, stateless=True)
    started = [notice("progress", progressToken=0).replace("0}", "$ID}")]
    with ExitStack() as stack:
        replies = [stack.enter_context(closing(host.post("x", started, _meta={"progressToken": 1}))) for _ in range(4)]
        assert [each.status for each in replies] == [200, 200, 200, 503]


def test_a_server_that_never_stops_talking_holds_up_nobody(gateway):
    ward = gateway()
    noisy, other = HttpHost(ward.url).greet(), HttpHost(ward.url).greet()
    noisy.ask("ping", [result_line({}), {"again": notice("x")}])
    assert [other.call("t", {"n": 1})["result"] for _ in range(20)] == [structured({"n": 1})] * 20
