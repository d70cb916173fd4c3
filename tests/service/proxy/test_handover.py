"""The handover protocol, spoken as docs/reference/handover.md has it, with the test as both host and server."""

import json
import signal
import socket
from contextlib import ExitStack

import pytest

from tests.support.gateway import GREETING
from tests.support.schemas import COUNTED, tool
from tests.support.service import Service, body_of, eventually

META = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}


class Guard:
    def __init__(self, path, protocol="schemaward-relay/1"):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        self.socket.connect(str(path))
        self.socket.sendall(f"GET /v1/relay HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: {protocol}\r\n\r\n".encode())
        self.lines, self.resume = self.socket.makefile("rb"), None
        self.status = int(self.lines.readline().split()[1])
        while self.lines.readline().strip():
            pass

    def close(self):
        self.lines.close()
        self.socket.close()

    def send(self, kind, message=None, **header):
        text = body_of({"jsonrpc": "2.0"} | message if isinstance(message, dict) else message or b"")
        self.socket.sendall(b"%b\t%b\t%b\n" % (kind.encode(), body_of(header) if header else b"", text))

    def next(self, wanted):
        while line := self.lines.readline():
            kind, header, message = line[:-1].decode().split("\t", 2)
            header = json.loads(header or "{}")
            if kind == "state":
                self.resume = header["resume"]
            elif kind not in ("log", "ready", "beat", "settled", "event"):
                assert kind == wanted, line
                return header, message and json.loads(message)
        assert wanted is None
        return None

    def call(self, request_id, n, **params):
        params |= {"name": "t", "arguments": {"n": n}}
        self.send("host", {"id": request_id, "method": "tools/call", "params": params})

    def answer_listing(self):
        header, request = self.next("server")
        assert (request["method"], header["own"], header["id"]) == ("tools/list", True, request["id"])
        self.send("server", {"id": request["id"], "result": {"tools": [tool("t", COUNTED, COUNTED)]}})
        return header


@pytest.fixture
def connect(ward):
    with ExitStack() as stack:

        def connected(service=ward, protocol="schemaward-relay/1", **hello):
            stack.callback((guard := Guard(service.socket, protocol)).close)
            if hello:
                guard.send("hello", **hello)
            return guard

        yield connected


def test_arguments_and_results_are_checked_and_each_message_has_its_headers(connect, server):
    guard = connect(name=server)
    guard.call(1, "bad", **META)
    listing = guard.answer_listing()
    assert (listing["for"], listing["headers"]["mcp-method"]) == (1, "tools/list")
    header, response = guard.next("host")
    assert (header, response["result"]["isError"]) == ({"id": 1}, True)
    for request_id, n in (("a", 1), ("b", "bad")):
        guard.call(request_id, 1, **META)
        headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "t"}
        assert guard.next("server")[0] == {"id": request_id, "for": request_id, "headers": headers}
        guard.send("server", {"id": request_id, "result": {"content": [], "structuredContent": {"n": n}}})
        assert ("isError" in guard.next("host")[1]["result"]) == (n == "bad")


def test_failures_aborts_and_the_servers_end_settle_their_requests(connect, server, ward):
    guard = connect(name=server)
    guard.call(1, 1)
    guard.answer_listing()
    guard.next("server")
    guard.call(1, 1)
    assert guard.next("host")[0] == {}, "refusing a second use of an id leaves the first open"
    guard.send("failed", id=1, reason="no route", ran=False)
    assert guard.next("host")[1]["error"]["message"] == "The tool did not run: no route"
    guard.call(2, 1)
    guard.next("server")
    guard.send("abort", id=2)
    assert (guard.next("server")[0], guard.next("host")) == ({"cancels": 2}, ({"id": 2}, ""))
    for request_id in (3, 4):
        guard.call(request_id, 1)
        guard.next("server")
    guard.send("unheard_of", news=1)
    guard.send("server", {"id": 3, "result": {"content": [], "structuredContent": {"n": 1}}})
    guard.send("end")
    answers = {header["id"]: "result" in response for header, response in (guard.next("host"), guard.next("host"))}
    assert (answers, guard.next("end")[0]) == ({3: True, 4: False}, {"reason": "the server has ended"})
    eventually(lambda: server not in ward.ask("GET", "/v1/servers").text)


