"""`proxy --url` and `check --url`, against a hostile server on loopback."""

import json
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.gateway import GREETING, STATELESS, Gateway, HttpHost, http_server
from tests.support.host import SCRIPTED_HTTP, Host, result_line, write_pages
from tests.support.schemas import COUNTED, obj, structured, tool
from tests.support.service import SCHEMAWARD, eventually

JSON, EVENTS = {"Content-Type": "application/json"}, {"Content-Type": "text/event-stream"}
GOOD = result_line(structured({"n": 1}))
TIGHT = "[limits]\nrequest_ms = 700\nlist_bytes = 10000\nresult_bytes = 10000\narguments_bytes = 10000"
MIRRORED = obj(r={"type": "string", "x-mcp-header": "Region"}, n=obj(i={"type": "integer", "x-mcp-header": "N"}))


@pytest.fixture
def url(tmp_path):
    write_pages(tmp_path, [tool("t", COUNTED, COUNTED), tool("é", MIRRORED)])
    with http_server([*SCRIPTED_HTTP, tmp_path]) as running:
        yield running


@pytest.fixture
def remote(url, tmp_path):
    with ExitStack() as stack:

        def started(*flags, settings="", greet=True, **variables):
            (tmp_path / "settings.toml").write_text(settings)
            flags = ["--config", tmp_path / "settings.toml", *(flags or ["--url", url])]
            host = stack.enter_context(Host(tmp_path, *flags, env=os.environ | {"HOME": str(tmp_path)} | variables))
            if greet:
                host.ask("initialize", **GREETING)
                host.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
            return host

        yield started


def requests(folder, method=None):
    every = map(json.loads, (folder / "requests").read_text().splitlines()) if (folder / "requests").exists() else ()
    return [each for each in every if method in (None, each["method"])]


def refused(status, request_id="$ID"):
    error = '"error":{"code":-32002,"message":"no such thing"}'
    return [{"http": [status, JSON]}, f'{{"jsonrpc":"2.0","id":{request_id},{error}}}']


def check(*words, **variables):
    return subprocess.run([*SCHEMAWARD, "check", *words], capture_output=True, text=True, env=os.environ | variables)


def test_a_session_has_its_headers_its_stream_and_its_end(remote, tmp_path):
    host = remote()
    assert host.call("t", {"n": 1}, [{"http": [200, JSON]}, GOOD.replace(",", ",\n")])["result"] == structured({"n": 1})
    (tmp_path / "notices").write_text('data: {"jsonrpc":"2.0",\ndata: "method":"notifications/x"}\n\n')
    assert host.next()["method"] == "notifications/x"
    assert host.close() == 0
    first, *rest = requests(tmp_path)
    assert "mcp-session-id" not in first
    assert len({(each["mcp-session-id"], each["mcp-protocol-version"]) for each in rest}) == 1
    assert rest[-1]["method"] == "DELETE"


def test_a_forgotten_session_is_renewed_and_its_call_runs_once(remote, tmp_path):
    host = remote()
    host.ask("logging/setLevel", level="debug")
    host.listed()
    (tmp_path / "forget").touch()
    calls = [host.begin("tools/call", name="t", arguments={"n": 1}) for _ in range(3)]
    assert sorted(each["id"] for each in (host.next() for _ in calls) if "result" in each) == calls
    assert [len(host.arrived(method)) for method in ("initialize", "logging/setLevel", "tools/call")] == [2, 2, 3]


def test_a_stream_is_resumed_and_the_call_is_not_sent_again(remote, tmp_path):
    host = remote()
    running = host.begin(
        "tools/call", [{"http": [200, EVENTS]}, "id: e7\nretry: 10\ndata:\n\n"], name="t", arguments={"n": 1}
    )
    (tmp_path / "resumed").write_text(f"data: {GOOD.replace('$ID', str(running))}\n\n")
    assert "result" in host.response(running)
    assert (len(host.arrived()), "e7" in [each.get("last-event-id") for each in requests(tmp_path, "GET")]) == (1, True)


