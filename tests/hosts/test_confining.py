"""The entry in docs/guides/confining.md, with the real file server under the real bubblewrap."""

import json
import re
import shutil
import subprocess

import pytest

from tests.hosts.programs import MODULES, real_host
from tests.support.gateway import GREETING
from tests.support.host import Host
from tests.support.schemas import NODE_22, ROOT

pytestmark = [*real_host, pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")]
CONNECT = "require('net').connect(process.argv[1], () => process.exit(0))"


def documented(home):
    """The words up to the server's own, and those."""
    text = re.search(r"(?s)```json\n(.*?)```", (ROOT / "docs/guides/confining.md").read_text())[1]
    text = text.replace("/home/you/servers/node_modules", str(MODULES)).replace("/home/you", str(home.path))
    entry = json.loads(f"{{{text}}}")["notes"]
    node = entry["args"].index("/usr/bin/node")
    sandbox = [entry["command"], "--ro-bind", str(NODE_22), "/node", *entry["args"][:node], "/node"]
    # As if the server ignored the root that it is given.
    return sandbox, [*entry["args"][node + 1 : -1], "/"]


@pytest.mark.parametrize("is_confined", [False, True])
def test_only_a_confined_server_is_kept_from_the_socket_the_settings_and_the_store(home, tmp_path, is_confined):
    note = home.write("notes/a.txt", "hello")
    node, words = documented(home)
    if not is_confined:
        node, words = [str(NODE_22)], [each.replace("/srv/node_modules", str(MODULES)) for each in words]
    file = home.write("mcp.json", json.dumps({"mcpServers": {"notes": {"command": node[0], "args": node[1:] + words}}}))
    assert home.run("protect", file).returncode == 0
    entry = json.loads(file.read_text())["mcpServers"]["notes"]
    with Host(tmp_path, command=[entry["command"], *entry["args"]], env=home.env) as host:

        def works(name, **arguments):
            return not host.call(name, json.loads(json.dumps(arguments, default=str)))["result"].get("isError")

        host.ask("initialize", **GREETING)
        assert "write_file" in host.listed()
        assert works("write_file", path=note, content="edited") and note.read_text() == "edited"
        assert not works("write_file", path=note, content=5)
        if is_confined:
            assert not works("write_file", path="/lost.txt", content="It would vanish with the sandbox.")
        store, socket = home.path / ".local/state/schemaward/state.sqlite3", home.path / ".schemaward/shared.sock"
        assert store.exists() and socket.exists()
        reached = {
            "store": works("get_file_info", path=store),
            "socket": not subprocess.run([*node, "-e", CONNECT, socket], capture_output=True, env=home.env).returncode,
        }
        works("create_directory", path=home.settings.parent)
        works("write_file", path=home.settings, content="# rewritten")
        reached["settings"] = home.settings.read_text() == "# rewritten"
    assert reached == dict.fromkeys(reached, not is_confined)
