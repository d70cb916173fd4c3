"""A framework's agent in front of the scripted server, directly or through the proxy."""

import json
import os
import select
import subprocess
import sys

from tests.hosts.programs import NAMESPACES
from tests.support.host import SCRIPTED, write_pages
from tests.support.schemas import ROOT, structured
from tests.support.sdk_hosts import HUNG
from tests.support.service import SCHEMAWARD

# Each framework's adapters. pydantic-ai inlines references for Qwen, and LlamaIndex reaches Gemini as Vertex AI.
PROVIDERS = {
    "langchain": ("openai", "gemini"),
    "pydantic-ai": ("openai", "gemini", "qwen"),
    "openai-agents": ("openai",),
    "llamaindex": ("openai", "gemini"),
    "ai-sdk": ("openai", "gemini"),
}
# Only for an agent that waits for ever: one that works for ever meets its cap on CPU time.
_WAIT_S = 280


class Framework:
    def __init__(self, name, folder, settings=None, also=()):
        """With `settings`, the proxy stands between them. `also` is the command of a second server."""
        (folder / "settings.toml").write_text(settings or "")
        proxy = [] if settings is None else [*SCHEMAWARD, "proxy", "--config", folder / "settings.toml", "--"]
        offline = [*NAMESPACES, sys.executable, "-m", "tests.frameworks.offline", name]
        self._command = [*offline, *proxy, *SCRIPTED, folder, *(["+", *proxy, *also] if also else [])]
        self._folder, self._process = folder, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def run(self, provider, tools, calls=(), value=None, cpu_s=60):
        """List `tools`, have the model make `calls`, each a name and arguments, and answer with `value`."""
        write_pages(self._folder, tools)
        result = structured({} if value is None else value) | {"content": [{"type": "text", "text": "it ran"}]}
        (self._folder / "result").write_text(json.dumps(result))
        if not self._process:
            with (self._folder / "stderr").open("a") as errors:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
                environment = {"HOME": self._folder, "PATH": f"{os.defpath}:/sbin:/usr/sbin"}
                self._process = subprocess.Popen(self._command, cwd=ROOT, env=environment, text=True, **pipes)
        print(json.dumps([provider, calls, cpu_s]), file=self._process.stdin, flush=True)
        if select.select([self._process.stdout], [], [], _WAIT_S)[0] and (line := self._process.stdout.readline()):
            return json.loads(line)
        self.__exit__()
        return HUNG
