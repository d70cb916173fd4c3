"""Entries that a release's `protect` really wrote are pointed out if faulty, mended, and undone."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
import tomlkit

from tests.support.releases import release_path

URL, CAT = "https://mcp.invalid/mcp", {"command": "/bin/cat", "args": ["--read-only"]}
USER, PROJECT = ".codex/config.toml", "project/.codex/config.toml"
FILES = {
    ".claude.json": {
        "mcpServers": {
            "sound": CAT,
            "untyped": {"url": URL},
            "leaking": {"type": "http", "url": URL, "headers": {"X-Key": "${NPM_TOKEN}"}},
            "denied": {"type": "http", "url": "https://denied.invalid/mcp"},
        }
    },
    ".vscode/mcp.json": {"servers": {"sound": CAT, "sandboxed": CAT | {"sandboxEnabled": True}}},
    USER: {"mcp_servers": {"offline": {"url": URL}, "twice": {"url": URL, "http_headers": {"A": "1"}}, "half": CAT}},
    PROJECT: {"mcp_servers": {"twice": {"url": URL}, "half": {"command": "/bin/ls"}}},
}
pytestmark = pytest.mark.programs


@pytest.fixture
def originals(home, tmp_path):
    """The files, each with what it held before the release guarded it."""
    home.write(".claude/settings.json", json.dumps({"deniedMcpServers": [{"serverUrl": "https://denied.invalid/*"}]}))
    documents = FILES | {USER: FILES[USER] | {"projects": {str(home.path / "project"): {"trust_level": "trusted"}}}}
    texts = {name: (tomlkit if name.endswith("toml") else json).dumps(each) for name, each in documents.items()}
    files = {home.write(name, text): text for name, text in texts.items()}
    env = home.env | {"PYTHONPATH": release_path("6a598b9", tmp_path)}
    said = subprocess.check_output([sys.executable, "-m", "schemaward", "protect", *files], env=env, cwd=home.path)
    assert said.count(b": guarded as") == 11
    return files


def test_undoing_gives_back_every_byte(home, originals):
    assert home.run("protect", "--undo", *originals).returncode == 0
    assert {path: path.read_text() for path in originals} == originals


def test_the_faulty_ones_are_pointed_out_and_mended(home, originals):
    def broken():
        found = json.loads(home.run("doctor", "--json").stdout)["problems"]
        return {each["subject"].split()[0] for each in found if each["kind"] in ("broken", "settings")}

    assert broken() == {
        *("untyped", "leaking", "denied", "sandboxed", "offline", "twice", "half"),
        *(str(home.path / USER), "policy.approval", "policy.notice"),
    }
    home.run("protect", "--approval", "freeze")
    # Restoring one of the two alone would leave Codex unable to load either.
    assert home.run("protect", home.path / USER).stdout.count("NOT restored") == 2
    assert "url" not in tomllib.loads((home.path / USER).read_text())["mcp_servers"]["twice"]
    said = home.run("protect", *originals).stdout
    assert (
        said.count("restored, and NOT guarded"),
        len(re.findall(": (already guarded|mended) as", said)),
        broken(),
    ) == (8, 3, set())
    assert "HTTPS_PROXY" in tomllib.loads((home.path / USER).read_text())["mcp_servers"]["offline"]["env_vars"]
    assert (home.path / PROJECT).read_text() == originals[home.path / PROJECT]
    home.run("protect", "--undo", *originals)
    assert {path: path.read_text() for path in originals} == originals
