"""Published servers work confined, with no flag but `--confine`. Each downloads itself into its private home."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from schemaward.confine.kernel import abi
from tests.hosts.programs import MODULES
from tests.support.gateway import GREETING, http_server
from tests.support.host import Host
from tests.support.schemas import ECOSYSTEM
from tests.support.service import SCHEMAWARD

pytestmark = [
    pytest.mark.programs,
    pytest.mark.skipif(not abi(), reason="this kernel has no Landlock"),
    pytest.mark.skipif(not MODULES.exists() or not shutil.which("git"), reason="needs git, and `make test-all`"),
]
BIN, OFFICIAL = Path(sys.executable).parent, "@modelcontextprotocol/server"
WRITE = ("write_file", {"path": "DIR/a.txt", "content": "x"}, "Successfully")
TIME = ("get_current_time", {"timezone": "UTC"}, "datetime")
ENTITY = {"name": "Ada", "entityType": "person", "observations": []}
THOUGHT = {"thought": "x", "thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": False}
PAGE = """
import http.server, socket, sys
server = http.server.HTTPServer(None, http.server.SimpleHTTPRequestHandler, bind_and_activate=False)
server.socket = socket.socket(fileno=int(sys.argv[1]))
server.serve_forever()
"""
# The command, a tool, its arguments, and what its result says. DIR and URL stand for the test's own.
SERVERS = {
    "files": (f"npx -y {OFFICIAL}-filesystem@2026.8.31 DIR", *WRITE),
    "memory": (f"npx -y {OFFICIAL}-memory@2026.8.31", "create_entities", {"entities": [ENTITY]}, "Ada"),
    "thinking": (f"npx -y {OFFICIAL}-sequential-thinking@2026.8.31", "sequentialthinking", THOUGHT, "thoughtNumber"),
    "everything": (f"npx -y {OFFICIAL}-everything@2026.8.31", "echo", {"message": "hello"}, "hello"),
    "git": ("uvx mcp-server-git --repository DIR", "git_add", {"repo_path": "DIR", "files": ["mcp"]}, "staged"),
    "fetch": ("uvx mcp-server-fetch --allow-private-ips", "fetch", {"url": "URL", "raw": True}, "hello"),
    "sqlite": (
        "uvx --with mcp<2 mcp-server-sqlite --db-path DIR/notes.db",
        "create_table",
        {"query": "CREATE TABLE notes (text)"},
        "created",
    ),
    "time": ("uvx mcp-server-time", *TIME),
    "calculator": ("uvx --with mcp<2 mcp-server-calculator", "calculate", {"expression": "6*7"}, "42"),
    "time, from a virtual environment": (f"{BIN}/mcp-server-time", *TIME),
    "time, as a module": (f"{BIN}/python -m mcp_server_time", *TIME),
    "files, as a script": (f"node {MODULES}/{OFFICIAL}-filesystem/dist/index.js DIR", *WRITE),
    "everything, as a script": (
        f"node {ECOSYSTEM}/node_modules/{OFFICIAL}-everything/dist/index.js",
        "echo",
        {"message": "hello"},
        "hello",
    ),
}
OLDER = [(name, version) for name in ("files", "git") for version in (2, 4)]


@pytest.mark.parametrize(("name", "version"), [*((name, "") for name in SERVERS), *OLDER])
def test_it_works(home, tmp_path, name, version):
    folder = home.write("work/mcp", "hello").parent
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True, env=home.env)
    env = os.environ | {"HOME": str(home.path), "PATH": f"{BIN}:{os.environ['PATH']}", "UV_NATIVE_TLS": "1"}
    with http_server([sys.executable, "-c", PAGE], cwd=folder, stderr=subprocess.DEVNULL) as url:
        command, tool, arguments, says = json.loads(
            json.dumps(SERVERS[name]).replace("DIR", str(folder)).replace("URL", url)
        )
        proxy = [*SCHEMAWARD, "proxy", "--shared", "--name", "s", "--confine", "--", *command.split()]
        with Host(tmp_path, command=proxy, env=env | {"SCHEMAWARD_LANDLOCK_ABI": str(version)}, cwd=home.path) as host:
            assert "result" in host.ask("initialize", **GREETING), host.stderr()
            host.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
            result = host.call(tool, arguments)["result"]
    assert (result.get("isError", False), says in json.dumps(result)) == (False, True), result
