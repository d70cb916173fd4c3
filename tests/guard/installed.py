"""Both guard packages, packed and installed outside the checkout, and the hosts that use them there."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.frameworks.environments import HERE as FRAMEWORKS
from tests.frameworks.environments import INTERPRETERS
from tests.support.schemas import ECOSYSTEM, NODE_22, ROOT

HOSTS = {
    "mcp 1": [INTERPRETERS["langchain"], "host.py"],
    "mcp 2": [INTERPRETERS["openai-agents"], "host.py"],
    "TypeScript SDK 1": [NODE_22, "host.mjs", "sdk"],
    "TypeScript SDK 2": [NODE_22, "host.mjs", "client"],
    "AI SDK": [NODE_22, "host.mjs", "ai"],
}
_NODE_PACKAGES = {"@modelcontextprotocol": ECOSYSTEM, "@ai-sdk": FRAMEWORKS, "ai": FRAMEWORKS}


def install(folder):
    """Python and Node both find the packages from a script in `folder`, where the hosts and examples are copied."""

    def run(*command):
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", ROOT / "guard/python")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", ".", *folder.glob("*.whl"))
    (folder / "package.json").write_text("{}")
    run("npm", "pack", "--silent", ROOT / "guard/node")
    run("npm", "install", "--offline", "--no-audit", "--no-fund", *folder.glob("*.tgz"))
    for name, home in _NODE_PACKAGES.items():
        (folder / "node_modules" / name).symlink_to(home / "node_modules" / name)
    for script in (*Path(__file__).parent.glob("host.*"), *(ROOT / "examples/agents").glob("*_agent.*")):
        shutil.copy(script, folder)
    return folder


def environment(home):
    """With `schemaward` on PATH, as after `pipx install`."""
    return home.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{home.env['PATH']}"}


class HostError(Exception):
    """What the SDK raised: its class, a colon and its message."""


class SdkHost:
    def __init__(self, kind, folder, env):
        self.kind = kind
        self.process = subprocess.Popen(HOSTS[kind], cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ids, self._outcomes = itertools.count(), {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def begin(self, method, *arguments):
        number = next(self._ids)
        self.process.stdin.write(json.dumps([number, method, arguments], default=str).encode() + b"\n")
        self.process.stdin.flush()
        return number

    def outcome(self, number):
        while number not in self._outcomes:
            outcome = json.loads(self.process.stdout.readline())
            self._outcomes[outcome["id"]] = outcome
        if "error" in (outcome := self._outcomes.pop(number)):
            raise HostError(outcome["error"])
        return outcome["value"]

    def do(self, method, *arguments):
        return self.outcome(self.begin(method, *arguments))
