"""Tasks, from a server that misbehaves, through a real proxy and a real gateway."""

import itertools
import json
from contextlib import closing

import pytest

from tests.support.gateway import META, STATELESS, Gateway, HttpHost, table
from tests.support.host import SCRIPTED, Host, result_line, write_pages
from tests.support.schemas import COUNTED, ladder, obj, structured, tool
from tests.support.service import eventually
from tests.support.tokens import Tokens

DECLARED = STATELESS | {f"{META}clientCapabilities": {"extensions": {f"{META}tasks": {}}}}
GOOD, BAD = structured({"n": 1}), structured({"n": "CANARY"})
TOOLS = [tool("t", None, COUNTED)]
IDS = map("task{}".format, itertools.count())


class Tasks:
    def __init__(self, host):
        self.host = host

    def begin(self, **more):
        task_id = next(IDS)
        begun = {"resultType": "task", "taskId": task_id, "status": "working", "ttlMs": None}
        assert self.host.call("t", {}, [result_line(begun | more)], _meta=DECLARED)["result"] == begun
        return task_id

    def ask(self, method, task_id, result, meta=DECLARED, **params):
        named = {"headers": {"Mcp-Name": task_id}} if isinstance(self.host, HttpHost) else {}
        return self.host.ask(method, [result_line(result)], taskId=task_id, _meta=meta, **named, **params)

    def get(self, task_id, status="completed", **state):
        answer = self.ask("tasks/get", task_id, {"taskId": task_id, "status": status} | state)
        return answer.get("result") or answer["error"]["code"]


@pytest.fixture(scope="module", params=["proxy", "proxy beside a service", "gateway"])
def tasks(request, tmp_path_factory, ward):
    write_pages(folder := tmp_path_factory.mktemp("tasks"), TOOLS)
    if request.param == "gateway":
        with Gateway({"command": [*SCRIPTED, folder]}) as gateway:
            yield Tasks(HttpHost(gateway.url, folder, stateless=True))
    else:
        with Host(folder, *(["--socket", ward.socket] if "service" in request.param else [])) as host:
            yield Tasks(host)


