"""A server that says with 401 that it has forgotten a session, whose tokens come from oidc-provider."""

import json
import os

import pytest

from tests.support.gateway import GREETING, http_server, table
from tests.support.host import SCRIPTED_HTTP, Host, write_pages
from tests.support.schemas import tool
from tests.support.service import eventually

MACHINE = {"grant": "client_credentials", "client_id": "a@acme", "client_secret_env": "S", "scopes": ["read"]}


@pytest.fixture
def host(issuer, tmp_path):
    write_pages(tmp_path, [tool("t")])
    (tmp_path / "unknown").write_text("[401]")
    with http_server([*SCRIPTED_HTTP, tmp_path]) as url:
        (tmp_path / "metadata").write_text(json.dumps({"resource": url, "authorization_servers": [issuer.url]}))
        settings = tmp_path / "settings.toml"
        settings.write_text(table("servers.s", url=url) + table("servers.s.login", issuer=issuer.url, **MACHINE))
        environment = os.environ | {"HOME": str(tmp_path), "S": "secret"}
        with Host(tmp_path, "--config", settings, "--name", "s", "--url", url, env=environment) as running:
            assert "result" in running.ask("initialize", **GREETING)
            running.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
            assert running.listed() == ["t"]
            eventually(lambda: '"GET", "path": "/mcp"' in (tmp_path / "requests").read_text())
            yield running


def counts(host):
    return [len(host.arrived(method)) for method in ("initialize", "tools/call")]


def test_a_new_session_is_begun_and_each_call_runs_once(host, tmp_path):
    (tmp_path / "forget").touch()
    calls = [host.begin("tools/call", name="t", arguments={}) for _ in range(3)]
    assert sorted(each["id"] for each in (host.next() for _ in calls) if "result" in each) == calls
    assert counts(host) == [2, 3]


def test_a_call_that_is_always_turned_away_is_sent_again_once(host):
    assert "did not run" in host.call("t", {}, [{"http": [401, {}]}])["error"]["message"]
    assert len(host.arrived()) == 2


def test_an_error_with_the_calls_id_is_its_answer(host):
    error = '{"jsonrpc":"2.0","id":$ID,"error":{"code":-32000,"message":"charged, but the bank rejects us"}}'
    assert "charged" in host.call("t", {}, [{"http": [401, {}]}, error])["error"]["message"]
    assert counts(host) == [1, 1]


def test_a_stream_that_worked_and_is_then_turned_away_begins_a_new_session(host, tmp_path):
    (tmp_path / "forget").touch()
    (tmp_path / "notices").write_text("retry: 10\n\n")
    eventually(lambda: "session_renewed" in host.stderr())
    assert ("result" in host.call("t", {}), counts(host)) == (True, [2, 1])
