"""The gateway keeps to the specification, and keeps its own secrets."""

import json
import os
import shutil
import signal
import sys

import pytest

from tests.support.gateway import GREETING, META, STATELESS, Gateway, HttpHost, table
from tests.support.host import SCRIPTED, result_line, write_pages
from tests.support.schemas import tool
from tests.support.service import SCHEMAWARD, eventually
from tests.support.tokens import Tokens


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    write_pages(folder := tmp_path_factory.mktemp("conduct"), [tool()])
    tokens, command = Tokens(folder), [*SCRIPTED, folder]
    with Gateway({"command": command}, table("servers.g", command=command) + tokens.access("g")) as ward:
        yield ward, folder, tokens


def test_a_revision_that_does_not_exist_is_refused(served):
    ward, _, _ = served
    host, header = HttpHost(ward.url).greet(), {"MCP-Protocol-Version": "2025-99-99"}
    assert host.post("ping", headers={"MCP-Protocol-Version": "2025-06-18"}).status == 200
    assert [host.post("ping", headers=header).status, host.http("GET", headers=header).status] == [400, 400]
    assert HttpHost(ward.url).post("initialize", headers=header, **GREETING).status == 400
    for revision in ("2025-99-99", "2026-99-99"):
        meta, header = {f"{META}protocolVersion": revision}, {"MCP-Protocol-Version": revision}
        reply = HttpHost(ward.url, stateless=True).post("ping", headers=header, _meta=meta)
        error = reply.last()["error"]
        assert (reply.status, error["code"], error["data"]["requested"]) == (400, -32022, revision)


def test_a_stateless_notification_is_passed_on_or_refused(served):
    ward, folder, _ = served
    host = HttpHost(ward.url, folder, stateless=True)

    def status(method, **members):
        message = {"jsonrpc": "2.0", "params": {"_meta": STATELESS}} | ({"method": method} if method else {}) | members
        return host.http("POST", message, {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method}).status

    assert [status("notifications/x"), status("tools/call"), status(None, id=1, result={})] == [202, 400, 400]
    assert eventually(lambda: host.arrived("notifications/x"))


@pytest.mark.parametrize("method", ["resources/list", "resources/read", "prompts/list", "server/discover"])
def test_no_cache_may_share_a_callers_result(served, method):
    ward, _, tokens = served
    hosts = (
        HttpHost(ward.url, stateless=True),
        HttpHost(ward.url.replace("/s/", "/g/"), stateless=True, token=tokens.of("a")),
    )
    script = [result_line({"cacheScope": "public", "ttlMs": 1, "prompts": []})]
    assert [each.ask(method, script)["result"]["cacheScope"] for each in hosts] == ["public", "private"]


def test_a_line_with_a_broken_id_is_dropped_and_logged(served):
    ward, _, _ = served
    script = ['{"jsonrpc":"2.0","id":-01,"result":{}}', result_line({"fine": True})]
    assert HttpHost(ward.url).greet().ask("ping", script)["result"] == {"fine": True}
    assert eventually(lambda: ward.events("stray_output"))


PEEKS = """
import json, os
try:
    seen = open(f"/proc/{os.getppid()}/environ").read()
except PermissionError:
    seen = "denied"
input()
print(json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"seen": seen, "own": dict(os.environ)}}))
"""


@pytest.mark.skipif(not shutil.which("setpriv"), reason="it needs setpriv, from util-linux")
def test_a_command_cannot_read_the_gateways_environment():
    unprivileged = ["setpriv", "--bounding-set", "-all", "--inh-caps", "-all"] if os.getuid() == 0 else []
    server = {"command": [sys.executable, "-c", PEEKS]}
    with Gateway(server, command=[*unprivileged, *SCHEMAWARD], env=os.environ | {"A_SECRET": "CANARY"}) as ward:
        result = HttpHost(ward.url).ask("initialize", **GREETING)["result"]
    assert (result["seen"], "CANARY" in json.dumps(result)) == ("denied", False)


def test_a_command_starts_as_it_would_from_a_shell():
    reply = result_line({"got": "%s"}).replace("$ID", "1")
    script = f"""read l; printf '{reply}\\n' "$LC_CTYPE $(grep SigIgn /proc/$$/status | cut -f2)" """
    with Gateway({"command": ["sh", "-c", script]}, '[servers.s.env]\nLC_CTYPE = "C"') as ward:
        locale, ignored = HttpHost(ward.url).ask("initialize", **GREETING)["result"]["got"].split()
    assert (locale, int(ignored, 16) & 1 << (signal.SIGPIPE - 1)) == ("C", 0)
