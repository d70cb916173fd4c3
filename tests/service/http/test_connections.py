import http.client
import json
import re
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from tests.support.schemas import FUSE, bomb, obj, tool
from tests.support.service import eventually


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connected(ward, data=b""):
            sock = stack.enter_context(socket.socket(socket.AF_UNIX))
            sock.connect(str(ward.socket))
            sock.settimeout(30)
            sock.sendall(data)
            return sock

        yield connected


def call(server, body, *headers, length=None, name="t"):
    lines = [f"POST /v1/servers/{server}/arguments?tool={name} HTTP/1.1", "Host: x", *headers]
    lines += [] if length == "chunked" else [f"Content-Length: {length or len(body)}"]
    return "\r\n".join([*lines, "", ""]).encode() + body


def answer(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return json.loads(response.read())


def until_closed(sock):
    return b"".join(iter(lambda: sock.recv(1 << 16), b""))


@pytest.fixture
def listed(ward, server):
    ward.put(server, tool("t", obj(["n"])))
    return server


@pytest.mark.parametrize(
    ("method", "target", "verdict"),
    [
        ("GET", "/", "unknown_route"),
        ("GET", "/v1/validate", "wrong_method"),
        ("GET", "/v1/servers/a%0d%0ab/tools", "malformed"),
        ("GET", "/v1/servers/a%0a/tools", "malformed"),
        ("GET", "/v1/servers/a:b:c/tools", "malformed"),
        ("GET", f"/v1/servers/{'a' * 129}/tools", "malformed"),
        ("POST", "/v1/servers/a/arguments", "malformed"),
        ("POST", "/v1/servers/a/arguments?tool=a&tool=b", "malformed"),
        ("POST", "/v1/servers/a/arguments?tool=a&digset=b", "malformed"),
        ("POST", "/v1/servers/a/arguments?tool=%ff", "malformed"),
    ],
)
def test_a_bad_request_line_gets_a_decision(ward, method, target, verdict):
    assert ward.ask(method, target)["verdict"] == verdict


@pytest.mark.parametrize(
    ("data", "verdict"),
    [
        (b"hello\r\n\r\n", "malformed"),
        (call("a", b"{}", "Content-Length: 1"), "malformed"),
        (call("a", b"{}", "Transfer-Encoding: chunked"), "malformed"),
        (call("a", b"{}", "Connection: Upgrade", "Upgrade: h2c"), "malformed"),
        (b"GET /" + b"a" * 100_000, "too_large"),
        (call("a", b"", length=10**12), "too_large"),
        (call("a", b"", "Expect: 100-continue", length=10**9), "too_large"),
        (call("a", b"500000\r\n" + b" " * 0x500000, "Transfer-Encoding: chunked", length="chunked"), "too_large"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_request_is_refused_without_waiting_for_its_end(ward, connect, data, verdict):
    assert answer(connect(ward, data))["verdict"] == verdict


def test_an_oversized_body_is_not_held(start, connect):
    ward = start()
    before = psutil.Process(ward.process.pid).memory_info().rss
    assert answer(connect(ward, call("a", b" " * 200_000_000)))["verdict"] == "too_large"
    assert psutil.Process(ward.process.pid).memory_info().rss - before < 20_000_000


def test_continue_chunks_and_single_bytes(ward, connect, listed):
    sock = connect(ward, call(listed, b"", "Expect: 100-continue", "Transfer-Encoding: chunked", length="chunked"))
    assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    sock.sendall(b'3\r\n{"n\r\n4\r\n":1}\r\n0\r\n\r\n')
    assert answer(sock)["allow"]
    for byte in call(listed, b'{"n":1}', "Content-Type: text/plain"):
        sock.send(bytes([byte]))
    assert answer(sock)["allow"]


def test_pipelined_calls_are_answered_in_order_after_a_half_close(ward, connect, listed):
    sock = connect(ward, (call(listed, b'{"n":1}') + call(listed, b"{}") + call("", b"{}")) * 50)
    sock.shutdown(socket.SHUT_WR)
    assert re.findall(rb"HTTP/1.1 (\d+)", until_closed(sock)) == [b"200", b"422", b"400"] * 50


def test_a_body_cut_short_is_not_judged(ward, connect, listed):
    sock = connect(ward, call(listed, b'{"n":1}', length=99))
    sock.shutdown(socket.SHUT_WR)
    assert until_closed(sock) == b""


def test_stalled_clients_are_dropped_and_give_their_bytes_back(start, connect):
    ward = start("[limits]\nrequest_ms = 1500\ninflight_bytes = 1_000_000")
    ward.put("a", tool(description="x" * 900_000))
    ward.put("b", tool())
    stalled = [connect(ward, b"POST /v1/val"), connect(ward, call("a", b" " * 450_000, length=460_000))]
    eventually(lambda: ward.metric("inflight_bytes") == 450_000)
    assert ward.arguments("a", "t", b"{}".ljust(100_000))["verdict"] == "busy"
    assert ward.arguments("b", "t", b"{}".ljust(100_000))["allow"]
    assert [until_closed(sock) for sock in stalled] == [b"", b""]
    assert ward.metric("inflight_bytes") == ward.metric("quarantines_total") == 0


def test_a_client_that_never_reads_is_dropped(start, connect):
    ward = start("[limits]\nrequest_ms = 300")
    service = psutil.Process(ward.process.pid)
    before = service.num_fds()
    sock = connect(ward, b"GET /metrics HTTP/1.1\r\n\r\n" * 1000)
    sock.recv(1)
    eventually(lambda: service.num_fds() == before)
    assert until_closed(sock).count(b"HTTP/1.1") < 100


def test_a_vanished_client_still_quarantines_its_bomb(ward, connect, server):
    ward.put(server, bomb("t"))
    connect(ward, call(server, json.dumps(FUSE).encode())).close()
    eventually(lambda: not ward.tools(server)["tools"][0]["available"])
    eventually(lambda: ward.metric("inflight_bytes") == 0)


def test_a_burst_of_two_thousand_connections(ward, connect, listed):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    socks = [connect(ward, call(listed, b'{"n":1}')) for _ in range(2000)]
    assert all(answer(sock)["allow"] for sock in socks)


def test_idle_connections_cannot_use_up_the_descriptors(start, connect):
    ward = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    for _ in range(400):
        assert answer(connect(ward, call("a", b"{}")))["verdict"] == "unknown_server"
    ward.workers()[0].kill()
    eventually(lambda: ward.metric("worker_deaths_total") == 1 and ward.is_whole())


def test_a_target_in_absolute_form_is_served(ward, listed):
    assert ward.ask("GET", f"http://schemaward:80/v1/servers/{listed}/tools").status == 200


@pytest.mark.parametrize("start_of_it", [b"0\r\nTrailer: ", b"1;extension="])
def test_the_heads_limit_holds_after_the_head(ward, listed, connect, start_of_it):
    sock = connect(ward, call(listed, b"2\r\n{}\r\n" + start_of_it, "Transfer-Encoding: chunked", length="chunked"))
    sock.sendall(b"x" * 200_000)
    assert answer(sock)["verdict"] == "too_large"


@pytest.mark.programs
def test_pipelined_scrapes_take_turns_with_decisions(start, connect):
    ward = start()
    scraper = connect(
        ward, b"GET /metrics HTTP/1.1\r\n\r\n" * 1999 + b"GET /metrics HTTP/1.1\r\nConnection: close\r\n\r\n"
    )
    with ThreadPoolExecutor() as threads:
        scrapes = threads.submit(until_closed, scraper)
        assert all(ward.validate({}, 1)["allow"] for _ in range(20))
    # Each scrape shows how many decisions there had been by then.
    counts = re.findall(rb'decisions_total{route="validate",verdict="valid"} (\d+)', scrapes.result())
    assert (len(counts), counts[1000]) == (2000, b"20")


def test_pipelining_behind_an_unread_answer_is_disconnected(start, connect):
    ward = start("[limits]\nrequest_ms = 500")
    ward.put("s", *(tool(f"t{number}") for number in range(4000)))
    sock = connect(ward, b"GET /v1/servers/s/tools HTTP/1.1\r\n\r\n")
    sock.recv(1)
    sock.sendall(call("s", b" " * 5000))
    eventually(lambda: ward.metric("inflight_bytes") == 5000)
    eventually(lambda: ward.metric("inflight_bytes") == 0, 10)
