"""`protect`, on each host's file as people save it."""

import json
import os
import re
import shutil
import stat
import struct
import subprocess
import tomllib

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from schemaward.hosts import jsonc
from tests.support.gateway import GREETING, http_server
from tests.support.home import name_in
from tests.support.host import SCRIPTED, SCRIPTED_HTTP, Host, result_line, write_pages
from tests.support.schemas import COUNTED, ladder, tool
from tests.support.service import eventually

# PYTHON, SCRIPT, FOLDER and URL stand for the test's own servers.
FILES = {
    ".config/Claude/claude_desktop_config.json": """{
  "globalShortcut": "Ctrl+Space",
  "mcpServers": {
    "my server/é": {
      "command": "PYTHON",
      "args": [
        "SCRIPT",
        "FOLDER"
      ],
      "env": {"TOKEN": "s3cret"}
    }
  }
}
""",
    ".claude.json": '{"numStartups":3,"ratio":1.50,"mcpServers":{"a":{"type":"stdio","command":"PYTHON","args":'
    '["SCRIPT","FOLDER"],"env":{}}},"projects":{"/p":{"mcpServers":{"a":{"type":"http","url":"URL?key=s3cret",'
    '"headers":{"X-Key":"${KEY}"}}}},"/q":{"mcpServers":{}}}}',
    ".cursor/mcp.json": """{
    "mcpServers": {
        "-far": { "url": "URL", "headers": { "X-Key": "${env:KEY}", "X-Other": "s3cret" } },
        "near": { "args": ["SCRIPT", "FOLDER"], "command": "PYTHON" }
    }
}""",
    ".vscode/mcp.json": """// keep 1
{
	"inputs": [{ "type": "promptString", "id": "key", "password": true }],
	"servers": {
		/* keep 2 */
		"far": {
			"type": "http", // keep 3
			"url": "URL", // keep 4
			"headers": {
				// keep 5
				"X-Key": "${input:key}",
			},
		},
		"near": {
			"command": "PYTHON",
			"args": [
				"SCRIPT", // keep 6
				"FOLDER" // keep 7
			] // keep 8
		},
	},
}
""",
    ".codex/config.toml": """model = "m" # keep 1

[mcp_servers."near one"]
# keep 2
command = 'PYTHON' # keep 3
args = [
  "SCRIPT", # keep 4
  "FOLDER",
]

[mcp_servers."near one".env]
TOKEN = "s3cret"

[projects."/p"]
trust_level = "trusted"

[mcp_servers.far]
url = "URL?key=s3cret" # keep 5
bearer_token_env_var = "KEY"
env_http_headers = { X-Key = "KEY" }
tool_timeout_sec = 90

[mcp_servers.far.http_headers]
X-Other = "s3cret" # keep 6
""",
}
# The ladder is refused, so a notice stands in the list.
LISTED = ["t", "NOTICE"]
SAVINGS = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


def listed(host):
    return [re.sub("schemaward_notice_.*", "NOTICE", name) for name in host.listed()]


def parsed(path, encoding="utf-8"):
    return (tomllib if path.suffix == ".toml" else jsonc).loads(path.read_text(encoding))


def entries(value):
    if isinstance(value, dict):
        yield from [value] if "command" in value or "url" in value else ()
        yield from (each for member in value.values() for each in entries(member))


def started(entry, folder, home):
    """As a host would start it."""
    env = {name: re.sub(r"\$\{.*?\}", "typed", value) for name, value in entry.get("env", {}).items()}
    env |= {"KEY": "typed"} if "KEY" in entry.get("env_vars", ()) else {}
    return Host(folder, command=[entry["command"], *entry["args"]], env=home.env | env)


@pytest.fixture
def filled(tmp_path):
    write_pages(tmp_path, [tool("t", COUNTED), tool("ladder", ladder(18))])
    with http_server([*SCRIPTED_HTTP, tmp_path]) as url:
        words = {"PYTHON": SCRIPTED[0], "SCRIPT": SCRIPTED[1], "FOLDER": str(tmp_path), "URL": url}
        yield lambda name: re.sub("|".join(words), lambda found: words[found[0]], FILES[name])


@pytest.mark.parametrize("name", FILES)
def test_every_server_is_guarded_by_the_command_that_is_written(home, filled, tmp_path, name):
    path = home.write(name, filled(name))
    assert home.run("protect", path).returncode == 0
    guarded = list(entries(parsed(path)))
    assert (
        len({name_in(each) for each in guarded})
        == len(guarded)
        == filled(name).count(str(tmp_path)) + ("URL" in FILES[name])
    )
    for entry in guarded:
        assert not re.search(r"s3cret|\$\{|http:", " ".join(entry["args"]))
        with started(entry, tmp_path, home) as host:
            host.ask("initialize", **GREETING)
            assert listed(host) == LISTED
            assert host.call("t", {"n": "bad"})["result"]["isError"]
            assert "isError" not in host.call("t", {"n": 1})["result"]
            assert {each["params"]["arguments"]["n"] for each in host.arrived()} == {1}
    if "URL" in FILES[name]:
        assert json.loads((tmp_path / "requests").read_text().splitlines()[0])["x-key"] == "typed"
    assert len(home.services()) == 1
    assert home.run("review").stdout.count("no changes") == len(guarded)