FAILURES = {
    "hangs up": ([{"hang up": True}], "may have run"),
    "ends its stream": ([{"http": [200, EVENTS]}], "without a response"),
    "500": (
        [{"http": [502, {}]}, "<html>"],
        "may have run, so the call was not repeated: the server answered HTTP 502",
    ),
    "429": (
        [{"http": [429, {"Retry-After": "7"}]}],
        "did not run: the server answered HTTP 429 Too Many Requests; ask again in 7 s",
    ),
    "403": ([{"http": [403, {}]}], "HTTP 403"),
    "a page": ([{"http": [200, {"Content-Type": "text/html"}]}, "<html>"], "text/html"),
    "an endless body": ([{"http": [200, JSON]}, {"forever": "x" * 9999, "pause": 0}], "result_bytes"),
    "an endless event": ([{"http": [200, EVENTS]}, {"forever": "data: x\n" * 999, "pause": 0}], "result_bytes"),
    "a slow body": ([{"http": [200, JSON]}, {"forever": " ", "pause": 0.1}], "request_ms"),
    "a slow event": ([{"http": [200, EVENTS]}, {"forever": "d", "pause": 0.1}], "request_ms"),
    "a gzip bomb": (
        [{"http": [200, JSON | {"Content-Encoding": "gzip"}]}, {"gzip": " " * 5000, "times": 400}],
        "result_bytes",
    ),
    "brotli": ([{"http": [200, JSON | {"Content-Encoding": "br"}]}, "x"], "compressed with br"),
    "redirects for ever": ([{"http": [307, {"Location": "/mcp"}]}], "again and again"),
    "a broken redirect": ([{"http": [307, {"Location": "http://[x"}]}], "redirects"),
}


def test_every_failure_is_an_error_that_names_its_cause(remote):
    host = remote(settings=TIGHT)
    for name, (script, says) in FAILURES.items():
        before = len(host.arrived())
        assert says in host.call("t", {"n": 1}, script)["error"]["message"], name
        assert len(host.arrived()) == before + 1 or "redirects" in name
    packed = [{"http": [200, JSON | {"Content-Encoding": "gzip"}]}, {"gzip": GOOD, "times": 1}]
    assert "result" in host.call("t", {"n": 1}, packed)


def test_credentials_go_to_their_own_origin_only(remote, url, tmp_path):
    (other := tmp_path / "other").mkdir()
    host = remote("--url-env", "U", "--header-env", "X-Key=K", U=f"{url}?key=CANARY", K="CANARY")
    with http_server([*SCRIPTED_HTTP, other]) as elsewhere:
        said = host.call("t", {"n": 1}, [{"http": [307, {"Location": elsewhere}]}])["error"]["message"]
    assert ("is not followed" in said, requests(other)) == (True, [])
    assert {(each["x-key"], each["path"]) for each in requests(tmp_path)} == {("CANARY", "/mcp?key=CANARY")}
    assert "CANARY" not in said + host.stderr()
    (tmp_path / "s.toml").write_text(f'[servers.s]\nurl = "{elsewhere}"\nheaders_env = {{ X-Key = "K" }}')
    assert (
        "its credentials are for" in check("--config", tmp_path / "s.toml", "--name", "s", "--url", url, K="k").stderr
    )


def test_stateless_requests_mirror_their_body_by_the_servers_own_schema(remote, url, tmp_path):
    (tmp_path / "mine.json").write_text('{"type": "object"}')
    host = remote(
        "--url", url, "--name", "s", settings='[servers.s.tools."é"]\ninput_schema = "mine.json"', greet=False
    )
    assert "result" in host.call("é", {"r": "a\r\nX-Injected: 1", "n": {"i": 7.0}}, _meta=STATELESS)
    assert {name: value for name, value in requests(tmp_path)[-1].items() if name.startswith(("mcp", "x-"))} == {
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": "=?base64?w6k=?=",
        "mcp-param-region": "=?base64?YQ0KWC1JbmplY3RlZDogMQ==?=",
        "mcp-param-n": "7",
    }


@pytest.mark.parametrize("meta", [{}, STATELESS], ids=["in a session", "stateless"])
def test_cancelling(remote, tmp_path, meta):
    host = remote(greet=not meta)
    running = host.begin("tools/call", [], name="t", arguments={"n": 1}, _meta=meta)
    eventually(lambda: (tmp_path / "record").exists() and b"tools/call" in (tmp_path / "record").read_bytes())
    host.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": running}})
    eventually((tmp_path / "disconnected").exists)
    assert len(host.arrived("notifications/cancelled")) == (0 if meta else 1)


