"""Replicas that share no store, behind a real nginx. One of its three is down."""

from contextlib import ExitStack, closing

import pytest

from tests.support.gateway import Gateway, HttpHost, table
from tests.support.host import SCRIPTED, write_pages
from tests.support.nginx import balancer
from tests.support.schemas import COUNTED, FUSE, bomb, tool

pytestmark = pytest.mark.programs


@pytest.fixture
def behind_nginx(tmp_path):
    write_pages(tmp_path, [tool("t", COUNTED), bomb()])
    keys = {"command": [*SCRIPTED, tmp_path]}
    with balancer(tmp_path) as (origin, ports), ExitStack() as stack:
        options = {"more": table("servers.files", **keys), "listen": {"public_url": origin}}
        yield origin, [stack.enter_context(Gateway(keys, port=port, **options)) for port in ports[:2]]


def test_a_commands_session_stays_with_its_replica_and_begins_again_when_that_stops(behind_nginx):
    origin, replicas = behind_nginx
    host = HttpHost(url := f"{origin}/files/mcp").greet()
    with closing(host.http("GET")) as stream:
        assert all("result" in host.call("t", {"n": 1}) for _ in range(4))
        host.call("bomb", FUSE)
        assert next(iter(stream))["method"] == "notifications/tools/list_changed"
    max(replicas, key=lambda each: each.metric("sessions")).stop()
    assert host.post("ping").status == 404
    assert HttpHost(url).greet().listed() == ["t", "bomb"], "a quarantine is each replica's own"


def test_stateless_calls_need_no_stickiness(behind_nginx):
    origin, replicas = behind_nginx
    host = HttpHost(f"{origin}/s/mcp", stateless=True)
    assert [host.call("t", {"n": n})["result"].get("isError") for n in (1, 1, "x", "x")] == [None, None, True, True]
    assert all(each.metric("decisions_total", route="arguments") for each in replicas)
