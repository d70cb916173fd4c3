"""What Claude Code does with its entries, directly and guarded."""

import json
import re

import pytest

from tests.hosts.programs import CLAUDE, REMOTE, Desk, real_host, remote, started

pytestmark = real_host
WITHHELD = re.findall(
    r"\w+",
    """NPM_TOKEN npm_token INPUT_NPM_TOKEN NODE_AUTH_TOKEN ANTHROPIC_API_KEY CLAUDE_CODE_OAUTH_REFRESH_TOKEN OTEL_ANY
    AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AZURE_CLIENT_SECRET GOOGLE_APPLICATION_CREDENTIALS ACTIONS_RUNTIME_TOKEN
    PYPI_TOKEN TWINE_PASSWORD UV_PUBLISH_TOKEN PIP_INDEX_URL CARGO_REGISTRIES_X_TOKEN GEM_HOST_API_KEY VAULT_TOKEN
    SLACK_WEBHOOK_URL SONAR_TOKEN GOPROXY MCP_CLIENT_SECRET NUGET_AUTH_TOKEN CONSUL_HTTP_TOKEN SSH_SIGNING_KEY""",
)
SENT = ["GITHUB_TOKEN", "CRM_API_KEY", "GOOGLE_API_KEY", "SLACK_BOT_TOKEN"]


@pytest.fixture
def desk(home):
    return Desk(home, CLAUDE)


def configure(desk, servers):
    return desk.configure(servers, projects={str(desk.project): {"hasTrustDialogAccepted": True}})


def guarded_in(file):
    return {
        name for name, each in json.loads(file.read_text())["mcpServers"].items() if "proxy" in each.get("args", ())
    }


def test_a_server_gets_no_credential_that_it_did_not_get_before(desk):
    groups = {name: [name] for name in WITHHELD} | {"sent": SENT}
    servers = {
        key: remote(key, type="http", headers={"X-Key": "".join(f"<${{{name}}}>" for name in names)})
        for key, names in groups.items()
    }
    file = configure(desk, servers | {"query": {"type": "http", "url": f"{REMOTE}/query/mcp?key=${{NPM_TOKEN}}"}})

    def received():
        notes = desk.run("mcp", "list", **dict.fromkeys(WITHHELD + SENT, "v")).notes
        return {name: (each[0]["path"], each[0]["headers"].get("x-key")) for name, each in notes.items()}

    direct = received()
    assert {direct[name][1] for name in WITHHELD} == {"<>"}
    assert (direct["sent"][1], direct["query"][0]) == ("<v>" * len(SENT), "/query/mcp?key=")
    assert "${NPM_TOKEN}" in desk.protect(file).stdout
    assert (received(), guarded_in(file)) == (direct, {"sent"})


@pytest.mark.parametrize(
    ("rules", "connected", "guarded"),
    [
        ({"deniedMcpServers": [{"serverUrl": "HTTP://127.0.0.1:*/a/*"}]}, {"b", "near"}, {"b", "near"}),
        ({"deniedMcpServers": [{"serverUrl": REMOTE}, {"serverCommand": "NEAR"}]}, set(), set()),
        ({"allowedMcpServers": [{"serverUrl": f"{REMOTE}/a/mcp"}, {"serverName": "near"}]}, {"a", "near"}, {"near"}),
        ({"allowedMcpServers": [{"serverCommand": "NEAR"}, {"serverName": "b"}]}, {"b", "near"}, set()),
    ],
)
def test_the_same_servers_are_blocked_or_skipped(desk, rules, connected, guarded):
    servers = {name: remote(name, type="http") for name in "ab"}
    servers |= {"untyped": remote("untyped"), "odd": remote("odd", type="streamableHttp")}
    file = configure(desk, servers | {"near": started(desk.local("near"))})
    desk.home.write(".claude/settings.json", json.dumps(rules).replace('"NEAR"', json.dumps(desk.local("near"))))
    assert desk.run("mcp", "list").notes.keys() == connected
    assert desk.protect(file).returncode == 1
    assert (desk.run("mcp", "list").notes.keys(), guarded_in(file)) == (connected, guarded)


def test_a_server_that_exits_at_discover_is_started_again(desk):
    file = configure(desk, {"near": started(desk.local("near", "--exit-at-discover"))})
    assert "Connected" in desk.run("mcp", "list").output
    desk.protect(file)
    assert "Connected" in desk.run("mcp", "list").output


def test_a_mistyped_command_keeps_its_error(desk):
    file = configure(desk, {"near": {"command": "/no/such/server"}})
    # It shows the command line first, and blanks an entry's arguments within an error.
    said = re.compile("/no/such/server.*Failed to connect.*no such file", re.IGNORECASE)
    assert said.search(desk.run("mcp", "list").output)
    desk.protect(file)
    assert said.search(desk.run("mcp", "list").output)