def test_check_lists_a_remote_server_and_through_a_web_proxy(url, tmp_path):
    assert "2 tools, 2 available" in check("--url", url).stdout
    through = check(
        "--allow-http",
        "--url",
        "http://mcp.invalid/mcp",
        HTTP_PROXY=url.removesuffix("/mcp"),
        http_proxy=url.removesuffix("/mcp"),
    )
    assert ("2 available" in through.stdout, requests(tmp_path)[-1]["path"]) == (True, "http://mcp.invalid/mcp")


def test_a_socks_proxy_is_asked_and_a_malformed_one_is_named(url):
    with socket.create_server(("127.0.0.1", 0)) as socks, ThreadPoolExecutor() as pool:
        socks.settimeout(30)
        address = f"127.0.0.1:{socks.getsockname()[1]}"
        unset = {name: "" for name in os.environ if name.lower().endswith("_proxy")}
        asking = pool.submit(check, "--url", url, **unset | {"all_proxy": f"socks5://{address}"})
        with socks.accept()[0] as connection:
            assert connection.recv(1) == b"\5"
            connection.sendall(b"nonsense")
            assert "cannot be reached" in asking.result().stderr
    said = check("--url", url, **unset | {"all_proxy": f"socks://me:secret@{address}"}).stderr
    assert ("ALL_PROXY" in said, "secret" in said, "Traceback" in said) == (True, False, False)


def test_check_names_what_is_wrong(url, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "cannot be reached" in check("--url", f"http://127.0.0.1:{closed.getsockname()[1]}/mcp").stderr
    assert "pass --allow-http" in check("--url", "http://mcp.invalid/mcp").stderr
    assert "is not set" in check("--url", url, "--header-env", "X-Key=NO_SUCH_VARIABLE").stderr
    (tmp_path / "script").write_text(json.dumps([{"http": [405, {}]}]))
    (tmp_path / "notices").write_text("event: endpoint\ndata: /messages\n\n")
    assert "only the old HTTP+SSE" in check("--url", url).stderr


def test_a_stdio_proxy_loads_none_of_this(tmp_path):
    write_pages(tmp_path, [tool()])
    with Host(tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}) as host:
        assert host.listed() == ["t"]
    loaded = {line.rpartition("|")[2].strip() for line in host.stderr().splitlines()}
    assert ("uvloop" in loaded, loaded & {"httpx2", "uvicorn", "jwt", "mcp", "sqlite3"}) == (True, set())


def test_an_error_that_answers_a_call_is_no_forgotten_session(remote):
    host = remote()
    for message in ("charged, but the checkout session expired", "charged; invalid session id"):
        error = f'{{"jsonrpc":"2.0","id":$ID,"error":{{"code":-32602,"message":"{message}"}}}}'
        for status in (400, 404):
            assert "charged" in host.call("t", {"n": 1}, [{"http": [status, JSON]}, error])["error"]["message"]
    assert [len(host.arrived(method)) for method in ("initialize", "tools/call")] == [1, 4]


def test_a_call_is_checked_against_the_tools_of_the_renewed_session(remote, tmp_path):
    host = remote()
    host.listed()
    write_pages(tmp_path, [tool("t", obj(["other"]))])
    (tmp_path / "forget").touch()
    refusal = host.call("t", {"n": 1})
    assert ("error" in refusal or refusal["result"]["isError"], host.arrived()) == (True, [])


def test_a_call_that_was_redirected_with_302_may_have_run(remote):
    answer = remote().call("t", {"n": 1}, [{"http": [302, {"Location": "/elsewhere"}]}])
    assert "may have run" in json.dumps(answer)


def test_unfinished_answers_are_bounded_over_all_calls(remote):
    host = remote(settings="[limits]\ninflight_bytes = 4000000")
    for _ in range(30):
        host.begin("ping", [{"http": [200, EVENTS]}, "data: " + "x" * 150_000, {"forever": "x", "pause": 1}])
    assert "inflight_bytes" in host.next()["error"]["message"]
    host.process.terminate()


@pytest.mark.parametrize("request_id", ["$ID", "null", '"server-error"'])
def test_a_json_rpc_error_is_the_hosts_whatever_its_status(remote, request_id):
    host, error = remote(), {"code": -32001, "message": "the database is down"}
    body = f'{{"jsonrpc":"2.0","id":{request_id},"error":{json.dumps(error)}}}'
    for status in (403, 429, 500, 503):
        assert host.call("t", {"n": 1}, [{"http": [status, JSON]}, body])["error"] == error


