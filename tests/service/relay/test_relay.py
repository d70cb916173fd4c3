"""A session alone."""

from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.relay import Bench
from tests.support.server_lines import SERVER_LINES, survives

META = "io.modelcontextprotocol/"
CANCELLED = "notifications/cancelled"
FORM = {"method": "elicitation/create", "params": {"requestedSchema": {}}}


@pytest.fixture
def make():
    with ExitStack() as stack:

        def made(may_fail=False, **options):
            bench = stack.enter_context(Bench(**options))
            if not may_fail:
                stack.callback(lambda: bench.session.has_failed and pytest.fail(str(bench.events)))
            return bench

        yield made


@pytest.fixture
def bench(make):
    return listed(make())


def listed(bench, **more):
    bench.host("first", id="first", method="tools/list")
    bench.list_tools(**more)
    del bench.to_host[:], bench.to_server[:], bench.streams[:]
    return bench


def call(bench, request_id, stream=None, **params):
    bench.host(stream, id=request_id, method="tools/call", params={"name": "t", **params})


def test_a_notification_gets_no_response(bench):
    bench.host(method="tools/call", params={"name": "t"})
    bench.host(method="tasks/get")
    bench.host(method="Tools/Call")
    bench.server(**FORM)
    assert bench.to_host == bench.to_server == []


@pytest.mark.parametrize(("revision", "has_id"), [("2025-06-18", True), ("2025-11-25", False)])
def test_an_unknown_id_is_null_or_left_out(bench, revision, has_id):
    bench.host(id=1, method="initialize")
    bench.server(id=1, result={"protocolVersion": revision})
    bench.host(id=[], method="ping")
    assert ("id" in bench.to_host[-1], bench.to_host[-1]["error"]["code"]) == (has_id, -32600)


def test_our_own_listing_borrows_the_revision_and_not_the_log_level(make):
    bench, kept = make(), {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}}
    call(bench, 1, _meta=kept | {f"{META}logLevel": "debug", "progressToken": 1})
    assert bench.to_server[0]["params"] == {"_meta": kept}


@pytest.mark.parametrize("canceller", ["host", "server"])
def test_a_subscriptions_closing_result_survives_a_cancel(bench, canceller):
    bench.host(id=1, method="subscriptions/listen")
    getattr(bench, canceller)(method=CANCELLED, params={"requestId": 1})
    bench.server(id=1, result={})
    assert bench.to_host[-1] == {"jsonrpc": "2.0", "id": 1, "result": {}}


def test_a_round_with_only_a_state_keeps_the_forms(bench):
    call(bench, 1)
    bench.server(id=1, result={"inputRequests": {"k": FORM}, "requestState": "a"})
    call(bench, 2, requestState="a", inputResponses={"k": {}})
    bench.server(id=2, result={"requestState": "b"})
    call(bench, 3, requestState="b")
    bench.server(id=3, result={"requestState": "c"})
    for request_id, answer in ((4, "BAD"), (5, "good")):
        call(bench, request_id, requestState="c", inputResponses={"k": answer})
    assert [each["id"] for each in bench.to_server] == [1, 2, 3, 5]


def test_a_late_answer_never_passes_for_that_of_a_servers_reused_id(bench):
    bench.server(id=1, **FORM)
    bench.server(method=CANCELLED, params={"requestId": 1})
    bench.server(id=1, method="roots/list")
    bench.host(id=1, result="BAD")
    bench.host(id=bench.to_host[-1]["id"], result={"roots": []})
    assert bench.to_server == [{"jsonrpc": "2.0", "id": 1, "result": {"roots": []}}]


def test_a_renewed_session_may_use_the_ids_of_the_old_one(bench):
    bench.server(id=1, method="roots/list")
    bench.do(bench.session.server_renewed)
    bench.server(id=1, method="roots/list")
    bench.host(id=1, result={"roots": "for the old session"})
    bench.host(id=bench.to_host[-1]["id"], result={"roots": []})
    assert [each for each in bench.to_server if "method" not in each] == [
        {"jsonrpc": "2.0", "id": 1, "result": {"roots": []}}
    ]


