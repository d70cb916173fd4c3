from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from schemaward.access.call_rates import CallRates
from tests.support.host import Host, write_pages
from tests.support.schemas import tool


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 70))), st.integers(1, 3))
def test_a_call_passes_exactly_when_the_last_minute_has_room(calls, limit):
    rates, passed, now = CallRates(), {"a": [], "b": []}, 0
    for key, pause in calls:
        now += pause
        wait_s = rates.wait_s(key, limit, now)
        assert (wait_s == 0) == (sum(now - each < 60 for each in passed[key]) < limit)
        if wait_s:
            assert (rates.wait_s(key, limit, now + wait_s - 1), rates.wait_s(key, limit, now + wait_s)) == (1, 0)
        else:
            rates.count(key, now)
            passed[key].append(now)


def test_a_servers_tools_share_its_rate_unless_they_have_their_own(start, tmp_path):
    ward = start("[policy]\ncalls_per_minute = 3\n[servers.s.tools.own]\ncalls_per_minute = 1")
    for server in ("s", "other"):
        ward.put(server, tool("a"), tool("b"), tool("own"))
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda name: ward.arguments("s", name, {}), "ab" * 4))
    assert sorted(each["verdict"] for each in answers) == ["busy"] * 5 + ["valid"] * 3
    assert all(1 <= each["retry_after_s"] <= 60 for each in answers if not each["allow"])
    assert [ward.arguments("s", "own", {})["verdict"] for _ in "12"] == ["valid", "busy"]
    assert ward.result("s", "a", {"content": []})["allow"]
    assert ward.arguments("other", "a", {})["allow"]
    assert ward.metric("access_denials_total", reason="rate") == 6
    write_pages(tmp_path, [tool("own")])
    with Host(tmp_path, "--socket", ward.socket, "--name", "s") as host:
        assert "calls_per_minute" in str(host.call("own", {}))
    assert ward.metric("access_denials_total", reason="rate") == 7, "the proxy does not ask again in vain"
