"""What real remote servers do, through each way of reaching one."""

import json
import os
from contextlib import ExitStack

import pytest

from tests.support.gateway import GREETING, Gateway, HttpHost, http_server
from tests.support.host import SCRIPTED_HTTP, Host, result_line, write_pages
from tests.support.schemas import COUNTED, structured, tool
from tests.support.service import eventually

JSON = {"Content-Type": "application/json"}
GOOD = result_line(structured({"n": 1}))
ODD_TARGET = "/arn%3Aaws%2Fx/~%7e?f[a]=1&q=a%2Fb+c"


@pytest.fixture
def url(tmp_path):
    write_pages(tmp_path, [tool("t", COUNTED, COUNTED)])
    (tmp_path / "quiet").touch()
    with http_server([*SCRIPTED_HTTP, tmp_path]) as running:
        yield running + ODD_TARGET


@pytest.fixture(params=["own workers", "bridge"])
def host(request, url, tmp_path, ward):
    flags = ["--socket", ward.socket] if request.param == "bridge" else []
    with ExitStack() as stack:
        made = stack.enter_context(Host(tmp_path, "--url", url, *flags, env=os.environ | {"HOME": str(tmp_path)}))
        made.ask("initialize", **GREETING)
        made.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield made


def requests(folder):
    return [json.loads(line) for line in (folder / "requests").read_text().splitlines()]


def test_odd_but_honest_answers_are_read(host, tmp_path):
    for headers, body in [
        ({"Content-Encoding": "x-gzip"}, {"gzip": GOOD, "times": 1}),
        ({"Content-Encoding": "deflate"}, {"gzip": GOOD, "times": 1, "wbits": -15}),
        ({"Content-Encoding": "deflate"}, {"gzip": GOOD, "times": 1, "wbits": 15}),
        ({"Content-Encoding": "none"}, GOOD),
        ({f"X-{number}": "1" for number in range(150)}, GOOD),
        ({"Set-Cookie": "city=Z\xfcrich"}, GOOD),
        ({"Set-Cookie": "Z\xfcrich=1"}, GOOD),
        ({"Set-Cookie": 'city="Z\\374rich"'}, GOOD),
    ]:
        for script in ([{"http": [200, JSON | headers]}, body], None):
            assert host.call("t", {"n": 1}, script).get("result", {}).get("structuredContent") == {"n": 1}, headers
    assert {each["path"] for each in requests(tmp_path)} == {"/mcp" + ODD_TARGET}


def test_bytes_that_are_no_chunk_fail_the_call_at_once(host):
    head = {"http": [200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}]}
    script = [head, "3\r\n:\n\n\r\n", {"sleep": 0.2}, "this is no chunk\r\n", {"sleep": 600}]
    assert "not HTTP" in host.call("t", {"n": 1}, script)["error"]["message"]
    eventually(lambda: "server_failed" in host.stderr())


def test_a_forgotten_session_is_renewed_and_a_cancelled_call_is_let_go(host, tmp_path):
    assert host.listed() == ["t"]
    (tmp_path / "forget").touch()
    assert "isError" not in host.call("t", {"n": 1})["result"]
    assert len(host.arrived("initialize")) == 2
    waiting = host.begin("tools/call", [{"wait": True}], name="t", arguments={"n": 2})
    eventually(lambda: len(host.arrived()) == 2)
    host.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": waiting}})
    eventually((tmp_path / "disconnected").exists)
    assert host.close() == 0
    assert requests(tmp_path)[-1]["method"] == "DELETE"


def test_the_gateway_passes_on_an_extensions_name(url, tmp_path):
    with Gateway({"url": url}) as ward:
        assert "result" in HttpHost(ward.url, stateless=True).ask("acme/get", name="thing")
    assert requests(tmp_path)[-1]["mcp-name"] == "thing"
