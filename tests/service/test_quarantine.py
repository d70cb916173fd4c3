import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.schemas import BACKTRACKING, FUSE, bomb, ladder, obj, structured, tool
from tests.support.service import codes, eventually, refused


@pytest.fixture
def held(ward, server):
    ward.put(server, bomb(), tool("sibling"))
    decision = ward.arguments(server, "bomb", FUSE)
    assert (decision.status, codes(decision)) == (409, ["timeout"])
    return server


def test_a_timeout_costs_only_that_tool_and_no_more_workers(ward, held):
    jobs = ward.metric("validation_seconds_count")
    assert codes(ward.arguments(held, "bomb", {"q": "1"})) == ["timeout"]
    assert codes(ward.result(held, "bomb", structured(1))) == ["timeout"]
    assert ward.metric("validation_seconds_count") == jobs
    assert ward.arguments(held, "sibling", {})["allow"]
    ward.put(f"{held}-other", bomb())
    assert ward.arguments(f"{held}-other", "bomb", {"q": "11"})["allow"]
    assert ward.metric("quarantined_tools", server=held) == 1
    assert eventually(lambda: [each["tool"] for each in ward.events("quarantine") if each["server"] == held]) == [
        "bomb"
    ]


def test_no_listing_releases_it(ward, held):
    reworded = tool("bomb", obj(q=BACKTRACKING | {"description": "new"}), description="safe now")
    assert ward.put(held, bomb())["result"] == {"tools": []}
    assert refused(ward.put(held, reworded)) == {"bomb": "timeout"}
    assert refused(ward.put(f"{held}:view", bomb())) == {"bomb": "timeout"}
    ward.ask("DELETE", f"/v1/servers/{held}")
    assert refused(ward.put(held, bomb())) == {"bomb": "timeout"}


def test_new_constraints_are_a_new_tool_and_the_old_stay_held(ward, held):
    assert refused(ward.put(held, tool("bomb", obj(q={"pattern": "^[0-9]+$"})))) == {}
    assert ward.arguments(held, "bomb", FUSE)["verdict"] == "invalid"
    assert refused(ward.put(held, bomb())) == {"bomb": "timeout"}


def test_release_lifts_a_quarantine_but_no_refusal(ward, held):
    ward.put(held, bomb(), tool("ladder", ladder(18)))
    assert refused(ward.post(held, "release", "bomb")) == {"ladder": "too_costly"}
    assert refused(ward.post(held, "release", "ladder")) == {"ladder": "too_costly"}
    assert ward.arguments(held, "bomb", {"q": "11"})["allow"]
    assert ward.post(held, "release", "typo")["verdict"] == "unknown_tool"
    assert ward.post("unlisted", "release", "bomb")["verdict"] == "unknown_server"


def test_a_name_releases_its_views(ward, held):
    ward.put(f"{held}:view", bomb())
    ward.ask("DELETE", f"/v1/servers/{held}")
    assert ward.post(held, "release", "bomb").status == 200
    assert ward.arguments(f"{held}:view", "bomb", {})["allow"]


def test_queued_calls_do_not_each_cost_a_worker(ward, server):
    ward.put(server, bomb())
    eventually(ward.is_whole)
    deaths, quarantines = ward.metric("worker_deaths_total"), ward.metric("quarantines_total")
    with ThreadPoolExecutor(12) as threads:
        decisions = list(threads.map(lambda _: ward.arguments(server, "bomb", FUSE), range(12)))
    assert [codes(each) for each in decisions] == [["timeout"]] * 12
    assert ward.metric("worker_deaths_total") - deaths <= ward.metric("workers_wanted") / 2
    assert ward.metric("quarantines_total") - quarantines == 1


def test_the_budget_stops_a_ladder_that_the_inspector_let_by(start):
    ward = start("[limits]\ncost = 1_000_000_000_000_000\nschema_depth = 200")
    assert refused(ward.put("s", tool("t", ladder(40)))) == {}
    assert codes(ward.arguments("s", "t", {"q": 1})) == ["timeout"]
    assert codes(ward.validate(ladder(40), {"q": 1})) == ["timeout"]
    assert ward.validate(True, 1)["allow"]


def test_the_cpu_spent_on_a_timeout_is_the_budget(start):
    ward = start(flags=["--budget-ms", "500", "--workers", "1"])
    ward.put("s", bomb())
    (fork_server,) = {worker.parent() for worker in ward.workers()}
    assert "500 ms" in ward.arguments("s", "bomb", FUSE)["findings"][0]["message"]
    spent = fork_server.cpu_times()
    assert 0.45 <= spent.children_user + spent.children_system <= 0.6


def test_an_overrun_at_listing_is_blamed_on_its_tool(start):
    ward = start("[limits]\ncompile_budget_ms = 15")
    wide = tool("wide", obj(**{f"p{number}": {"pattern": f"\\p{{L}}{number}"} for number in range(4900)}))
    assert refused(ward.put("s", tool("a"), wide, tool("b"))) == {"wide": "timeout"}
    assert refused(ward.put("s", wide, tool("b"))) == {"wide": "timeout"}
    assert ward.metric("worker_deaths_total") == 1
    ward.reload("[limits]\ncompile_budget_ms = 60_000")
    assert refused(ward.post("s", "release", "wide")) == {}


def test_a_timed_quarantine_doubles(start):
    ward = start("[policy]\nquarantine_s = 0.4", ["--budget-ms", "20"])
    ward.put("s", bomb())
    for term in (0.4, 0.8):
        began = time.monotonic()
        assert codes(ward.arguments("s", "bomb", FUSE)) == ["timeout"]
        eventually(lambda: ward.arguments("s", "bomb", {})["allow"])
        assert time.monotonic() - began > term


def test_it_shows_while_its_server_is_not_listed(ward, held):
    ward.ask("DELETE", f"/v1/servers/{held}")
    (counts,) = [each for each in ward.ask("GET", "/v1/servers")["servers"] if each["server"] == held]
    assert (counts["tools"], counts["quarantined"]) == (0, ["bomb"])
    ward.post(held, "release", "bomb")
    assert f'"{held}"' not in ward.ask("GET", "/v1/servers").text


def test_a_long_name_is_not_kept_whole(ward, server):
    name, sibling = "n" * 9000, "n" * 9001
    ward.put(server, bomb(name), bomb(sibling))
    assert codes(ward.arguments(server, name, FUSE)) == ["timeout"]
    assert ward.arguments(server, sibling, {})["allow"]
    ward.ask("DELETE", f"/v1/servers/{server}")
    assert "n" * 200 not in ward.ask("GET", "/v1/servers").text
    ward.post(server, "release", name)
    assert not refused(ward.put(server, bomb(name)))


def test_a_reload_does_not_bring_back_a_term_that_has_run_out(start):
    ward = start("[policy]\nquarantine_s = 0.1", ["--budget-ms", "20"])
    ward.put("s", bomb())
    ward.arguments("s", "bomb", FUSE)
    time.sleep(0.1)
    ward.reload("")
    assert ward.arguments("s", "bomb", {})["allow"]