def test_a_renumbered_request_of_the_servers_names_its_first_id(connect, server):
    guard = connect(name=server)
    ping = {"id": "p", "method": "ping"}
    guard.send("server", ping)
    assert guard.next("host")[0] == {"asks": "p", "for": "p"}
    guard.send("server", {"method": "notifications/cancelled", "params": {"requestId": "p"}})
    guard.next("host")
    guard.send("server", ping)
    header, again = guard.next("host")
    assert (header, again["id"] == "p") == ({"asks": again["id"], "for": "p"}, False)


def test_what_is_not_the_protocol_is_refused_with_the_reason(connect, server):
    assert connect(protocol="schemaward-relay/2").status == 400
    for hello, reason in [
        ({"name": "a b"}, "a server label is"),
        ({"name": 1}, "cannot be read"),
        ({"name": server, "resume": "?"}, "no state"),
        ({"name": server, "launcher": 0}, "another release"),
        ({"name": server, "launcher": 1}, "three pipes"),
    ]:
        assert reason in connect(**hello).next("end")[0]["reason"]
    (guard := connect()).send("host", {})
    assert "must be a hello" in guard.next("end")[0]["reason"]
    (guard := connect(name=server)).socket.sendall(b"host\n")
    assert "a frame is" in guard.next("end")[0]["reason"]


def test_a_stopping_service_finishes_calls_and_the_next_resumes(connect):
    with Service("workers = 1\n[limits]\nlist_bytes = 9999\nresult_bytes = 9999\narguments_bytes = 9999") as service:
        guard = connect(service, name="s")
        guard.send("host", {"id": 0, "method": "initialize", "params": GREETING})
        guard.next("server")
        guard.send("server", {"id": 0, "result": {"protocolVersion": "2025-06-18", "capabilities": {}}})
        guard.next("host")
        guard.call(9, "x" * 99_999)
        header, response = guard.next("host")
        assert header == {"id": 9} and "is over" in response["error"]["message"]
        guard.call(1, 1)
        guard.answer_listing()
        guard.next("server")
        service.process.send_signal(signal.SIGTERM)
        guard.next("leaving")
        guard.send("server", {"id": 1, "result": {"content": [], "structuredContent": {"n": 1}}})
        assert "isError" not in guard.next("host")[1]["result"]
        guard.close()
        assert service.process.wait(60) == 0
        service.start()
        guard = connect(service, name="s", resume=guard.resume)
        guard.answer_listing()
        guard.call(1, 1)
        header, request = guard.next("server")
        assert header["for"] == 1 != request["id"]
        for request_id, n in ((1, 7), (request["id"], 8)):
            guard.send("server", {"id": request_id, "result": {"content": [], "structuredContent": {"n": n}}})
        assert guard.next("host")[1]["result"]["structuredContent"] == {"n": 8}
        guard.close()


def test_detach_starts_the_shared_service_once(home):
    for _ in range(2):
        done = home.run("serve", "--shared", "--detach")
        assert (done.returncode, done.stdout) == (0, f"{home.path}/.schemaward/shared.sock\n")
    assert len(home.services()) == 1


def test_two_sessions_that_name_one_view_are_independent(connect, server, ward):
    guards = [connect(name=f"{server}:view") for _ in range(2)]
    for guard in guards:
        guard.call(1, 1)
        guard.answer_listing()
        guard.next("server")
    guards[0].close()
    eventually(lambda: ward.ask("GET", "/v1/servers").text.count(server + ":") == 1)
    guards[1].call(2, 1)
    assert guards[1].next("server")[0]["id"] == 2
    assert ward.metric("server_calls_total", server=server, outcome="failed") == 1


@pytest.mark.programs
def test_hosts_that_stop_reading_leave_room_for_a_neighbour(connect, start):
    ward = start("workers = 1\n[limits]\ninflight_bytes = 33554432")
    notice = b'server\t\t{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"%b"}}\n' % (b"x" * 50_000)
    for number in range(20):
        (stalled := connect(ward, name=f"s{number}")).socket.settimeout(0.2)
        with pytest.raises(TimeoutError):
            for _ in range(100):
                stalled.socket.sendall(notice)
    guard = connect(ward, name="neighbour")
    guard.call(1, 1, pad="x" * 100_000)
    guard.answer_listing()
    assert guard.next("server")[0]["id"] == 1