@pytest.mark.parametrize(("encoding", "newline"), SAVINGS)
@pytest.mark.parametrize("name", FILES)
def test_twice_is_once_and_undoing_restores_every_byte(home, filled, name, encoding, newline):
    path = home.write(name, filled(name).replace("\n", newline), encoding)
    path.chmod(0o640)
    original = path.read_bytes()
    dry = home.run("protect", "--dry-run", path)
    assert ("--shared" in dry.stdout, path.read_bytes(), home.settings.exists()) == (True, original, False)
    said = home.run("protect", path).stdout
    once = path.read_bytes()
    text = once.decode(encoding)
    assert sorted(re.findall(r"keep \d|\$\{.*?\}", text)) == sorted(re.findall(r"keep \d|\$\{.*?\}", FILES[name]))
    assert ("\n" in text.replace(newline, ""), once[:1], stat.S_IMODE(path.stat().st_mode)) == (
        False,
        original[:1],
        0o640,
    )
    assert (home.path / re.search("backup: (.*)", said)[1]).read_bytes() == original
    assert ("already guarded" in home.run("protect", path).stdout, path.read_bytes()) == (True, once)
    assert (home.run("protect", "--undo", path).returncode, path.read_bytes()) == (0, original)


@pytest.mark.parametrize("name", FILES)
def test_undoing_keeps_later_edits(home, filled, name):
    def edited(text):
        return text.replace("s3cret", "renewed") + "\n\n"

    path = home.write(name, filled(name))
    home.run("protect", path)
    path.write_text(edited(path.read_text()))
    assert home.run("protect", "--undo", path).returncode == 0
    assert parsed(path) == parsed(home.write("expected" + path.suffix, edited(filled(name))))
    assert sorted(re.findall(r"keep \d", path.read_text())) == re.findall(r"keep \d", FILES[name])


def test_undoing_after_an_edit_keeps_empty_members(home):
    servers = {"near": {"command": "x", "args": []}, "far": {"url": "https://mcp.invalid", "headers": {}}}
    servers["null"] = {"command": "x", "args": None}
    path = home.write("mcp.json", json.dumps({"mcpServers": servers | {"bare": {"command": "x"}}}))
    before = parsed(path)
    home.run("protect", path)
    path.write_text(json.dumps(parsed(path) | {"theme": "dark"}))
    home.run("protect", "--undo", path)
    assert parsed(path) == before | {"theme": "dark"}


def test_a_comment_ends_at_a_carriage_return():
    assert jsonc.loads('// mine\r{"servers": {}}\r') == {"servers": {}}


def test_with_no_file_it_shows_those_that_it_finds(home, filled):
    before = {home.write(name, filled(name)): filled(name) for name in FILES}
    said = home.run("protect").stdout
    assert all(host in said for host in ("Claude Desktop", "Claude Code", "Cursor", "VS Code", "Codex"))
    assert {path: path.read_text() for path in home.path.rglob("*") if path.is_file()} == before


def test_it_says_what_it_cannot_guard_and_what_may_need_a_login(home):
    servers = {
        "old": {"type": "sse", "url": "https://mcp.invalid/sse"},
        "own": {"url": "https://mcp.invalid/mcp", "oauth": {"clientId": "c"}},
        "pipe": {"type": "http", "url": "unix:///run/s.sock"},
        "odd\x1b[2J": 5,
        "open": {"url": "https://mcp.invalid/mcp"},
    }
    link = home.path / "link.json"
    link.symlink_to(home.write("mcp.json", json.dumps({"mcpServers": servers})))
    ended = home.run("protect", link)
    assert (ended.returncode, ended.stdout.count("NOT guarded"), "\x1b" in ended.stdout) == (1, 4, False)
    assert re.search("open: guarded.*login", ended.stdout)
    assert link.is_symlink() and parsed(link)["mcpServers"] | {"open": 0} == servers | {"open": 0}


@pytest.mark.parametrize(
    ("text", "says"),
    [('{"mcpServers": {\n oops', "line 2"), ('{"tools": []}', "no mcpServers"), ('{"servers":{"a":1,"a":2}}', "twice")],
)
def test_one_bad_file_changes_none(home, filled, text, says):
    good = home.write("good.json", filled(".claude.json"))
    ended = home.run("protect", good, home.write("bad.json", text))
    assert (ended.returncode, says in ended.stderr, good.read_text()) == (2, True, filled(".claude.json"))


