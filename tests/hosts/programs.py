"""The real hosts, from the copies in node_modules here, each run offline in a home of the test's own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import tomlkit

from tests.hosts.offline import HTTP_PORT, MODEL_PORT
from tests.support.model import offered, results
from tests.support.schemas import NODE_22, ROOT

MODULES = Path(__file__).with_name("node_modules")
MODEL, REMOTE = f"http://127.0.0.1:{MODEL_PORT}", f"http://127.0.0.1:{HTTP_PORT}"
NAMESPACES = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]

real_host = [
    pytest.mark.programs,
    pytest.mark.skipif(not MODULES.exists(), reason="needs the hosts, which `make test-all` installs"),
]


class Program(NamedTuple):
    """`settings` go in `file`, with the servers under `table`. `prompt` is the words for one turn."""

    command: list
    prompt: list
    env: dict
    file: str
    table: str
    settings: dict


CLAUDE = Program(
    [MODULES / "@anthropic-ai/claude-code-linux-x64/claude"],
    ["-p", "hi", "--allowedTools", "mcp__near,mcp__far"],
    {"ANTHROPIC_BASE_URL": MODEL, "ANTHROPIC_API_KEY": "dummy", "ENABLE_TOOL_SEARCH": "false"}
    # The machine may be busy.
    | dict.fromkeys(("MCP_TIMEOUT", "CLAUDE_CODE_MCP_STARTUP_WAIT_MS"), "120000"),
    ".claude.json",
    "mcpServers",
    {},
)
CODEX = Program(
    [NODE_22, MODULES / "@openai/codex/bin/codex.js"],
    ["exec", "--skip-git-repo-check", "hi"],
    {},
    ".codex/config.toml",
    "mcp_servers",
    {
        "model": "mock",
        "model_provider": "mock",
        "model_providers": {"mock": {"name": "mock", "base_url": f"{MODEL}/v1", "wire_api": "responses"}},
    },
)
GEMINI = Program(
    [NODE_22, MODULES / "@google/gemini-cli/bundle/gemini.js"],
    ["-m", "gemini-2.5-flash", "--yolo", "-p", "hi"],
    {"GOOGLE_GEMINI_BASE_URL": MODEL, "GEMINI_API_KEY": "dummy", "GEMINI_CLI_NO_RELAUNCH": "true"},
    ".gemini/settings.json",
    "mcpServers",
    {
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        "privacy": {"usageStatisticsEnabled": False},
    },
)
COPILOT = Program(
    [MODULES / "@github/copilot-linux-x64/copilot"],
    ["-p", "hi", "--allow-all-tools"],
    {"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_BASE_URL": f"{MODEL}/v1", "COPILOT_MODEL": "gpt-4.1"},
    ".copilot/mcp-config.json",
    "mcpServers",
    {},
)
OPENCODE = Program(
    [MODULES / "opencode-linux-x64-baseline/bin/opencode"],
    ["run", "--pure", "hi"],
    {"OPENCODE_DISABLE_MODELS_FETCH": "1"},
    ".config/opencode/opencode.json",
    "mcp",
    {
        "$schema": "https://opencode.ai/config.json",
        "model": "mock/mock",
        "provider": {
            "mock": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": f"{MODEL}/v1", "apiKey": "dummy"},
                "models": {"mock": {}},
            }
        },
    },
)


def started(words, **more):
    """An entry for a local server, as all but opencode spell it."""
    return {"command": words[0], "args": words[1:], **more}


def remote(name, **more):
    return {"url": f"{REMOTE}/{name}/mcp", **more}


class Run(NamedTuple):
    """`notes` has what each server wrote down, by its name."""

    status: int
    output: str
    turns: list
    notes: dict

    @property
    def tools(self):
        """Our servers' tools that the model was offered in its first turn."""
        assert self.turns, self.output
        return {name: schema for name, schema in offered(self.turns[0]).items() if name.endswith("count")}

    @property
    def results(self):
        return results(self.turns[-1])

    def start(self, name):
        return next(each for each in self.notes[name] if "words" in each)

    def requests(self, name, method):
        return [each for each in self.notes[name] if each.get("message", {}).get("method") == method]


class Desk:
    """One user with one host. `project` is the folder that they work in."""

    def __init__(self, home, program):
        self.home, self.program = home, program
        self.project, self._notes = home.path / "project", home.path / "notes"
        for folder in (self.project, self._notes):
            folder.mkdir()

    def local(self, name, *words):
        """The command of a local server."""
        return [sys.executable, "-S", str(Path(__file__).with_name("server.py")), str(self._notes), name, *words]

    def write(self, name, document):
        return self.home.write(name, tomlkit.dumps(document) if name.endswith("toml") else json.dumps(document))

    def configure(self, servers, **settings):
        if self.program is CODEX:
            servers = {name: entry | {"default_tools_approval_mode": "approve"} for name, entry in servers.items()}
        return self.write(self.program.file, self.program.settings | settings | {self.program.table: servers})

    def protect(self, *words):
        return self.home.run("protect", *words)

    def run(self, *words, calls=(), **variables):
        """Without `words`, one prompt, which the model answers with `calls`."""
        for earlier in self._notes.iterdir():
            earlier.unlink()
        env = {"HOME": self.home.path, "PATH": os.defpath} | self.program.env | variables
        command = [*self.program.command, *(words or self.program.prompt)]
        job = {"command": command, "env": env, "cwd": self.project, "folder": self._notes, "calls": calls}
        ran = subprocess.run(
            [*NAMESPACES, sys.executable, "-m", "tests.hosts.offline"],
            input=json.dumps(job, default=str),
            capture_output=True,
            text=True,
            cwd=ROOT,
            env={"PATH": os.environ["PATH"]},
        )
        assert not ran.returncode, ran.stderr + (self._notes / "output").read_text()
        files = self._notes.glob("*.jsonl")
        notes = {file.stem: [json.loads(line) for line in file.read_text().splitlines()] for file in files}
        return Run(**json.loads(ran.stdout), notes=notes)
