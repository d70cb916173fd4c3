"""What a user gets by installing each package: no other package, and types that fit each SDK."""

import json
import subprocess
import sys
from importlib.metadata import distributions, version

import pytest

from tests.frameworks.environments import needs_frameworks
from tests.guard.installed import HOSTS
from tests.support.schemas import NODE_22, ROOT

pytestmark = [pytest.mark.programs, needs_frameworks]
each_mcp = pytest.mark.parametrize("kind", ["mcp 1", "mcp 2"])

PYTHON = """
import mcp
from schemaward_guard import guard

async def main(server: mcp.StdioServerParameters) -> None:
    async with guard(mcp.stdio_client(server), name="crm") as (read, write):
        mcp.ClientSession(read, write)
    guard("http://127.0.0.1", name="crm")  # type: ignore[arg-type]
"""
TYPESCRIPT = """
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport } from "@ai-sdk/mcp/mcp-stdio";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { guard } from "schemaward-guard";

declare const client: Client, oldClient: OldClient, url: URL;
const http = guard(new StreamableHTTPClientTransport(url), { name: "crm" });
await client.connect(http);
await http.terminateSession();
await oldClient.connect(guard(new StdioClientTransport({ command: "x" }), { name: "crm", socket: "s" }));
await createMCPClient({ transport: guard(new Experimental_StdioMCPTransport({ command: "x" }), { name: "crm" }) });
await createMCPClient({ transport: http });
// @ts-expect-error
guard({ type: "http", url: "" }, { name: "crm" });
// @ts-expect-error
guard(http, {});
"""


def run(*command, cwd):
    ran = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_both_have_schemawards_version(installed):
    [python] = distributions(path=[str(installed)])
    node = json.loads((installed / "node_modules/schemaward-guard/package.json").read_text())
    assert python.version == node["version"] == version("schemaward")


@each_mcp
def test_the_wheel_needs_nothing_more(installed, kind):
    pip = [HOSTS[kind][0], "-m", "pip", "install", "--quiet", "--dry-run", "--no-index", "--report", "-"]
    report = json.loads(run(*pip, *installed.glob("*.whl"), cwd=installed.parent))
    assert [each["metadata"]["name"] for each in report["install"]] == ["schemaward-guard"]


@each_mcp
def test_the_python_types(installed, kind):
    assert (installed / "schemaward_guard/py.typed").exists()
    mypy = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--cache-dir=/dev/null"]
    run(*mypy, "--python-executable", HOSTS[kind][0], "-c", PYTHON, cwd=installed)


def test_a_misspelt_option_does_not_fall_back_to_the_shared_service(installed):
    script = """
    import { guard } from "schemaward-guard";
    try { guard({ start() {}, send() {}, close() {} }, { name: "crm", socketPath: "s" }); }
    catch (error) { console.log(error.message); }
    """
    assert 'no option "socketPath"' in run(NODE_22, "--input-type=module", "--eval", script, cwd=installed)


def test_the_node_package_needs_nothing_and_has_types(installed):
    assert list(json.loads((installed / "package-lock.json").read_text())["packages"]) == [
        "",
        "node_modules/schemaward-guard",
    ]
    (installed / "typed.mts").write_text(TYPESCRIPT)
    tsc = [NODE_22, ROOT / "guard/node/node_modules/typescript/bin/tsc"]
    run(*tsc, "--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext", "typed.mts", cwd=installed)
