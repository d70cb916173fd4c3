"""Sessions with a remote server at two replicas that share a store. Each request names its replica."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.support.gateway import GREETING, META, STATELESS, Gateway, HttpHost, http_server, table
from tests.support.host import SCRIPTED, SCRIPTED_HTTP, result_line, write_pages
from tests.support.schemas import COUNTED, obj, structured, tool
from tests.support.service import eventually
from tests.support.store import Store
from tests.support.tokens import Tokens

FORM = {"message": "How many?", "requestedSchema": obj(n={"type": "integer"})}


class Fleet:
    def __init__(self, stack, folder, postgres=None, listen=None):
        self.folder, self.store, self._stack, self._listen = folder, Store(folder / "store", postgres), stack, listen
        write_pages(folder, [tool("t", COUNTED)])
        self.url = stack.enter_context(http_server([*SCRIPTED_HTTP, folder]))
        self._tokens = Tokens(folder)
        self.token = self._tokens.of
        self.a, self.b = self.start(), self.start()

    def start(self, **keys):
        more = table("servers.own", url=self.url) + self._tokens.access("own")
        more += table("servers.own.claim_headers", **{"X-User": "sub", "X-Scope": "scope"})
        more += table("servers.local", command=[*SCRIPTED, self.folder], confine=False)
        first, environment = f"workers = 1\n{self.store.setting}", os.environ | self.store.variables
        return self._stack.enter_context(
            Gateway(
                {"url": self.url, "approval": "off"} | keys, more, first=first, listen=self._listen, env=environment
            )
        )

    def lines(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]

    def asked(self, method):
        return [each for each in self.lines("requests") if each["method"] == method]

    def session(self, *replicas, name="s", token=None):
        """One session, begun at the first of them, and a host for each."""
        hosts = [HttpHost(each.url.replace("/s/", f"/{name}/"), token=token) for each in replicas]
        hosts[0].greet()
        for each in hosts[1:]:
            each.session, each._ids = hosts[0].session, hosts[0]._ids
        return hosts


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ExitStack() as stack:
        yield Fleet(stack, tmp_path_factory.mktemp("fleet"))


@pytest.fixture
def fleet(running):
    write_pages(running.folder, [tool("t", COUNTED)])
    (running.folder / "quiet").touch()
    for name in ("record", "requests"):
        (running.folder / name).write_text("")
    return running


def is_refused(response):
    return response["result"].get("isError", False)


def answer(host, request_id, value):
    result = {"action": "accept", "content": {"n": value}}
    return host.http("POST", {"jsonrpc": "2.0", "id": request_id, "result": result}).status


def test_a_session_is_one_session_at_the_server_and_ends_everywhere(fleet):
    a, b = fleet.session(fleet.a, fleet.b)
    assert b.listed() == ["t"]
    assert [is_refused(host.call("t", {"n": n})) for host in (a, b) for n in (1, "x")] == [False, True, False, True]
    methods = [each["method"] for each in fleet.lines("record")]
    assert methods == ["initialize", "notifications/initialized", "tools/list", "tools/call", "tools/call"]
    [upstream] = {each["mcp-session-id"] for each in fleet.asked("POST")[1:]}
    stored = b"".join(key + value for key, value in fleet.store.query("SELECT key, value FROM records"))
    assert a.session.encode() not in stored
    assert upstream.encode() not in stored

    assert b.http("DELETE").status == 200
    assert b.post("ping").status == 404
    eventually(lambda: a.post("ping").status == 404)
    assert [each["mcp-session-id"] for each in eventually(lambda: fleet.asked("DELETE"))] == [upstream]


def test_a_session_belongs_to_its_caller_and_server_and_a_commands_to_its_replica(fleet):
    _, b = fleet.session(fleet.a, fleet.b, name="own", token=fleet.token("ann"))
    other, elsewhere = HttpHost(fleet.b.url.replace("/s/", "/own/"), token=fleet.token("bob")), HttpHost(fleet.b.url)
    other.session = elsewhere.session = b.session
    assert [each.post("ping").status for each in (other, elsewhere, b, other)] == [404, 404, 200, 404]
    assert [each.post("ping").status for each in fleet.session(fleet.a, fleet.b, name="local")] == [200, 404]


def test_a_replica_that_joins_a_session_acts_for_the_caller_of_the_request(fleet):
    _, b = fleet.session(fleet.a, fleet.b, name="own", token=fleet.token("ann"))
    eventually(lambda: fleet.asked("GET"))
    b.token = fleet.token("ann", "use more")
    with closing(b.http("GET")):
        eventually(lambda: "use more" in [each.get("x-scope") for each in fleet.asked("GET")])
        assert not is_refused(b.call("t", {"n": 1}))
    assert [(each["x-user"], each["x-scope"]) for each in fleet.asked("POST")[2:]] == [("ann", "use more")] * 2
    _, only_ends = fleet.session(fleet.a, fleet.b, name="own", token=fleet.token("bob"))
    assert only_ends.http("DELETE").status == 200
    assert [each["x-user"] for each in eventually(lambda: fleet.asked("DELETE"))] == ["bob"]


def test_a_call_is_held_to_the_listing_that_its_host_was_shown(fleet):
    a, b = fleet.session(fleet.a, fleet.b)
    a.listed()
    write_pages(fleet.folder, [tool("t", obj(n={"type": "string"}))])
    assert [is_refused(b.call("t", {"n": n})) for n in (1, "x")] == [False, True]
    a.listed()
    eventually(lambda: not is_refused(b.call("t", {"n": "x"})))
    assert is_refused(b.call("t", {"n": 1}))

    write_pages(fleet.folder, [tool("t", COUNTED)])
    a.ask("ping", ['{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}', result_line({})])
    eventually(lambda: not is_refused(b.call("t", {"n": 1})))


def test_cookies_and_a_renewal_reach_the_other_replica(fleet):
    a, b = fleet.session(fleet.a, fleet.b)
    a.ask("ping", [{"http": [200, {"Content-Type": "application/json", "Set-Cookie": "node=7"}]}, result_line({})])
    b.ask("resources/subscribe", uri="file:///x")
    assert fleet.asked("POST")[-1]["cookie"] == "node=7"
    (fleet.folder / "forget").touch()
    assert not any(is_refused(each.call("t", {"n": 1})) for each in (a, b))
    methods = [each["method"] for each in fleet.lines("record")]
    assert [methods.count(each) for each in ("initialize", "resources/subscribe", "tools/call")] == [2, 2, 2]


def test_a_forms_answer_is_checked_and_a_cancellation_passed_on_whoever_gets_them(fleet):
    a, b = fleet.session(fleet.a, fleet.b)
    forms = [json.dumps({"jsonrpc": "2.0", "id": n, "method": "elicitation/create", "params": FORM}) for n in (1, 2, 3)]
    call = {"jsonrpc": "2.0", "id": "c", "method": "tools/call"}
    with closing(
        a.http(
            "POST", call | {"params": {"name": "t", "arguments": {"n": 1}, "_meta": {"script": [*forms, {"wait": 1}]}}}
        )
    ) as reply:
        messages = iter(reply)
        ids = [next(messages)["id"] for _ in forms]
        assert [answer(b, *each) for each in zip(ids, (5, "x" * 100_000, 10**2000), strict=True)] == [202] * 3
        eventually(lambda: sum("method" not in each for each in fleet.lines("record")) == 3)
        answers = [each for each in fleet.lines("record") if "method" not in each]
        assert {"action": "accept", "content": {"n": 5}} in [each.get("result") for each in answers]
        assert "xxxxxxxx" * 100 not in json.dumps(answers)
        assert any("error" in each for each in answers)

        assert (
            b.http("POST", {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "c"}}).status
            == 202
        )
        assert list(messages) == []
    [sent] = (each["id"] for each in fleet.lines("record") if each.get("method") == "tools/call")
    cancelled = eventually(lambda: [each for each in fleet.lines("record") if "cancelled" in each.get("method", "")])
    assert [each["params"]["requestId"] for each in cancelled] == [sent]


def test_a_round_goes_on_at_another_replica_but_in_no_other_session(fleet):
    (a, b), [stranger] = fleet.session(fleet.a, fleet.b), fleet.session(fleet.b)
    asking = {"resultType": "input_required", "inputRequests": {"q": {"method": "elicitation/create", "params": FORM}}}
    assert "inputRequests" in a.call("t", {"n": 1}, [result_line(asking | {"requestState": "r"})])["result"]

    def retry(host, value):
        answers = {"q": {"action": "accept", "content": {"n": value}}}
        return "structuredContent" in host.call("t", {"n": 1}, requestState="r", inputResponses=answers).get(
            "result", {}
        )

    assert [retry(b, "x"), retry(stranger, 1), retry(b, 1)] == [False, False, True]


@pytest.mark.parametrize("stateless", [False, True])
def test_a_task_is_judged_at_another_replica_by_the_definition_of_its_call(fleet, stateless):
    write_pages(fleet.folder, [tool("t", COUNTED, COUNTED)])
    replicas, task = (fleet.a, fleet.b), {"taskId": f"task-{stateless}"}
    a, b = [HttpHost(each.url, stateless=True) for each in replicas] if stateless else fleet.session(*replicas)
    meta = STATELESS | {f"{META}clientCapabilities": {"extensions": {f"{META}tasks": {}}}}

    def ask(host, method, result, **params):
        return host.ask(
            method, [result_line(result)], headers={"Mcp-Name": task["taskId"]}, _meta=meta, **task, **params
        )

    a.listed()
    begun = task | {"resultType": "task", "status": "working", "ttlMs": None}
    assert a.call("t", {"n": 1}, [result_line(begun)], _meta=meta)["result"] == begun
    write_pages(fleet.folder, [tool("t", COUNTED)])
    b.listed()
    asking = {"status": "input_required", "inputRequests": {"q": {"method": "elicitation/create", "params": FORM}}}
    assert "q" in ask(b, "tasks/get", task | asking)["result"]["inputRequests"]
    answers = [{"q": {"action": "accept", "content": {"n": n}}} for n in ("x", 1)]
    assert ["result" in ask(a, "tasks/update", {}, inputResponses=each) for each in answers] == [False, True]
    endings = [task | {"status": "completed", "result": structured({"n": n})} for n in ("x", 1)]
    assert [is_refused(ask(b, "tasks/get", each)["result"]) for each in endings] == [True, False]


def test_a_session_stored_in_another_format_is_neither_read_nor_called_ended(fleet):
    before = {key for (key,) in fleet.store.query("SELECT key FROM records")}
    a, b = fleet.session(fleet.a, fleet.b)
    eventually(lambda: fleet.asked("GET"))
    [(key, value)] = (each for each in fleet.store.query("SELECT key, value FROM records") if each[0] not in before)
    assert value[0] == 1
    fleet.store.query(f"UPDATE records SET value = x'02{value[1:].hex()}' WHERE key = x'{key.hex()}'")
    refused = b.post("ping")
    assert (refused.status, "format" in refused.last()["error"]["message"]) == (503, True)
    assert a.post("ping").status == 200
    assert a.http("DELETE").status == 200
    eventually(lambda: fleet.asked("DELETE"))


def test_a_greeting_that_fails_gives_out_no_session(fleet):
    failure = '{"jsonrpc":"2.0","id":$ID,"error":{"code":1,"message":"no"}}'
    reply = HttpHost(fleet.a.url).post("initialize", [failure], **GREETING)
    assert ("error" in reply.last(), reply.headers["Mcp-Session-Id"]) == (True, None)


def test_what_belongs_to_no_request_reaches_the_hosts_stream_wherever_that_is(fleet):
    a, b = fleet.session(fleet.a, fleet.b)
    note = json.dumps({"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": "file:///x"}})
    with closing(a.http("GET")) as first, closing(b.http("GET")) as second:
        began = time.monotonic()
        assert list(first) == [], "a host has one stream"
        assert time.monotonic() < began + 30, "the first replica is told, and need not find out at its next write"
        assert a.post("ping", [note, result_line({})], {"Accept": "application/json"}).last()["result"] == {}
        assert next(iter(second)) == json.loads(note)


@pytest.mark.programs
def test_sessions_outlive_their_replicas_and_an_outage_but_not_their_settings(tmp_path, postgres):
    (tmp_path / "quiet").touch()
    with ExitStack() as stack:
        fleet = Fleet(stack, tmp_path, postgres)
        (a, b), (_, unknown), (ended, also_ended) = (fleet.session(fleet.a, fleet.b) for _ in range(3))
        assert all(each.listed() for each in (a, b, also_ended))
        with postgres.stopped():
            assert not any(is_refused(each.call("t", {"n": 1})) for each in (a, b))
            refused = unknown.post("ping")
            assert (refused.status, "id" in refused.last()) == (503, True)
            cancellation = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "c"}}
            assert b.http("POST", cancellation).status == answer(b, "schemaward-0-1", 1) == 503
            begun, later = fleet.session(fleet.a, fleet.b)
            assert begun.listed() == ["t"]
            assert ended.http("DELETE").status == 200
        eventually(
            lambda: [each.post("ping").status for each in (unknown, later, ended, also_ended)] == [200, 200, 404, 404]
        )

        form = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "elicitation/create", "params": FORM})
        with closing(a.post("ping", [form, {"until": "go"}, result_line({})])) as reply, ThreadPoolExecutor() as pool:
            form_id = next(messages := iter(reply))["id"]
            with postgres.stopped():
                answering = pool.submit(answer, b, form_id, 10**2000)
                time.sleep(0.5)
                assert b.post("ping").status == 200
            assert answering.result() == 202, "an answer waits out a restart"
            eventually(lambda: [each for each in fleet.lines("record") if "method" not in each])
            (tmp_path / "go").touch()
            assert next(messages)["result"] == {}

        assert fleet.a.stop() == fleet.b.stop() == 0
        assert len(fleet.asked("DELETE")) == 1
        fresh, changed = HttpHost(fleet.start().url), HttpHost(fleet.start(allow_http=True).url)
        fresh.session = changed.session = a.session
        assert not is_refused(fresh.call("t", {"n": 1}))
        assert changed.post("ping").status == 404
        assert sum(each.get("method") == "initialize" for each in fleet.lines("record")) == 4


@pytest.mark.programs
def test_an_ordinary_call_asks_the_store_nothing(tmp_path, postgres):
    (tmp_path / "quiet").touch()
    with ExitStack() as stack:
        postgres.query(postgres.url(), "ALTER ROLE ward SET log_statement = 'all'")
        stack.callback(postgres.query, postgres.url(), "ALTER ROLE ward RESET log_statement")
        fleet, before = Fleet(stack, tmp_path, postgres), postgres.log_text().count("FROM records WHERE key")
        hosts = [*fleet.session(fleet.a, fleet.b), *(HttpHost(each.url, stateless=True) for each in (fleet.a, fleet.b))]
        assert not any(is_refused(each.call("t", {"n": 1})) for each in hosts)
        assert (joined := postgres.log_text().count("FROM records WHERE key")) > before
        assert not any(is_refused(each.call("t", {"n": 1})) for each in hosts * 25)
        # News of the joining may still be on its way.
        assert postgres.log_text().count("FROM records WHERE key") < joined + 8


@pytest.mark.programs
def test_a_session_is_idle_only_when_no_replica_uses_it(tmp_path):
    (tmp_path / "quiet").touch()
    with ExitStack() as stack:
        fleet = Fleet(stack, tmp_path, listen={"session_idle_s": 2})
        a, b = fleet.session(fleet.a, fleet.b)
        with closing(b.http("GET")):
            time.sleep(7)
        assert not fleet.asked("DELETE")
        assert a.post("ping").status == 200
        eventually(lambda: fleet.a.metric("sessions") == fleet.b.metric("sessions") == 0)
        assert [each.post("ping").status for each in (a, b)] == [404, 404]
        assert len(eventually(lambda: fleet.asked("DELETE"))) == 1


@pytest.mark.programs
@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_the_servers_stream_is_taken_over_for_a_host_that_has_none(tmp_path, end):
    (tmp_path / "quiet").touch()
    with ExitStack() as stack:
        fleet = Fleet(stack, tmp_path)
        _, b = fleet.session(fleet.a, fleet.b)
        assert b.listed() == ["t"]
        assert len(eventually(lambda: fleet.asked("GET"))) == 1
        getattr(fleet.a.process, end)()
        eventually(lambda: b.ask("ping") and len(fleet.asked("GET")) == 2, 60)
