"""What fails `check --strict`."""

import json
from xml.etree import ElementTree

import pytest

from tests.service.cli.test_commands import run, saved
from tests.support.schemas import obj, tool


def test_an_ignored_code_is_still_reported_and_fails_nothing():
    listing = json.dumps({"tools": [tool("odd name", obj(q={"type": "string", "nullable": True}))]})
    one = run("check", "--strict", "--junit", "--ignore", "nullable", "-", input=listing)
    case = ElementTree.fromstring(one.stdout).find(".//testcase")
    assert (one.returncode, one.stderr) == (1, "schemaward: --strict fails on unusual_name\n")
    assert [(each.tag, each.text[:8]) for each in case] == [("failure", "unusual_"), ("system-out", "nullable")]
    both = run("check", "--strict", "--ignore", "nullable", "--ignore", "unusual_name", "-", input=listing)
    assert (both.returncode, "nullable" in both.stdout) == (0, True)


@pytest.mark.parametrize("code", ["external_ref", "nulable"])
def test_only_a_warning_or_advice_can_be_ignored(code):
    ended = run("check", "--ignore", code, "-", input="")
    assert (ended.returncode, code in ended.stderr, "nullable" in ended.stderr) == (2, True, True)


def test_a_pinned_tool_that_has_gone_fails(tmp_path):
    pins = run("check", "--pins", saved(tmp_path, "crm.json", tool("stays"), tool("goes"))).stdout
    (tmp_path / "s.toml").write_text(pins + "[servers.crm.tools.unpinned]\nblocked = true")
    words = ("check", "--config", tmp_path / "s.toml", saved(tmp_path, "crm.json", tool("stays")))
    lax, strict = run(*words), run(*words, "--strict", "--junit")
    assert (lax.returncode, strict.returncode, 'pin "goes"' in lax.stderr) == (0, 1, True)
    assert ElementTree.fromstring(strict.stdout).find(".//failure").get("type") == "pinned_tool_gone"
    assert run(*words, "--strict", "--ignore", "pinned_tool_gone").returncode == 0


def test_only_the_flag_gives_advice_on_portability(tmp_path):
    (tmp_path / "s.toml").write_text('[servers.a.tools.t]\nshown_schemas = "portable"')
    listing = saved(tmp_path, "a.json", tool("t", obj(q={"type": "array"})), tool("plain", obj(q={"type": "string"})))
    assert run("check", "--strict", "--config", tmp_path / "s.toml", listing).returncode == 0
    ended = run("check", "--strict", "--portable", "--json", listing)
    advice = [[(each["code"], each["pointer"]) for each in t["advice"]] for t in json.loads(ended.stdout)["tools"]]
    assert (ended.returncode, advice) == (1, [[("not_portable", "/inputSchema/properties/q")], []])
