"""The official SDKs' clients, each in a process of its own, in front of the scripted server."""

import json
import select
import subprocess
import sys
from contextlib import suppress

import psutil

from .host import SCRIPTED, write_pages
from .processes import children
from .schemas import ECOSYSTEM, structured
from .service import SCHEMAWARD

HOSTS = {
    "Python SDK": [sys.executable, ECOSYSTEM / "py_host.py"],
    "@modelcontextprotocol/sdk": ["node", ECOSYSTEM / "ts_host.mjs", "sdk"],
    "@modelcontextprotocol/client": ["node", ECOSYSTEM / "ts_host.mjs", "client"],
}
HUNG = {"error": "hung"}


class SdkHost:
    def __init__(self, name, folder, settings=None):
        """With `settings`, the proxy stands between them."""
        (folder / "settings.toml").write_text(settings or "")
        proxy = [] if settings is None else [*SCHEMAWARD, "proxy", "--config", folder / "settings.toml", "--"]
        self._command, self._folder, self._process = [*HOSTS[name], *proxy, *SCRIPTED, folder], folder, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            for each in (*children(self._process.pid, recursive=True), self._process):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            self._process.communicate()
            self._process = None

    def turn(self, tools, value, cap_s=60):
        """List `tools`, and have the last one answer with `value`."""
        write_pages(self._folder, tools)
        (self._folder / "result").write_text(json.dumps(structured(value)))
        if not self._process:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            self._process = subprocess.Popen(self._command, **pipes)
            assert self._process.stdout.readline()
        self._process.stdin.write(json.dumps(value).encode() + b"\n")
        self._process.stdin.flush()
        if select.select([self._process.stdout], [], [], cap_s)[0] and (line := self._process.stdout.readline()):
            return json.loads(line)
        self.__exit__()
        return HUNG