def form(schema):
    return {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": schema}}


def test_a_result_is_judged_however_it_is_offered(tasks):
    task = tasks.begin(result=BAD, structuredContent="CANARY")
    assert tasks.get(task, result=GOOD)["result"] == GOOD
    for state in (
        {"result": BAD},
        {"result": BAD, "status": "working"},
        {"result": BAD | {"resultType": "task"}},
        {"result": {"resultType": "input_required", "inputRequests": {"CANARY": {}}}},
        {},
    ):
        told = tasks.get(task, **state)
        assert ("did run" in json.dumps(told), "CANARY" in json.dumps(told), told["taskId"]) == (True, False, task)
    assert tasks.get(task, result=BAD)["result"]["isError"]
    assert tasks.get(task, Result=BAD) == tasks.get(task, taskId="another", result=GOOD) == -32603
    assert "CANARY" not in json.dumps(tasks.ask("tasks/cancel", task, {"result": BAD}))


def test_it_is_judged_by_the_definition_of_its_call(tasks):
    task = tasks.begin()
    write_pages(tasks.host.folder, [tool("t", None, obj(["other"]))])
    tasks.host.ask("tools/list", _meta=STATELESS)
    assert tasks.get(task, result=GOOD)["result"] == GOOD
    assert tasks.get(task, result=structured({"other": 1}))["result"]["isError"]
    write_pages(tasks.host.folder, TOOLS)
    tasks.host.ask("tools/list", _meta=STATELESS)


def test_another_tools_task_cannot_take_its_id(tasks):
    host, task = tasks.host, tasks.begin()
    write_pages(host.folder, [*TOOLS, tool("lax")])
    host.ask("tools/list", _meta=STATELESS)
    told = host.call("lax", {}, [result_line({"resultType": "task", "taskId": task})], _meta=DECLARED)
    assert "CANARY" not in json.dumps(tasks.get(task, result=BAD))
    assert "did run" in told["error"]["message"]
    write_pages(host.folder, TOOLS)
    host.ask("tools/list", _meta=STATELESS)


def test_its_forms_and_answers_are_checked(tasks):
    task = tasks.begin()
    assert tasks.get(task, "input_required", inputRequests={"k": form(ladder(18))})["status"] == "failed"
    assert "k" in tasks.get(task, "input_required", inputRequests={"k": form(COUNTED)})["inputRequests"]
    good, bad = ({"action": "accept", "content": {"n": n}} for n in (1, "CANARY"))
    assert tasks.ask("tasks/update", task, {}, inputResponses={"k": bad})["error"]["code"] == -32602
    assert "result" in tasks.ask("tasks/update", task, {}, inputResponses={"k": good, "unasked": bad})
    assert [each["params"]["inputResponses"] for each in tasks.host.arrived("tasks/update")] == [{"k": good}]


def test_a_task_that_was_not_seen_to_begin_is_refused(tasks):
    assert tasks.get("unseen", result=GOOD) == -32602
    assert tasks.ask("tasks/get", tasks.begin(), {}, STATELESS)["error"]["code"] == -32021
    assert b"unseen" not in b"".join(tasks.host.record())
    unasked = [result_line({"resultType": "task", "taskId": "unasked"})]
    assert "did run" in tasks.host.call("t", {}, unasked, _meta=STATELESS)["error"]["message"]


def test_a_subscription_gets_only_its_own_tasks_and_each_is_judged(tasks):
    task, host = tasks.begin(), tasks.host

    def notice(task_id, result):
        params = {"taskId": task_id, "status": "completed", "result": result, "_meta": {f"{META}subscriptionId": 0}}
        return json.dumps({"jsonrpc": "2.0", "method": "notifications/tasks", "params": params}).replace(
            ": 0}", ": $ID}"
        )

    script, params = [notice("unseen", GOOD), notice(task, BAD), notice(task, GOOD)], {"taskIds": ["unseen", task]}
    if isinstance(host, HttpHost):
        with closing(host.post("subscriptions/listen", script, _meta=DECLARED, notifications=params)) as stream:
            told = list(itertools.islice(stream, 2))
    else:
        host.begin("subscriptions/listen", script, _meta=DECLARED, notifications=params)
        told = [host.next(), host.next()]
    assert {(each["params"]["taskId"], "isError" in each["params"]["result"]) for each in told} == {
        (task, True),
        (task, False),
    }
    assert host.arrived("subscriptions/listen")[-1]["params"]["notifications"] == {"taskIds": [task]}


def test_a_task_is_its_callers_and_with_a_store_outlives_a_restart_and_its_definition(tmp_path):
    write_pages(tmp_path, TOOLS)
    tokens = Tokens(tmp_path)
    with Gateway({"command": [*SCRIPTED, tmp_path], "approval": "off", "confine": False}, tokens.access("s")) as ward:
        ward.stop()
        ward.config.write_text(f'state_dir = "{tmp_path}/state"\n' + ward.settings.replace('"off"', '"first_use"'))

        def by(subject):
            url = f"http://127.0.0.1:{ward.events('ready')[0]['listen_port']}/s/mcp"
            return Tasks(HttpHost(url, stateless=True, token=tokens.of(subject)))

        ward.start()
        task = by("owner").begin()
        ward.stop()
        write_pages(tmp_path, [tool("t", None, obj(["other"]))])
        ward.start()
        assert by("other").get(task, result=GOOD) == -32602
        assert by("owner").get(task, result=GOOD)["result"] == GOOD
        assert by("owner").get(task, result=BAD)["result"]["isError"]


def test_records_are_bounded_and_the_least_used_goes_first(tmp_path):
    write_pages(tmp_path, [tool("t", None, COUNTED, description="x" * 50_000)])
    with Gateway({"command": [*SCRIPTED, tmp_path]}, table("limits", inflight_bytes=2_000_000)) as ward:
        tasks = Tasks(HttpHost(ward.url, stateless=True))
        polled, forgotten = tasks.begin(), tasks.begin()
        for _ in range(20):
            assert tasks.get(polled, "working")["taskId"] == polled
            tasks.begin()
        assert tasks.get(forgotten, "working") == -32602
        eventually(lambda: 400_000 < ward.metric("inflight_bytes") <= 500_000)
