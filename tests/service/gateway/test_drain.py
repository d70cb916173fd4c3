"""SIGTERM, `/readyz` and `listen.hosts`."""

import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from schemaward.config.kinds import SettingsError
from schemaward.config.settings import settings_from
from tests.support.gateway import Gateway, HttpHost, table
from tests.support.host import SCRIPTED, result_line, write_pages
from tests.support.schemas import COUNTED, structured, tool
from tests.support.service import eventually


def get(port, target):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", target, headers={"Host": "10.1.2.3:8080"})
        response = connection.getresponse()
        return response.status, json.load(response)


def has_arrived(folder, text):
    return (folder / "record").exists() and text in (folder / "record").read_text()


def test_a_drain_finishes_calls_serves_what_comes_and_answers_probes(tmp_path):
    write_pages(tmp_path, [tool("t", COUNTED)])
    listen = {"drain_s": 300, "hosts": ["Mcp.Internal", "other:81"]}
    with (
        Gateway({"command": [*SCRIPTED, tmp_path]}, listen=listen, flags=["--metrics", "127.0.0.1:0"]) as ward,
        ThreadPoolExecutor() as pool,
        closing(http.client.HTTPConnection("127.0.0.1", ward.port, timeout=60)) as kept_alive,
    ):
        host, ready = HttpHost(ward.url).greet(), (200, {"ready": True, "reasons": []})
        names = ("mcp.internal", "mcp.internal:8080", "other:81", "other:82", "other", "mcp.internal.example")
        assert [host.post("ping", headers={"Host": each}).status for each in names] == [200, 200, 200, 403, 403, 403]
        assert get(ward.port, "/readyz") == get(ward.metrics_port, "/readyz") == ready
        kept_alive.request("GET", "/readyz")
        assert kept_alive.getresponse().read()
        standing = host.http("GET")
        call = pool.submit(host.call, "t", {"n": 1}, [{"until": "go"}, result_line(structured({"n": 7}))])
        eventually(lambda: has_arrived(tmp_path, "until"))

        ward.process.terminate()
        assert standing.all() == []
        draining = (503, {"ready": False, "reasons": ["draining"]})
        assert get(ward.port, "/readyz") == get(ward.metrics_port, "/readyz") == draining
        assert [ward.ask("GET", each).status for each in ("/readyz", "/healthz")] == [503, 200]
        assert get(ward.metrics_port, "/healthz")[0] == 200
        kept_alive.request("GET", "/readyz")
        assert kept_alive.getresponse().headers["Connection"] == "close"
        assert "result" in HttpHost(ward.url, stateless=True).call("t", {"n": 1})
        (tmp_path / "go").touch()
        assert call.result()["result"]["structuredContent"] == {"n": 7}
        assert ward.process.wait(60) == 0
        assert not ward.events("drain_cut_short")


def test_what_is_left_at_the_end_is_told_whether_it_may_have_run(tmp_path):
    write_pages(tmp_path, [tool("t", COUNTED)])
    (silent := tmp_path / "silent").mkdir()
    (silent / "pages.json").write_text('{"null": null}')
    more = table("servers.silent", command=[*SCRIPTED, silent])
    with (
        Gateway({"command": [*SCRIPTED, tmp_path]}, more, listen={"drain_s": 0.3}) as ward,
        ThreadPoolExecutor() as pool,
    ):
        hosts = HttpHost(ward.url).greet(), HttpHost(ward.url, stateless=True)
        sent = [pool.submit(host.call, "t", {"n": 1}, []) for host in hosts]
        unsent = pool.submit(HttpHost(ward.url.replace("/s/", "/silent/"), stateless=True).call, "t", {"n": 1})
        eventually(lambda: has_arrived(silent, "tools/list") and has_arrived(tmp_path, "tools/call"))
        eventually(lambda: (tmp_path / "record").read_text().count("tools/call") == 2)
        assert ward.stop() == 0
        for each in sent:
            assert each.result()["error"]["message"].startswith("The tool may have run")
        assert unsent.result()["error"]["message"] == "The tool did not run: the gateway is shutting down"
        assert [each["requests"] for each in ward.events("drain_cut_short")] == [3]


def test_each_connection_is_either_refused_or_answered_as_the_port_closes(tmp_path):
    outcomes = []

    def ask_until_refused():
        try:
            while True:
                outcomes.append(get(ward.port, "/readyz")[0])
        except OSError as error:
            outcomes.append(type(error))

    with Gateway({"command": [*SCRIPTED, tmp_path]}, listen={"drain_s": 1}) as ward:
        threads = [threading.Thread(target=ask_until_refused) for _ in range(8)]
        with socket.create_connection(("127.0.0.1", ward.port)):
            for each in threads:
                each.start()
            eventually(lambda: outcomes)
            ward.stop()
        for each in threads:
            each.join()
    assert set(outcomes) - {503} == {200, ConnectionRefusedError}


@pytest.mark.parametrize("host", ["https://mcp.internal", "mcp.internal/", "*.internal", ""])
def test_a_listed_host_must_be_one(host):
    with pytest.raises(SettingsError, match=r"listen\.hosts"):
        settings_from({"listen": {"hosts": [host]}})
