"""Harm stays with its cause."""

import json

from tests.support.schemas import BACKTRACKING, FUSE, obj, real_listings, tool


def test_a_value_that_is_slow_only_to_explain_costs_its_siblings_nothing(start):
    ward = start()
    ward.put("s", tool("t", obj(q=BACKTRACKING | {"maxLength": 9})), tool("sibling"))
    assert [ward.arguments("s", "t", FUSE)["verdict"] for _ in range(7)] == ["invalid"] * 7
    assert (ward.arguments("s", "sibling", {})["allow"], ward.metric("worker_deaths_total")) == (True, 0)


def test_a_listing_of_millions_of_empty_tools_is_too_large(ward, server):
    decision = ward.ask("PUT", f"/v1/servers/{server}/tools", b'{"tools":[%b{}]}' % (b"{}," * 5_500_000))
    assert (decision["verdict"], "tools_per_server" in decision.text) == ("too_large", True)


def test_equal_definitions_of_one_name_are_stored_and_inspected_once(start):
    ward, (listing,) = start(), real_listings("live-ms-365.json").values()
    ward.ask("PUT", "/v1/servers/s:first/tools", listing)
    size, jobs = ward.metric("registry_bytes"), ward.metric("inspection_seconds_count")
    assert {ward.ask("PUT", f"/v1/servers/s:{view}/tools", listing).status for view in range(30)} == {200}
    ward.ask("PUT", "/v1/servers/s:more/tools", listing.replace(b"[", b"[%b," % json.dumps(tool("new")).encode(), 1))
    assert ward.metric("inspection_seconds_count") == jobs + 2
    assert ward.metric("registry_bytes") < size * 1.3
    for view in ("first", "more", *range(30)):
        ward.ask("DELETE", f"/v1/servers/s:{view}")
    assert ward.metric("registry_bytes") == 0


def test_reloads_go_on_after_any_failure(start):
    ward = start()
    for settings in (
        "[limits]\ncost = 100000000000000000000",
        "a = " + "[" * 100_000,
        '[servers.s]\nschema_dir = "\\u0000"',
    ):
        assert ward.reload(settings)["event"] == "reload_failed"
    assert ward.reload("")["event"] == "reloaded"