def test_that_holds_after_more_cancellations_than_are_remembered(bench):
    for request_id in range(5000):
        call(bench, request_id)
        bench.host(method=CANCELLED, params={"requestId": request_id})
    bench.host(id=0, method="ping")
    bench.server(id=0, result="BAD")
    assert bench.to_host == []


def test_an_id_of_another_type_answers_only_if_no_request_has_it_exactly(bench):
    for request_id in (1, "1"):
        bench.host(id=request_id, method="ping")
    for _ in range(3):
        bench.server(id="1", result={})
    assert [each["id"] for each in bench.to_host] == ["1", 1]


def test_a_ttl_of_nothing_causes_one_listing_a_second(make):
    bench = listed(make(), ttlMs=0)
    for request_id in range(9):
        call(bench, request_id)
    bench.pass_time(1)
    assert {each["method"] for each in bench.to_server} == {"tools/call"}
    call(bench, 9)
    bench.list_tools()
    assert [each["method"] for each in bench.to_server[9:]] == ["tools/list", "tools/call"]


def test_a_listing_that_gets_no_answer_fails_and_is_cancelled(make):
    bench = make()
    call(bench, 1)
    bench.pass_time(60)
    assert "within 60 s" in bench.to_host[0]["error"]["message"]
    assert [each["method"] for each in bench.to_server] == ["tools/list", CANCELLED]


def test_an_unexpected_error_answers_every_open_request_and_ends_the_session(make):
    bench = listed(make(may_fail=True))
    call(bench, 1)
    bench.host(id=2, method="ping")
    call(bench, 3, arguments={"a": "CRASH"})
    said = {each["id"]: each["error"]["message"].partition(":")[0] for each in bench.to_host}
    assert said == {
        1: "The tool may have run, so the call was not repeated",
        2: "Schemaward failed, and has ended this session",
        3: "The tool did not run",
    }
    ((event, facts),) = bench.events
    assert (event, "KeyError" in facts["error"], "CRASH" in str(facts)) == ("internal_error", True, False)


@settings(max_examples=150)
@given(st.lists(SERVER_LINES, max_size=4))
def test_nothing_that_a_server_sends_fails_its_session_or_answers_twice(lines):
    with Bench() as bench:
        survives(bench, lines)


def test_clients_of_one_server_keep_their_own_ids_tokens_and_streams(make):
    bench = listed(make(multiplexed=True))
    for stream in "ab":
        call(bench, 1, stream, _meta={"progressToken": "p"})
    bench.host("c", id=1, method="subscriptions/listen")
    first, second, listen = bench.to_server
    bench.server(method="notifications/progress", params={"progressToken": second["params"]["_meta"]["progressToken"]})
    bench.server(method="notifications/message", params={"data": "whose?"})
    bench.server(method="notifications/x", params={"_meta": {f"{META}subscriptionId": listen["id"]}})
    bench.server(id=first["id"], result={})
    bench.disconnect("b")
    assert bench.streams == ["b", "c", "a"]
    assert [each.get("params") or each["id"] for each in bench.to_host] == [
        {"progressToken": "p"},
        {"_meta": {f"{META}subscriptionId": 1}},
        1,
    ]
    assert bench.to_server[-1]["params"]["requestId"] == second["id"]


def test_the_log_of_an_abandoned_call_goes_to_no_other_client(make):
    bench = listed(make(multiplexed=True))
    call(bench, 1, "a", _meta={f"{META}logLevel": "debug"})
    abandoned = bench.to_server[-1]["id"]
    bench.disconnect("a")
    call(bench, 1, "b", _meta={f"{META}logLevel": "debug"})
    bench.server(method="notifications/message", params={"data": "of a"})
    bench.server(id=abandoned, result={})
    bench.server(method="notifications/message", params={"data": "of b"})
    assert (bench.streams, [each["params"] for each in bench.to_host]) == (["b"], [{"data": "of b"}])