def test_the_users_folders_and_settings_reach_a_proxy_that_has_only_home(home, filled, tmp_path):
    folders = {"XDG_CONFIG_HOME": home.path / "c", "XDG_STATE_HOME": home.path / "s"}
    settings = home.write("c/schemaward/settings.toml", "# mine\n[policy]\nquarantine_s = 9\nnotice = 'off'\n")
    path = home.write("mcp.json", filled(".config/Claude/claude_desktop_config.json"))
    assert home.run("protect", "--approval", "required", path, **folders).returncode == 0
    assert (parsed(settings)["policy"], "# mine" in settings.read_text()) == (
        {"quarantine_s": 9, "approval": "required", "notice": "off", "arguments": "repair"},
        True,
    )
    (entry,) = entries(parsed(path))
    with started(entry, tmp_path, home) as host:
        assert host.listed() == []
    assert "added t (held)" in home.run("review", **folders).stdout
    assert "approved the changes to ladder, t" in home.run("approve", "my-server", **folders).stdout
    assert "TOKEN" not in home.services()[0].environ()


def test_a_store_elsewhere_gets_no_state_dir_beside_it(home):
    home.write(home.settings, 'state_url_env = "STORE"\n')
    protect_one(home, {"command": "x"})
    assert parsed(home.settings).keys() == {"state_url_env", "policy"}


def protect_one(home, entry, name="mcp.json", **variables):
    path = home.write(name, json.dumps({"mcpServers": {"s": entry}}))
    home.run("protect", path, **variables)
    return path, parsed(path)["mcpServers"]["s"]


def test_the_servers_environment_does_not_lead_the_proxy_astray(home, filled, tmp_path):
    home.write("src/secrets.py", "")
    env = {"PYTHONPATH": str(home.path / "src"), "HOME": str(home.path / "src")}
    original = {"command": SCRIPTED[0], "args": [SCRIPTED[1], str(tmp_path)], "env": env}
    path, entry = protect_one(home, original)
    with started(entry, tmp_path, home) as host:
        assert listed(host) == LISTED
        host.ask("ping", [*({"environment": name} for name in env), result_line({})])
        assert [each["params"]["value"] for each in host.others] == [*env.values()]
        assert "ladder: too_costly" in home.run("status").stdout
        assert "ladder is still unavailable" in home.run("release", "s", "ladder").stdout
    assert "already guarded" in home.run("protect", path).stdout
    path.write_text(path.read_text() + "\n")
    home.run("protect", "--undo", path)
    assert parsed(path)["mcpServers"]["s"] == original


def test_headers_that_are_empty_or_the_transports_own_do_not_stop_a_server(home, filled, tmp_path):
    headers = {"X-Optional": "", "Content-Type": "application/json", "X-Region": "eu"}
    original = {"url": json.loads(filled(".cursor/mcp.json"))["mcpServers"]["-far"]["url"], "headers": headers}
    path, entry = protect_one(home, original)
    with started(entry, tmp_path, home) as host:
        assert listed(host) == LISTED
    assert {"x-optional", "x-region"} & json.loads((tmp_path / "requests").read_text().splitlines()[0]).keys() == {
        "x-region"
    }
    assert "login" in home.run("protect", path).stdout
    path.write_text(path.read_text() + "\n")
    home.run("protect", "--undo", path)
    assert parsed(path)["mcpServers"]["s"] == original


def test_a_renamed_entry_keeps_its_name_and_a_copy_gets_its_own(home):
    path, entry = protect_one(home, {"command": "x"})
    path.write_text(json.dumps({"mcpServers": {"old": entry, "s": {"command": "y"}}}))
    home.run("protect", path)
    assert parsed(path)["mcpServers"]["old"] == entry
    other = home.write("other.json", json.dumps({"mcpServers": {"s": entry}}))
    assert "no longer as s-" in home.run("protect", other).stdout
    assert len({name_in(each) for file in (path, other) for each in entries(parsed(file))}) == 3
    assert home.run("protect", path, other).stdout.count("already guarded") == 3


def test_a_proxy_that_was_written_by_hand_is_left_alone(home):
    by_hand = {"command": "schemaward", "args": ["proxy", "--shared", "--name", "crm", "--", "x"]}
    path, entry = protect_one(home, by_hand, ".cursor/mcp.json")
    home.run("protect", "--undo", path)
    assert entry == parsed(path)["mcpServers"]["s"] == by_hand