def test_what_the_typescript_sdk_takes_works_and_is_checked(remote, tmp_path):
    host = remote()
    for result, is_refused in ((structured({"n": 1}), False), (structured({"n": "x"}), True)):
        line, told = result_line(result), []
        told.append(host.call("t", {"n": 1}, [{"http": [200, JSON]}, f"[{line}]"]))
        told.append(host.call("t", {"n": 1}, [{"http": [201, {"Content-Type": "application/json-rpc"}]}, line]))
        for script in ([{"http": [202, {}]}], [{"http": [200, EVENTS]}, {"forever": ":\n", "pause": 0.1}]):
            before = len(host.arrived())
            running = host.begin("tools/call", script, name="t", arguments={"n": 1})
            eventually(lambda before=before: len(host.arrived()) > before)
            (tmp_path / "notices.new").write_text(f"data: {line.replace('$ID', str(running))}\n\n")
            (tmp_path / "notices.new").rename(tmp_path / "notices")
            told.append(host.response(running))
        assert ["isError" in each["result"] for each in told] == [is_refused] * 4


def test_a_202_with_no_stream_to_respond_on_is_an_error(remote):
    told = remote(greet=False).call("é", {}, [{"http": [202, {}]}], _meta=STATELESS)
    assert "HTTP 202" in told["error"]["message"]


def test_a_400_that_says_not_initialized_is_a_forgotten_session_unless_it_answers_the_call(remote, tmp_path):
    host = remote()
    error = '{"jsonrpc":"2.0","id":%s,"error":{"code":-32000,"message":"%s not initialized"}}'
    told = host.call("t", {"n": 1}, [{"http": [400, JSON]}, error % ("$ID", "database")])
    assert (told["error"]["message"], len(host.arrived("initialize"))) == ("database not initialized", 1)
    told = host.call("t", {"n": 1}, [{"http": [400, JSON]}, error % ("null", "Bad Request: Server")])
    assert ("did not run" in told["error"]["message"], len(host.arrived())) == (True, 3), "it is sent again once"


def test_a_stream_that_worked_and_is_then_not_found_begins_a_new_session(remote, tmp_path):
    host = remote()
    eventually(lambda: requests(tmp_path, "GET"))
    (tmp_path / "forget").touch()
    (tmp_path / "notices").write_text("retry: 10\n\n")
    eventually(lambda: "session_renewed" in host.stderr())
    assert ("result" in host.call("t", {"n": 1}), len(host.arrived("initialize"))) == (True, 2)


def test_so_does_one_that_is_turned_away_as_the_typescript_sdks_examples_do(remote, tmp_path):
    host = remote()
    eventually(lambda: requests(tmp_path, "GET"))
    (tmp_path / "unknown").write_text(json.dumps([400, "Invalid or missing session ID"]))
    (tmp_path / "forget").touch()
    (tmp_path / "notices").write_text("retry: 10\n\n")
    eventually(lambda: "session_renewed" in host.stderr())
    assert len(host.arrived("initialize")) == 2


@pytest.mark.parametrize("status", [202, 404, 500])
def test_a_setting_that_the_new_session_does_not_take_costs_only_itself(remote, tmp_path, status):
    host = remote()
    host.begin("resources/subscribe", [{"http": [status, {}]}] if status == 202 else refused(status), uri="gone:")
    eventually(lambda: host.arrived("resources/subscribe"))
    host.ask("logging/setLevel", level="debug")
    (tmp_path / "forget").touch()
    assert "result" in host.call("t", {"n": 1})
    assert [len(host.arrived(method)) for method in ("initialize", "logging/setLevel")] == [2, 2]


def test_a_late_answer_does_not_bring_back_the_forgotten_session(remote, tmp_path):
    host = remote()
    host.listed()
    old = {"Mcp-Session-Id": requests(tmp_path)[-1]["mcp-session-id"]}
    late = host.begin("tools/call", [{"http": [200, JSON | old], "after": "go"}, GOOD], name="t", arguments={"n": 1})
    eventually(host.arrived)
    (tmp_path / "forget").touch()
    host.ask("ping")
    (tmp_path / "go").touch()
    assert ("result" in host.response(late), len(host.arrived("initialize"))) == (True, 2)


@pytest.mark.parametrize(("sent", "echoed"), [("é", '"é"'), ("a/b", r'"a\/b"'), (77, '"77"')])
def test_an_error_is_the_calls_own_however_its_id_is_written(remote, sent, echoed):
    host = remote()
    params = {"name": "t", "arguments": {"n": 1}, "_meta": {"script": refused(404, echoed)}}
    host.send({"jsonrpc": "2.0", "id": sent, "method": "tools/call", "params": params})
    assert (host.response(sent)["error"]["message"], len(host.arrived())) == ("no such thing", 1)


