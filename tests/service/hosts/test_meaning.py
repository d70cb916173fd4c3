"""Which entries `protect` guards for each host, and which it leaves alone. tests/hosts runs the hosts themselves."""

import json
import tomllib

import pytest
import tomlkit

from schemaward.cli.arguments import parse
from schemaward.hosts.files import HostFile
from schemaward.hosts.places import host_files
from schemaward.hosts.protection import Protection

URL, LOCAL = "https://mcp.invalid/mcp", {"command": "server", "args": ["--read-only"]}
GRACE = "mcp_optional_startup_grace_ms"
TABLES = {
    ".claude.json": "mcpServers",
    "project/.mcp.json": "mcpServers",
    "project/.vscode/mcp.json": "servers",
    ".codex/config.toml": "mcp_servers",
    ".codex/work.config.toml": "mcp_servers",
    "project/.codex/config.toml": "mcp_servers",
    ".gemini/settings.json": "mcpServers",
    ".copilot/mcp-config.json": "mcpServers",
    ".config/opencode/opencode.json": "mcp",
    "project/opencode.jsonc": "mcp",
    ".config/zed/settings.json": "context_servers",
    ".codeium/windsurf/mcp_config.json": "mcpServers",
}
CLAUDE, MCP_JSON, CODE, CODEX, PROFILE, PROJECT, GEMINI, COPILOT, OPENCODE, OPENCODE_HERE, ZED, WINDSURF = TABLES


@pytest.fixture
def write(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})

    def written(name, entry, **more):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        document = more | ({TABLES[name]: {"s": entry}} if entry else {})
        path.write_text(tomlkit.dumps(document) if name.endswith("toml") else json.dumps(document, indent=2))
        return path

    return written


def protect(path, *, undo=False):
    plan = Protection(HostFile(path), [path])
    new, (outcome,) = plan.restored() if undo else plan.protected()
    plan.file.replace_with(new)
    return outcome


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        (CLAUDE, {"type": "streamable-http", "url": URL, "headers": {"Authorization": "Bearer ${GITHUB_TOKEN}"}}),
        (CODE, LOCAL | {"sandboxEnabled": False, "dev": {"watch": "*.py"}}),
        (CODEX, {"url": URL, "bearer_token_env_var": "KEY", "environment_id": "local"}),
        (GEMINI, {"httpUrl": "$BASE/sse", "headers": {"X-Key": "${NPM_TOKEN}"}, "trust": True}),
        (COPILOT, LOCAL | {"type": "local", "tools": ["*"]}),
        (OPENCODE, {"type": "local", "command": ["server"], "environment": {"HOME": "/x"}}),
        (OPENCODE_HERE, {"type": "remote", "url": "{env:URL}", "headers": {"X-Key": "{file:key}"}, "oauth": False}),
        (ZED, {"command": "server", "args": [], "env": None}),
        (ZED, {"url": URL, "headers": {"X-Key": "k"}, "timeout": 9}),
        (WINDSURF, {"serverUrl": URL, "headers": {"X-Key": "${env:KEY}"}}),
    ],
)
def test_an_entry_is_found_guarded_and_restored_in_its_hosts_spelling(write, name, entry):
    path = write(name, entry)
    before, outcome = HostFile(path), protect(path)
    assert (path in host_files(), outcome.state, protect(path).state) == (True, "guarded", "already guarded")
    assert outcome.entry.keys().isdisjoint({"url", "httpUrl", "serverUrl", "headers"})
    words = outcome.entry["command"][1:] if name in (OPENCODE, OPENCODE_HERE) else outcome.entry["args"]
    assert parse(words[words.index("proxy") :]).name == outcome.detail
    guarded = path.read_text()
    assert (protect(path, undo=True).state, path.read_bytes()) == ("restored", before.data)
    path.write_text(guarded + "\n")
    protect(path, undo=True)
    assert HostFile(path).document == before.document


