"""The recipes of the guide to rules, on the official file, fetch and git servers."""

import os
import subprocess
import sys
from pathlib import Path

import mcp
import pytest
from mcp.types import ElicitResult

from tests.examples.test_manual import blocks
from tests.hosts.programs import MODULES
from tests.service.confine.test_real_servers import PAGE
from tests.support.gateway import http_server
from tests.support.schemas import NODE_22, ROOT
from tests.support.service import SCHEMAWARD

pytestmark = [
    pytest.mark.programs,
    pytest.mark.anyio,
    pytest.mark.skipif(not MODULES.exists(), reason="needs the file server, which `make test-all` installs"),
]
RECIPES = "".join(blocks(ROOT / "docs/guides/rules.md", "toml"))
FILES = [NODE_22, MODULES / "@modelcontextprotocol/server-filesystem/dist/index.js"]
UVX = Path(sys.executable).with_name("uvx")


def proxy(home, name, *server, recipes=RECIPES):
    home.write(home.settings, recipes)
    return [*map(str, (*SCHEMAWARD, "proxy", "--shared", "--name", name, "--", *server))]


def client(home, command, asked=None):
    """Its user allows only what has "first" in it."""

    async def answer(_, params):
        asked.append(params.message)
        is_first = "first" in params.message
        return ElicitResult(action="accept", content={"allow": True}) if is_first else ElicitResult(action="decline")

    env = os.environ | home.env | {"UV_NATIVE_TLS": "1"}
    server = mcp.StdioServerParameters(command=command[0], args=command[1:], env=env)
    return mcp.Client(server, elicitation_callback=answer)


async def failed(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).is_error


async def test_the_python_client_confirms_one_write_and_declines_another(home):
    notes, asked = home.write("notes/drafts/a", "open").parents[1], []
    secret = home.write("keys/b", "secret")
    async with client(home, proxy(home, "files", *FILES, home.path), asked) as files:
        for name, is_refused in (("first", False), ("second", True), ("drafts/third", False)):
            assert await failed(files, "write_file", path=f"{notes}/{name}", content="x") == is_refused
        assert not await failed(files, "read_text_file", path=f"{notes}/drafts/a")
        assert not await failed(files, "list_allowed_directories")
        assert await failed(files, "read_text_file", path=f"{notes}/../keys/b")
        assert await failed(files, "read_multiple_files", paths=[f"{notes}/first", str(secret)])
        assert await failed(files, "move_file", source=str(secret), destination=f"{notes}/drafts/b")
    assert (len(asked), sorted(each.name for each in notes.iterdir())) == (2, ["drafts", "first"])


def test_the_typescript_client_does_too(home):
    notes = home.write("notes/drafts/a", "").parents[1]
    host = [NODE_22, Path(__file__).with_name("confirming_host.mjs"), notes]
    printed = subprocess.check_output([*host, *proxy(home, "files", *FILES, home.path)], env=home.env, text=True)
    assert (printed.split(), sorted(each.name for each in notes.iterdir())) == (["false", "true"], ["drafts", "first"])


async def test_the_fetch_server_is_asked_only_for_allowed_hosts(home):
    folder = home.write("site/mcp", "hello").parent
    with http_server([sys.executable, "-c", PAGE], cwd=folder, stderr=subprocess.DEVNULL) as url:
        recipes = RECIPES.replace('"example.org"', '"127.0.0.1"')
        command = proxy(home, "fetch", UVX, "mcp-server-fetch", "--allow-private-ips", recipes=recipes)
        async with client(home, command) as fetch:
            assert not await failed(fetch, "fetch", url=url, raw=True)
            for other in ("localhost", "127.0.0.1@localhost"):
                result = await fetch.call_tool("fetch", {"url": url.replace("127.0.0.1", other)})
                assert "the user's rules do not allow it" in result.content[0].text


async def test_the_git_server_keeps_to_its_repository_and_asks_before_a_change(home):
    work, other, asked = home.write("work/first", "").parent, home.write("other/a", "").parent, []
    home.write("work/second", "")
    for folder in (work, other):
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True, env=home.env)
    async with client(home, proxy(home, "git", UVX, "mcp-server-git"), asked) as git:
        assert [await failed(git, "git_status", repo_path=str(each)) for each in (work, other)] == [False, True]
        assert not asked
        for name in ("first", "second"):
            await git.call_tool("git_add", {"repo_path": str(work), "files": [name]})
    assert subprocess.check_output(["git", "ls-files"], cwd=work, env=home.env, text=True) == "first\n"