def test_settings_in_a_new_folder_are_never_unused_in_silence(home, filled, tmp_path):
    path, before = protect_one(home, {"command": SCRIPTED[0], "args": [SCRIPTED[1], str(tmp_path)]})
    with started(before, tmp_path, home) as host:
        assert listed(host) == LISTED
    assert "not in force" in home.run("protect", "--approval", "required", path, XDG_CONFIG_HOME=tmp_path).stdout
    with started(parsed(path)["mcpServers"]["s"], tmp_path, home) as host:
        eventually(lambda: "other_settings" in host.stderr())
    (home.path / ".schemaward/shared.sock").unlink()
    eventually(lambda: not home.services())
    with started(parsed(path)["mcpServers"]["s"], tmp_path, home) as host:
        assert listed(host) == ["NOTICE"]


@pytest.mark.parametrize("more", ["", '[mcp_servers.a.http_headers]\nX-Key = "k"\n'])
def test_new_keys_stay_above_a_table_that_is_commented_out(home, more):
    rest = '\n# [mcp_servers.b]\n# url = "https://b.invalid"\n\n[other]\n'
    path = home.write("config.toml", f'[mcp_servers.a]\nurl = "https://a.invalid"\n{more}{rest}')
    assert (home.run("protect", path).returncode, path.read_text().endswith(rest)) == (0, True)


@pytest.mark.parametrize("has_record", [True, False])
def test_a_moved_project_keeps_its_name_and_a_claim_to_it_gains_nothing(home, has_record):
    path, entry = protect_one(home, {"command": "/bin/cat"}, "old/.mcp.json")
    if not has_record:
        shutil.rmtree(home.path / ".local/state/schemaward/names-1")
    moved = path.parent.rename(home.path / "new") / path.name
    _, claim = protect_one(home, entry | {"args": [*entry["args"], "--other"]}, "theirs/.mcp.json")
    assert home.run("doctor", moved).returncode == home.run("protect", moved).returncode == 0
    assert name_in(parsed(moved)["mcpServers"]["s"]) == name_in(entry) != name_in(claim)
    assert name_in(protect_one(home, {"command": "/bin/ls"}, "old/.mcp.json")[1]) != name_in(entry)


@pytest.mark.parametrize(
    ("name", "edit", "kept"),
    [
        (".cursor/mcp.json", {"headers": {"X-Added": "1"}}, {"headers": {"X-Added": "1"}}),
        (".cursor/mcp.json", {"args": ["--bearer-env", "ADDED"]}, None),
        (
            ".cursor/mcp.json",
            {"args": ["--bearer-env", "A"], "env": {"A": "t"}},
            {"headers": {"Authorization": "Bearer t"}},
        ),
        (".codex/config.toml", {"env": {"ADDED": "1"}}, None),
    ],
)
def test_undoing_keeps_an_edit_or_refuses_and_names_it(home, name, edit, kept):
    table, dumps = ("mcp_servers", tomlkit.dumps) if name.endswith("toml") else ("mcpServers", json.dumps)
    path = home.write(name, dumps({table: {"s": (original := {"url": "https://mcp.invalid/"})}}))
    home.run("protect", path)
    entry = parsed(path)[table]["s"]
    entry |= edit | {"args": entry["args"] + edit.get("args", []), "env": entry["env"] | edit.get("env", {})}
    path.write_text(dumps({table: {"s": entry}}))
    ended = home.run("protect", "--undo", path)
    expected = (0, False, original | kept) if kept else (1, True, entry)
    assert (ended.returncode, "ADDED" in ended.stdout, parsed(path)[table]["s"]) == expected


def test_a_file_keeps_its_other_names_and_its_access_list_and_git_is_warned_of(home):
    path = home.write("repo/.mcp.json", json.dumps({"mcpServers": {"s": {"command": "x", "env": {"TOKEN": "s3cret"}}}}))
    for words in (["init"], ["add", "."]):
        subprocess.run(["git", *words], cwd=path.parent, check=True, capture_output=True, env=home.env)
    rules = ((1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1))
    os.setxattr(path, "system.posix_acl_access", acl := struct.pack("<I" + "HHi" * 5, 2, *sum(rules, ())))
    (twin := home.path / "twin").hardlink_to(path)
    assert "git tracks this file" in home.run("protect", path).stdout
    assert ("proxy" in twin.read_text(), os.getxattr(path, "system.posix_acl_access")) == (True, acl)
    assert "Backups that may hold secrets" in home.run("protect", "--undo", "--all").stdout


VALUES = st.recursive(
    st.none() | st.text('a"/*\n', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=1), inner),
)
OBJECTS = st.dictionaries(st.text("abc", max_size=1), VALUES)


@given(OBJECTS, OBJECTS, st.sampled_from([None, 0, 2]), st.sampled_from(["", " // note", "/* note */"]))
def test_any_object_can_be_edited_into_any_other(before, after, indent, comment):
    text = json.dumps({"entry": before, "rest": 1}, indent=indent).replace("\n", f"{comment}\n")
    new = jsonc.rewritten(text, {("entry",): after})
    assert (jsonc.loads(new), new.count("note")) == ({"entry": after, "rest": 1}, text.count("note"))