@pytest.mark.parametrize(
    ("name", "entry", "says"),
    [
        (CLAUDE, {"url": URL}, "no type"),
        (MCP_JSON, {"type": "http", "url": URL, "headers": {"X-Key": "${A:-${NPM_TOKEN}}"}}, "${NPM_TOKEN}"),
        (MCP_JSON, {"type": "http", "url": URL, "headers": {"X-Key": "${A:-${B}}"}}, "would expand"),
        (GEMINI, {"url": f"{URL}?$top=1"}, "$top"),
        (CODE, LOCAL | {"sandboxEnabled": True}, "sandbox"),
        (CODE, LOCAL | {"dev": {"debug": {"type": "node"}}}, "debugger"),
        (CODEX, LOCAL | {"environment_id": "far"}, "another machine"),
        (GEMINI, {"httpUrl": URL, "authProviderType": "google_credentials"}, "logs in"),
        (OPENCODE, {"type": "remote", "url": "https://mcp.invalid/sse"}, "HTTP+SSE"),
        (ZED, {"settings": {"key": "k"}}, "extension"),
        (ZED, LOCAL | {"remote": True}, "another machine"),
    ],
)
def test_an_entry_that_would_change_its_meaning_is_left_alone(write, name, entry, says):
    before = (path := write(name, entry)).read_bytes()
    outcome = protect(path)
    assert (outcome.state, says in outcome.detail, path.read_bytes()) == ("not guarded", True, before)


@pytest.mark.parametrize(
    ("pattern", "url", "state"),
    [
        ("https://*.invalid/*", URL, "not guarded"),
        ("https://mcp.invalid", "https://MCP.invalid.:443/mcp?a=b", "not guarded"),
        ("https://mcp.invalid/*", "${BASE}/mcp", "not guarded"),
        ("https://mcp.invalid/*", "${BASE:-https://other.invalid}/mcp", "guarded"),
        ("https://mcp.invalid/admin/*", URL, "guarded"),
    ],
)
def test_a_projects_list_counts_for_the_users_entries(write, pattern, url, state):
    write("project/.claude/settings.local.json", None, deniedMcpServers=[{"serverUrl": pattern}])
    assert protect(write(CLAUDE, {"type": "http", "url": url})).state == state


@pytest.mark.parametrize(
    ("lower", "upper", "states"),
    [
        ((CODEX, LOCAL), (PROFILE, {"args": ["x"]}), ["not guarded", "not guarded"]),
        ((CODEX, {"command": "a"}), (PROJECT, {"command": "b"}), ["not guarded", "guarded"]),
        ((CODEX, LOCAL), (PROJECT, {"enabled": False}), ["guarded", "override"]),
        (
            (OPENCODE, {"type": "remote", "url": URL, "headers": {"X-Key": "k"}}),
            (OPENCODE_HERE, {"type": "remote", "url": URL}),
            ["not guarded", "not guarded"],
        ),
        ((OPENCODE, {"type": "local", "command": ["a"]}), (OPENCODE_HERE, {"enabled": False}), ["guarded", "override"]),
    ],
)
def test_entries_that_are_merged(write, lower, upper, states):
    paths = [write(*lower), write(*upper)]
    assert [protect(path).state for path in paths] == states


def test_a_projects_file_may_have_nothing_around_its_servers(write):
    path = write(MCP_JSON, None, projects=LOCAL)
    assert (protect(path).state, protect(path, undo=True).title) == ("guarded", "projects")
    assert json.loads(path.read_text()) == {"projects": LOCAL}


def test_an_overrides_variables_do_not_lead_the_proxy_astray(write):
    write(PROJECT, {"env": {"HOME": "/elsewhere"}})
    assert "--home" in protect(write(CODEX, LOCAL)).entry["args"]


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize(
    ("before", "after"), [(None, 10_000), (2000, 10_000), (10_000, 10_000), (0, 0), (30_000, 30_000)]
)
def test_the_wait_for_servers_is_raised_and_restored(write, before, after, is_edited):
    path = write(CODEX, LOCAL, **{} if before is None else {GRACE: before})
    original = path.read_text()
    protect(path)
    assert tomllib.loads(path.read_text())[GRACE] == after
    path.write_text(path.read_text() + "# later\n" * is_edited)
    protect(path, undo=True)
    assert tomllib.loads(path.read_text()) == tomllib.loads(original)
    assert is_edited or path.read_text() == original


def test_a_project_does_not_shorten_the_users_wait(write):
    write(CODEX, None, **{GRACE: 0})
    protect(path := write(PROJECT, LOCAL))
    assert GRACE not in path.read_text()
