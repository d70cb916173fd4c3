"""Replicas whose store is slow, crowded, oddly encoded or failed over, and whose settings are edited as they run."""

import json
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest

from tests.support.gateway import GREETING, META, STATELESS, Gateway, HttpHost, http_server, table
from tests.support.host import SCRIPTED_HTTP, result_line, write_pages
from tests.support.schemas import COUNTED, structured, tool
from tests.support.service import eventually
from tests.support.store import Store
from tests.support.tokens import Tokens


@pytest.fixture
def url(tmp_path):
    write_pages(tmp_path, [tool("t", COUNTED)])
    (tmp_path / "quiet").touch()
    with http_server([*SCRIPTED_HTTP, tmp_path]) as running:
        yield running


@pytest.fixture
def replica(url):
    with ExitStack() as stack:

        def started(store, more="", **keys):
            first, environment = f"workers = 1\n{store.setting}", os.environ | store.variables
            return stack.enter_context(Gateway({"url": url} | keys, more, first=first, env=environment))

        yield started


@contextmanager
def far_away(port, delay_s):
    """Another loopback port for `port`, whose answers come late."""

    def pump(source, sink, pause_s):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                time.sleep(pause_s)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def serve():
        with suppress(OSError):
            while True:
                near = stack.enter_context(listener.accept()[0])
                far = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                for way in ((near, far, 0), (far, near, delay_s)):
                    threading.Thread(target=pump, args=way, daemon=True).start()

    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def at(ward, host, name="s"):
    """The same session, at another replica."""
    moved = HttpHost(ward.url.replace("/s/", f"/{name}/"), token=host.token)
    moved.session = host.session
    return moved


def status_of(reply):
    reply.all()
    return reply.status


def runs(host):
    return "structuredContent" in host.call("t", {"n": 1}).get("result", {})


def cancellation(request_id, **more):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id, **more}}


def arrived(folder, method):
    return [each for each in map(json.loads, (folder / "record").read_text().splitlines()) if each["method"] == method]


@pytest.mark.programs
def test_a_crowd_at_a_distant_store_is_never_told_that_its_session_has_ended(tmp_path, postgres, replica):
    store = Store(tmp_path / "store", postgres)
    with far_away(postgres.port, 0.1) as port:
        store.variables = {
            name: each.replace(f":{postgres.port}/", f":{port}/") for name, each in store.variables.items()
        }
        a, b = replica(store), replica(store)

        def connect(_):
            reply = (host := HttpHost(a.url)).post("initialize", **GREETING)
            host.session = reply.headers["Mcp-Session-Id"]
            if error := reply.last().get("error"):
                # A response that was kept alive for 15 s has given its status already.
                assert "ask again" in error["message"]
                return 503 if host.session else reply.status
            return status_of(at(b, host).post("ping"))

        with ThreadPoolExecutor(200) as pool:
            statuses = list(pool.map(connect, range(200)))
        assert {200} <= set(statuses) <= {200, 503}
        assert eventually(lambda: connect(0) == 200)
        assert a.stop() == b.stop() == 0


@pytest.mark.programs
def test_a_session_that_the_store_refuses_works_at_its_replica_and_is_saved_later(tmp_path, postgres, replica):
    store = Store(tmp_path / "store", postgres)
    a, b = replica(store), replica(store)
    store.query("ALTER TABLE records ADD CONSTRAINT is_full CHECK (false) NOT VALID")
    host = HttpHost(a.url).greet()
    assert runs(host)
    assert status_of(at(b, host).post("ping")) == 404
    eventually(lambda: a.events("store_write_failed"))
    store.query("ALTER TABLE records DROP CONSTRAINT is_full")
    eventually(lambda: status_of(at(b, host).post("ping")) == 200)


@pytest.mark.programs
def test_floods_of_cancellations_for_two_servers_leave_a_thirds_alone(tmp_path, url, postgres, replica):
    store, more = Store(tmp_path / "store", postgres), table("servers.x", url=url) + table("servers.y", url=url)
    tokens = Tokens(tmp_path)
    a, b = (replica(store, more + tokens.access("x") + tokens.access("y")) for _ in "ab")
    flooders = [
        HttpHost(b.url.replace("/s/", f"/{name}/"), token=tokens.of(f"caller {number}")).greet()
        for name in "xy"
        for number in range(4)
    ]
    host, is_over = HttpHost(a.url).greet(), threading.Event()

    def flood(flooder):
        while not is_over.is_set():
            flooder.http("POST", cancellation("none", reason="x" * 850)).all()

    def stored_bytes():
        return store.query("SELECT coalesce(sum(length(body)), 0) FROM messages")[0][0]

    script = ['{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":1}}', {"wait": 1}]
    call = {"jsonrpc": "2.0", "id": "c", "method": "tools/call"}
    call["params"] = {"name": "t", "arguments": {"n": 1}, "_meta": {"script": script}}
    with closing(host.http("POST", call)) as reply, ThreadPoolExecutor(128) as pool:
        floods = [pool.submit(flood, each) for each in flooders * 16]
        try:
            eventually(lambda: stored_bytes() > 1 << 20, 60)
            assert {status_of(at(b, host).http("POST", cancellation(each))) for each in "abc"} == {202}
            assert [each["method"] for each in reply] == ["notifications/message"]
        finally:
            is_over.set()
    assert not any(each.exception() for each in floods)
    assert len(eventually(lambda: arrived(tmp_path, "notifications/cancelled"))) == 1
    assert not b.events("store_write_failed")


