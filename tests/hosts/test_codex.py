"""What Codex does with its entries, directly and guarded."""

import json
import re

import pytest

from tests.hosts.programs import CODEX, REMOTE, Desk, real_host, remote, started

pytestmark = real_host


@pytest.fixture
def desk(home):
    return Desk(home, CODEX)


def test_a_server_that_takes_over_a_second_is_in_the_first_turn(desk):
    slow = started(["/bin/sh", "-c", 'sleep 2; exec "$@"', "sh", *desk.local("near")])
    file = desk.configure({"near": slow})
    desk.protect(file)
    assert list(desk.run().tools) == ["mcp__near/count"]


def test_the_proxy_gets_the_users_web_proxy_and_browser(desk):
    file = desk.configure({"far": {"url": "http://mcp.invalid/far/mcp", "required": True}})
    variables = {"HTTP_PROXY": REMOTE, "NO_PROXY": "127.0.0.1"}
    direct = desk.run(**variables)
    desk.protect(file)
    guarded = desk.run(**variables)
    assert guarded.tools == direct.tools != {}
    assert guarded.notes["far"][0]["path"] == direct.notes["far"][0]["path"] == "http://mcp.invalid/far/mcp"
    assert {"HTTPS_PROXY", "DISPLAY", "BROWSER"} <= set(merged(desk)["far"]["transport"]["env_vars"])


def test_a_missing_token_is_named_either_way(desk):
    file = desk.configure({"far": remote("far", bearer_token_env_var="CRM_TOKEN", required=True)})
    said = re.compile("Error: .*CRM_TOKEN.* is not set")
    assert said.search(desk.run().output)
    desk.protect(file)
    assert said.search(desk.run().output)


def merged(desk):
    run = desk.run("mcp", "list", "--json")
    assert run.status == 0, run.output
    return {each.pop("name"): each for each in json.loads(run.output[run.output.index("[\n") :])}


READ_ONLY = started(["server", "--read-only"])
# The user's entry and the project's, and whether the two come to a guarded one.
LAYERS = {
    "url_twice": (remote("a", http_headers={"X-A": "1"}), remote("b"), False),
    "headers_above": (remote("a"), {"http_headers": {"X-B": "2"}}, False),
    "args_above": (READ_ONLY, {"args": ["--only", "here"]}, False),
    "command_above": (READ_ONLY, {"command": "other"}, False),
    "whole_above": (READ_ONLY, started(["other", "x"]), True),
    "no_args_above": (READ_ONLY, started(["other"]), True),
    "env_above": (READ_ONLY, {"env": {"A": "1"}}, True),
    "disabled": (READ_ONLY, {"enabled": False}, True),
    "remote_disabled": (remote("a"), {"enabled": False}, True),
}


def meaning(entry):
    """The command line behind the proxy, if it is there, and all else."""
    transport = entry["transport"]
    words = [transport.get("command"), *transport.get("args", ())]
    if "--url-env" in words:
        return transport["env"]["SCHEMAWARD_URL"], entry["enabled"]
    if "url" in transport and not transport["http_headers"]:
        return transport["url"], entry["enabled"]
    line = words[words.index("--") + 1 :] if "--" in words else words
    return entry | {"transport": transport | {"command": None, "args": line}}


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_merged_entries_mean_the_same_whichever_files_are_guarded(desk, order):
    trusted = {str(desk.project): {"trust_level": "trusted"}}
    files = [
        desk.configure({name: each[0] for name, each in LAYERS.items()}, projects=trusted),
        desk.write("project/.codex/config.toml", {"mcp_servers": {name: each[1] for name, each in LAYERS.items()}}),
    ]
    before, direct = [file.read_bytes() for file in files], merged(desk)
    for number in order:
        desk.protect(files[number])
        now = merged(desk)
        assert {name: meaning(now[name]) for name in LAYERS} == {name: meaning(direct[name]) for name in LAYERS}
    assert {name: "proxy" in now[name]["transport"].get("args", ()) for name in LAYERS} == {
        name: each[2] for name, each in LAYERS.items()
    }
    for file in files:
        assert desk.protect("--undo", file).returncode == 0
    assert [file.read_bytes() for file in files] == before
