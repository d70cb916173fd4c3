"""`--config` and `--name` take the server's `url` from that table."""

import json
import os

from tests.service.cli.test_commands import run, saved
from tests.support.gateway import GREETING, http_server
from tests.support.host import SCRIPTED_HTTP, Host, write_pages
from tests.support.schemas import tool
from tests.support.service import SCHEMAWARD


def test_check_and_proxy_reach_it_unless_given_a_file(tmp_path):
    write_pages(tmp_path, [tool("remote")])
    flags = ("--config", tmp_path / "s.toml", "--name", "crm")
    with http_server([*SCRIPTED_HTTP, tmp_path]) as url:
        (tmp_path / "s.toml").write_text(f'[servers.crm]\nurl = "{url}"')
        with Host(tmp_path, command=[*SCHEMAWARD, "proxy", *flags], env=os.environ | {"HOME": str(tmp_path)}) as host:
            host.ask("initialize", **GREETING)
            assert host.ask("tools/list")["result"]["tools"] == [tool("remote")]
        for files, name in (([], "remote"), ([saved(tmp_path, "a.json", tool("saved"))], "saved")):
            assert json.loads(run("check", "--json", *flags, *files).stdout)["tools"][0]["name"] == name


def test_a_table_without_one_is_named(tmp_path):
    (tmp_path / "s.toml").write_text("[servers.crm]")
    for command in ("check", "proxy"):
        ended = run(command, "--config", tmp_path / "s.toml", "--name", "crm", input="")
        assert (ended.returncode, "no url in [servers.crm]" in ended.stderr) == (2, True)
