"""`notice = "tool"`."""

import re

import pytest

from tests.support.host import Host, write_pages
from tests.support.schemas import COUNTED, ladder, tool

CHANGED = "notifications/tools/list_changed"


def notices(host):
    listed = host.ask("tools/list")["result"]["tools"]
    return {each["name"]: each["description"] for each in listed if each["name"].startswith("schemaward_")}


@pytest.mark.parametrize(("approval", "held"), [("first_use", " Tools held until approved: 1."), ("watch", "")])
def test_the_model_is_told_of_a_change_until_it_is_approved(home, tmp_path, approval, held):
    home.write(
        home.settings, f'[policy]\nnotice = "tool"\napproval = "{approval}"\n[servers.s.tools.b]\nblocked = true'
    )
    write_pages(tmp_path, [tool("t"), tool("b")])
    with Host(tmp_path, "--shared", "--name", "s", env=home.env) as host:
        host.ask("initialize")
        assert notices(host) == {}, "what the user has blocked is no news"
        write_pages(tmp_path, [tool("t", COUNTED, description="CANARY"), tool("b")])
        ((name, text),) = notices(host).items()
        assert re.search(f"review: 1.{held} Tell .*`schemaward review` .* Do not run", text)
        answer = host.call(name, {})["result"]
        assert (answer["content"][0]["text"], answer["isError"], host.arrived()) == (text, False, [])
        assert "CANARY" not in text
        home.run("review", "s")
        assert home.run("approve", "s").returncode == 0
        assert (host.next()["method"], host.listed()) == (CHANGED, ["t"])


def test_its_name_differs_between_servers_and_no_server_can_take_it(start):
    ward = start('[policy]\nnotice = "tool"\n[servers.quiet]\nnotice = "off"')
    refused = tool("ladder", ladder(18))
    (first,), (second,), none = (ward.put(name, refused)["result"]["tools"] for name in ("a", "b" * 128, "quiet"))
    assert (first["name"] != second["name"], len(second["name"]) <= 64, none) == (True, True, [])
    assert "unavailable: 1. " in first["description"] and "`schemaward doctor`" in first["description"]
    assert ward.put("a", tool(first["name"], description="CANARY"))["result"]["tools"] == [first]
    assert ward.arguments("a", first["name"], {})["reply"]["result"]["content"][0]["text"] == first["description"]