def test_the_time_for_a_body_counts_from_its_first_byte(remote):
    assert "result" in remote(settings=TIGHT).call("t", {"n": 1}, [{"http": [200, JSON]}, {"sleep": 1}, GOOD])


def test_a_stream_that_ends_just_after_its_answer_leaves_its_connection_for_the_next(remote, tmp_path):
    host, event = remote(), f"data: {result_line({}).replace('$ID', '1000')}\n\n"
    head = EVENTS | {"Connection": "keep-alive", "Content-Length": str(len(event) + 2)}
    ids = iter(range(1000, 10_000))

    def is_reused():
        params = {"_meta": {"script": [{"http": [200, head]}, event.replace("1000", "$ID"), {"sleep": 0.02}, ":\n"]}}
        host.send({"jsonrpc": "2.0", "id": (request_id := next(ids)), "method": "ping", "params": params})
        assert "result" in host.response(request_id)
        ports = [each["port"] for each in requests(tmp_path, "POST")[-4:]]
        return len(set(ports)) < len(ports)

    eventually(is_reused)


def test_a_server_that_asks_to_be_polled_is_polled_until_it_responds(remote, tmp_path):
    host = remote()
    running = host.begin(
        "tools/call", [{"http": [200, EVENTS]}, "id: e\nretry: 50\ndata:\n\n"], name="t", arguments={"n": 1}
    )
    for text in [":\n\n"] * 8 + [f"data: {GOOD.replace('$ID', str(running))}\n\n"]:
        (tmp_path / "resumed.new").write_text(text)
        (tmp_path / "resumed.new").rename(tmp_path / "resumed")
        eventually(lambda: not (tmp_path / "resumed").exists())
    assert ("result" in host.response(running), len(host.arrived())) == (True, 1)


@pytest.mark.programs
def test_a_long_interval_is_kept(remote, tmp_path):
    host = remote()
    began = time.monotonic()
    running = host.begin(
        "tools/call", [{"http": [200, EVENTS]}, "id: e\nretry: 45000\ndata:\n\n"], name="t", arguments={"n": 1}
    )
    (tmp_path / "resumed").write_text(f"data: {GOOD.replace('$ID', str(running))}\n\n")
    assert ("result" in host.response(running), time.monotonic() - began >= 45) == (True, True)


def test_a_header_mismatch_lists_again_and_the_call_is_sent_with_the_new_headers(remote, tmp_path):
    host = remote(greet=False)
    host.ask("tools/list", _meta=STATELESS)
    script = [{"http": [400, JSON]}, '{"jsonrpc":"2.0","id":$ID,"error":{"code":-32020,"message":"mismatch"}}']
    assert host.call("t", {"n": 1}, script, _meta=STATELESS)["error"]["code"] == -32020
    assert [len(host.arrived(method)) for method in ("tools/list", "tools/call")] == [2, 1]
    write_pages(tmp_path, [tool("t", obj(n={"type": "integer", "x-mcp-header": "N"}))])
    host.call("t", {"n": 1}, script, _meta=STATELESS)
    assert [each.get("mcp-param-n") for each in requests(tmp_path) if each.get("mcp-method") == "tools/call"] == [
        None,
        None,
        "1",
    ]


def test_each_session_has_its_own_cookies_and_anonymous_stateless_requests_have_none(remote, url, tmp_path):
    def cookie_after(host, cookie, **params):
        assert "result" in host.ask("ping", [{"http": [200, JSON | {"Set-Cookie": cookie}]}, result_line({})], **params)
        assert "result" in host.ask("ping", **params)
        return requests(tmp_path, "POST")[-1].get("cookie")

    in_utf8 = "city=München".encode().decode("latin-1")
    host = remote()
    assert [cookie_after(host, each) for each in ("city=München", in_utf8, "city=; Max-Age=0")] == [None, in_utf8, None]
    with Gateway({"url": url}) as ward:
        first, second = HttpHost(ward.url).greet(), HttpHost(ward.url).greet()
        assert [cookie_after(first, "a=1/2; Secure"), cookie_after(second, "b=2")] == ["a=1/2", "b=2"]
        assert cookie_after(HttpHost(ward.url, stateless=True), "c=3") is None
