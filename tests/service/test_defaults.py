"""What must hold for a user who sets nothing, beyond the verdicts."""

import asyncio
import http.client
import json
import shutil
import socket
import sqlite3
import threading
from contextlib import closing

import pytest

from schemaward.config.policy import Policies, quarantine_length
from schemaward.config.settings import settings_from
from schemaward.config.web_proxies import proxy_for
from schemaward.upstream.discovery_guard import is_public_host
from tests.support.gateway import STATELESS, Gateway, HttpHost
from tests.support.host import SCRIPTED, Host, result_line, write_pages
from tests.support.processes import children
from tests.support.schemas import COUNTED, tool
from tests.support.service import SCHEMAWARD, eventually


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_no_descriptor_is_closed_twice(tmp_path):
    write_pages(tmp_path, [tool()])
    traced = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=close", "--output", tmp_path / "trace", *SCHEMAWARD]
    with Gateway({"command": [*SCRIPTED, tmp_path]}, first="workers = 1\n", command=traced) as ward:
        (service,) = children(ward.process.pid)
        host = HttpHost(ward.url).greet()
        assert "result" in host.call("t", {})
        host.http("DELETE").close()
        with Host(tmp_path, "--socket", ward.socket) as host:
            assert "result" in host.call("t", {})
        eventually(lambda: ward.metric("server_processes") == 0)
        service.terminate()
        ward.process.wait(30)
    closes = [line for line in (tmp_path / "trace").read_text().splitlines() if line.startswith(f"{service.pid} ")]
    assert len(closes) > 100
    assert [line for line in closes if "EBADF" in line] == []


def test_a_record_that_the_store_does_not_take_is_logged_and_counted(tmp_path):
    write_pages(tmp_path, [tool()])
    with Gateway({"command": [*SCRIPTED, tmp_path], "confine": False}, first=f'state_dir = "{tmp_path}"\n') as ward:
        with closing(sqlite3.connect(tmp_path / "state.sqlite3")) as store:
            store.execute("CREATE TRIGGER full BEFORE INSERT ON records BEGIN SELECT RAISE(FAIL, 'no room'); END")
        with_tasks = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
        meta = STATELESS | {"io.modelcontextprotocol/clientCapabilities": with_tasks}
        task = {"resultType": "task", "taskId": "1", "status": "working"}
        assert HttpHost(ward.url, stateless=True).call("t", {}, [result_line(task)], _meta=meta)["result"] == task
        assert "no room" in eventually(lambda: ward.events("store_write_failed"))[0]["message"]
        assert ward.metric("store_failed_writes_total") == 2  # under its run's key, and under the latest


def test_a_quarantine_ends_unless_it_is_set_never_to():
    policies = Policies(settings_from({"servers": {"kept": {"quarantine_s": "never"}}}), {})
    assert [quarantine_length(policies.of(each).quarantine_s, 0) for each in ("any", "kept")] == [300, float("inf")]


def test_repair_is_for_relays_and_is_logged_and_counted(start, tmp_path):
    ward = start('workers = 1\n[policy]\narguments = "repair"')
    write_pages(tmp_path, [tool("t", COUNTED)])
    with Host(tmp_path, "--socket", ward.socket) as host:
        assert "isError" not in host.call("t", {"n": "5"})["result"]
        assert [each["params"]["arguments"] for each in host.arrived()] == [{"n": 5}]
    ward.put("s", tool("t", COUNTED))
    assert ward.arguments("s", "t", {"n": "5"})["verdict"] == "invalid"
    assert (ward.metric("repairs_total"), eventually(lambda: ward.events("arguments_repaired"))[0]["tool"]) == (1, "t")


@pytest.mark.parametrize("exempt", ["localhost 127.0.0.1", "localhost, 127.0.0.1", "a;127.0.0.1", "a\t127.0.0.0/8\n"])
def test_no_proxy_has_any_separator(exempt):
    environment = {"HTTP_PROXY": "p:1", "NO_PROXY": exempt}
    assert [proxy_for(f"http://{each}/", environment) for each in ("127.0.0.1", "b.test")] == [None, "http://p:1"]


def test_a_launcher_sends_the_service_only_the_variables_that_it_needs(home, tmp_path):
    table = '[servers.{0}]\nurl = "http://127.0.0.1:1/"\nheaders_env = {{ K = "{0}_KEY" }}\n'
    home.write(home.settings, table.format("s") + table.format("other"))
    needed = {"U": "http://127.0.0.1:1/", "T": "t", "s_KEY": "k", "no_proxy": "*"}
    hellos = []

    def listen():
        while not hellos:
            with listener.accept()[0] as connection, connection.makefile("rb") as lines:
                if lines.readline():
                    connection.sendall(b"HTTP/1.1 101 Switching Protocols\r\n\r\n")
                    hellos.extend([next(line for line in lines if line.startswith(b"hello"))])

    home.run("serve", "--shared", "--detach")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(home.path / "fake"))
        listener.listen()
        (home.path / "fake").replace(home.path / ".schemaward/shared.sock")
        threading.Thread(target=listen, daemon=True).start()
        env = home.env | needed | {"other_KEY": "secret", "AWS_SECRET_ACCESS_KEY": "secret"}
        with Host(tmp_path, "--shared", "--name", "s", "--url-env", "U", "--bearer-env", "T", env=env) as host:
            eventually(lambda: hellos)
            host.process.kill()
    assert json.loads(hellos[0].split(b"\t")[1])["remote"]["environment"] == needed


@pytest.mark.parametrize("form", ["64:ff9b::{}", "::ffff:{}", "::ffff:0:{}", "::{}", "2002:{}::1"])
def test_an_address_inside_another_is_as_private_as_itself(form):
    """A literal address needs no look-up, and nothing connects to it."""
    inner = {"7f00:1": False, "a00:1": False, "a9fe:a9fe": False, "808:808": True}
    assert {each: asyncio.run(is_public_host(form.format(each))) for each in inner} == inner
    assert not asyncio.run(is_public_host("64:ff9b:1::808:808"))


def test_the_metrics_listener_answers_no_web_page(start):
    ward = start("workers = 1", ["--metrics", "127.0.0.1:0"])

    def status(**headers):
        with closing(http.client.HTTPConnection("127.0.0.1", ward.metrics_port)) as connection:
            connection.request("GET", "/metrics", headers=headers)
            return connection.getresponse().status

    assert [status(), status(Host="localhost:9464"), status(Host="[::1]")] == [200] * 3
    assert [status(Origin="https://a.example"), status(Origin="null"), status(Host="rebound.example")] == [403] * 3