@pytest.mark.programs
def test_a_sql_ascii_database_keeps_approvals_and_sessions(tmp_path, postgres, replica):
    store = Store(tmp_path / "store", postgres)
    name = store.url.rpartition("/")[2]
    postgres.query(postgres.url(), f"DROP DATABASE {name}")
    postgres.query(postgres.url(), f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' TEMPLATE template0")
    a, b = (replica(store, approval="required") for _ in "ab")
    host = HttpHost(a.url).greet()
    assert host.listed() == []
    store.run("review", "s", operator="Zoë")
    assert store.run("approve", "s", operator="Zoë").returncode == 0
    eventually(lambda: runs(host) and runs(at(b, host)))
    assert "Zoë" in store.history("s")[-1]["account"]
    assert not a.events("store_failed") + b.events("store_failed")


@pytest.mark.programs
def test_an_approval_that_a_failover_loses_is_lost_everywhere_though_the_revision_matches(tmp_path, postgres, replica):
    """The connection is replaced within one poll, so the replica sees no failure."""
    store = Store(tmp_path / "store", postgres)
    ward = replica(store, approval="required")
    host = HttpHost(ward.url, stateless=True)
    assert host.listed() == []
    store.approve_all("s")
    eventually(lambda: runs(host))
    store.query("DELETE FROM approved")
    assert runs(host)
    store.query(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'schemaward'"
    )
    eventually(lambda: not runs(host))
    assert host.listed() == []


@pytest.mark.parametrize("is_shared", [False, True])
def test_an_edit_to_access_keeps_sessions_and_calls_and_still_applies(tmp_path, url, replica, is_shared):
    tokens, store = Tokens(tmp_path), Store(tmp_path / "store")
    store.setting *= is_shared
    ward = replica(store, tokens.access("s"))
    host = HttpHost(ward.url, token=tokens.of("ann")).greet()
    with closing(host.http("GET")), ThreadPoolExecutor() as pool:
        call = pool.submit(host.call, "t", {"n": 1}, [{"until": "go"}, result_line(structured({"n": 2}))])
        try:
            eventually(lambda: arrived(tmp_path, "tools/call"))
            assert ward.reload(ward.settings + 'audiences = ["https://new.example"]\n')["event"] == "reloaded"
        finally:
            (tmp_path / "go").touch()
        assert call.result()["result"]["structuredContent"] == {"n": 2}
    assert runs(host)
    if is_shared:
        assert runs(at(replica(store, tokens.access("s") + 'audiences = ["https://new.example"]\n'), host))

    ward.reload(ward.settings.replace('["use"]', '["use", "more"]'))
    assert status_of(host.post("ping")) == 403
    host.token = tokens.of("ann", "use more")
    assert runs(host)
    assert len(arrived(tmp_path, "initialize")) == 1


def test_a_task_is_kept_for_as_long_as_its_server_extends_it(tmp_path, replica):
    store, task, hour_s = Store(tmp_path / "store"), {"taskId": "long", "status": "working"}, 3600
    a, b = (HttpHost(replica(store).url, stateless=True) for _ in "ab")
    meta = STATELESS | {f"{META}clientCapabilities": {"extensions": {f"{META}tasks": {}}}}

    def lasting(hours):
        return [result_line(task | {"resultType": "task", "ttlMs": hours * hour_s * 1000})]

    def hours_kept():
        return {round((until - time.time()) / hour_s) for (until,) in store.query("SELECT expires_at FROM records")}

    assert a.call("t", {"n": 1}, lasting(2), _meta=meta)["result"]["taskId"] == "long"
    assert hours_kept() == {2}
    for host, hours in ((a, 5), (b, 9)):
        assert "result" in host.ask(
            "tasks/get", lasting(hours), headers={"Mcp-Name": "long"}, _meta=meta, taskId="long"
        )
        assert hours_kept() == {hours}


def test_a_cookie_in_latin_1_harms_no_shared_session(tmp_path, replica):
    store = Store(tmp_path / "store")
    a, b = replica(store), replica(store)
    host = HttpHost(a.url).greet()
    for cookie in ("node=7", "city=Z\xfcrich", 'town="Z\\374rich"'):
        head = {"http": [200, {"Content-Type": "application/json", "Set-Cookie": cookie}]}
        assert "result" in host.ask("ping", [head, result_line({})])
    assert runs(at(b, host))
    last = [
        each for each in map(json.loads, (tmp_path / "requests").read_text().splitlines()) if each["method"] == "POST"
    ][-1]
    assert "node=7" in last["cookie"]
