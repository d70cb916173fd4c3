"""Callers of a gateway who are shown different tools."""

import pytest

from tests.support.gateway import HttpHost, table
from tests.support.host import SCRIPTED, write_pages
from tests.support.schemas import tool
from tests.support.service import eventually
from tests.support.store import FIRST_USE
from tests.support.tokens import Tokens


@pytest.mark.programs
def test_a_tool_is_removed_only_when_its_own_caller_loses_it(store, tmp_path):
    tokens = Tokens(tmp_path)
    policy = FIRST_USE + table("servers.s", command=[*SCRIPTED, tmp_path], confine=False) + tokens.access("s")
    with store.service(policy, flags=["--listen", "127.0.0.1:0"]) as ward:

        def visit(subject, *names):
            write_pages(tmp_path, [tool(each) for each in names])
            url = f"http://127.0.0.1:{ward.events('ready')[0]['listen_port']}/s/mcp"
            host = HttpHost(url, token=tokens.of(subject)).greet()
            listed = host.listed()
            host.http("DELETE").close()
            eventually(lambda: not store.query("SELECT 1 FROM listings"))
            return listed

        visit("admin", "find", "purge")
        assert (visit("user", "find", "new"), store.pending("s")) == (["find"], {"new": "added"})
        store.approve_all("s")
        assert visit("admin", "find", "purge") == ["find", "purge"]
        assert (visit("admin", "find"), store.pending("s")) == (["find"], {"purge": "removed"})
