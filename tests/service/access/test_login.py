"""Logging in to a guarded server at oidc-provider: by the proxy, by `schemaward login`, and by an SDK's own client."""

import asyncio
import os
import re
import socket
import ssl
import stat
import subprocess
import time
from contextlib import ExitStack

import mcp
import pytest
from mcp.client.oauth import BrowserAuth

from schemaward.upstream.discovery_guard import PrivateAddressError, guarded_client
from tests.support.access_table import GOOD, calls_run
from tests.support.browser import BROWSER, visit
from tests.support.gateway import GREETING, Gateway, HttpHost, table
from tests.support.home import Home
from tests.support.host import Host
from tests.support.issuer import Issuer
from tests.support.service import SCHEMAWARD, eventually

pytestmark = pytest.mark.programs


@pytest.fixture
def home(tmp_path):
    return {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "BROWSER": BROWSER}


def visits(folder):
    return len((folder / "visits").read_text().splitlines())


def run(home, *words):
    return subprocess.run([*SCHEMAWARD, *words], env=home, capture_output=True, text=True, timeout=60)


def test_proxies_that_start_together_open_one_login(gateway, tmp_path, home):
    ward = gateway()
    with ExitStack() as stack:
        hosts = [stack.enter_context(Host(tmp_path, "--url", ward.url, env=home)) for _ in range(3)]
        for host, greeting in [(host, host.begin("initialize", **GREETING)) for host in hosts]:
            assert "result" in host.response(greeting)
            assert "result" in host.call("find", {})
    logins = tmp_path / ".local/state/schemaward/logins-1"
    assert (visits(tmp_path), stat.S_IMODE(logins.stat().st_mode)) == (1, 0o700)


@pytest.mark.parametrize("issuer", [3], indirect=True)
def test_a_login_is_kept_refreshed_pinned_and_forgotten(gateway, issuer, tmp_path, home):
    ward = gateway()
    assert run(home, "login", "--url", ward.url).stdout.startswith("logged in")
    time.sleep(3)
    assert ("3 available" in run(home, "check", "--url", ward.url).stdout, visits(tmp_path)) == (True, 1)
    (other := tmp_path / "other").mkdir()
    with Issuer(other) as second:
        ward.reload(ward.settings.replace(issuer.url, second.url))
        assert "issuer has changed" in run(home, "check", "--url", ward.url).stderr
        assert (run(home, "logout", "--url", ward.url).stdout[:10], visits(tmp_path)) == ("logged out", 1)
        assert "3 available" in run(home, "check", "--url", ward.url).stdout


def test_a_shared_proxy_and_login_take_the_login_table_from_the_shared_settings(gateway, issuer, tmp_path):
    ward = gateway()
    keys = {"grant": "client_credentials", "issuer": issuer.url, "client_id": "b@acme", "client_secret_env": "S"}
    with Home() as home:
        settings = table("servers.crm", url=ward.url) + table("servers.crm.login", **keys, scopes=["read"])
        home.write(home.settings, settings)
        assert home.run("login", "--name", "crm", S="secret").stdout.endswith("for crm\n")
        for own in ([], ["--config", home.write("own.toml", "[limits]\nrequest_ms = 9000")]):
            flags = ("--shared", "--name", "crm", "--url", ward.url, *own)
            with Host(tmp_path, *flags, env=home.env | {"S": "secret"}) as host:
                assert "result" in host.ask("initialize", **GREETING)


def test_without_a_browser_it_prints_the_address_and_the_login_outlasts_its_request(gateway, tmp_path, home):
    ward = gateway()
    with Host(tmp_path, "--url", ward.url, env=home | {"BROWSER": "false"}) as host:
        given_up = host.begin("initialize", **GREETING)
        (address,) = eventually(lambda: re.findall(r"Open this URL.*: (http\S+)", host.stderr()))
        host.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": given_up}})
        visit(address)
        assert "result" in host.ask("initialize", **GREETING)


def test_a_gateway_uses_its_own_client_credentials_and_never_its_hosts_token(gateway, issuer, tmp_path, home):
    inner = gateway()
    login = table(
        "servers.s.login",
        grant="client_credentials",
        issuer=issuer.url,
        client_id="b@acme",
        client_secret_env="S",
        scopes=["write"],
    )
    with Gateway({"url": inner.url}, login, env=home | {"S": "secret"}) as outer:
        assert "result" in HttpHost(outer.url, token=issuer.token(inner.url, "write")).greet().call("update", GOOD)
        assert [each["subject"] for each in eventually(lambda: inner.events("audit")) if each["allow"]] == ["b@acme"]
        outer.reload(outer.settings.replace(login, ""))
        said = HttpHost(outer.url, token=issuer.token(inner.url, "write")).ask("initialize", **GREETING)
        assert "run schemaward login" in said["error"]["message"]


@pytest.mark.anyio
async def test_an_sdk_client_finds_the_issuer_logs_in_and_steps_up(gateway, tmp_path):
    ward, logins = gateway(access='scopes_supported = ["read"]'), []

    async def log_in(url):
        logins.append(asyncio.create_task(asyncio.to_thread(visit, url, "alice@acme")))

    async with mcp.Client(ward.url, mode="legacy", auth=BrowserAuth("test", open_url=log_in)) as client:
        assert [each.name for each in (await client.list_tools()).tools] == ["find", "bomb"]
        assert (await client.call_tool("update", GOOD)).structured_content == {"n": 1}
    calls = [(each["verdict"], each["subject"]) for each in ward.events("audit") if each["route"] == "arguments"]
    assert (calls, len(logins), calls_run(tmp_path)) == ([("forbidden", "alice@acme"), ("valid", "alice@acme")], 2, 1)


@pytest.mark.anyio
async def test_a_public_server_cannot_point_a_login_at_a_private_name():
    with socket.create_server(("127.0.0.1", 0)) as mock:
        mock.setblocking(False)
        async with guarded_client(ssl.create_default_context(), {}, ["https://mcp.invalid"], is_public=True) as client:
            with pytest.raises(PrivateAddressError):
                await client.get(f"http://localhost:{mock.getsockname()[1]}/")
        with pytest.raises(BlockingIOError):
            mock.accept()
