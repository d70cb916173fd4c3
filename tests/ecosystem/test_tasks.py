"""The official TypeScript client runs a task with a form, on the official TypeScript server."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.gateway import TASKS_SERVER, Gateway, http_server
from tests.support.schemas import ECOSYSTEM, NODE_22, needs_node, obj
from tests.support.service import SCHEMAWARD

pytestmark = [pytest.mark.programs, needs_node]
DIRECTLY = ["stdio", "HTTP"]
THROUGH_US = ["proxy to stdio", "proxy to HTTP", "gateway to stdio", "gateway to HTTP"]


@pytest.fixture(scope="module")
def way(request):
    """What the client connects to."""
    with ExitStack() as stack:
        url = request.param.endswith("HTTP") and stack.enter_context(http_server(TASKS_SERVER))
        if request.param.startswith("gateway"):
            yield [stack.enter_context(Gateway({"url": url} if url else {"command": TASKS_SERVER})).url]
        elif request.param.startswith("proxy"):
            yield [*SCHEMAWARD, "proxy", *(["--url", url] if url else ["--", *TASKS_SERVER])]
        else:
            yield [url] if url else TASKS_SERVER


def book(way, *counts, **arguments):
    plan = {"call": {"name": "book", "arguments": arguments}, "answers": [{"count": count} for count in counts]}
    return json.loads(subprocess.check_output([NODE_22, ECOSYSTEM / "tasks_host.mjs", json.dumps(plan), *way]))


@pytest.mark.parametrize("way", DIRECTLY + THROUGH_US, indirect=True)
def test_a_task_with_a_form(way):
    outcome = book(way, 2)
    assert outcome.get("status") == "completed", outcome
    assert (outcome["forms"], outcome["refusals"]) == ([obj(["count"], count={"type": "integer"})], [])
    assert outcome["result"]["structuredContent"] == {"booked": 2}


@pytest.mark.parametrize("way", DIRECTLY, indirect=True)
def test_without_us_a_wrong_answer_reaches_the_tool_and_its_result_the_host(way):
    outcome = book(way, "two")
    assert outcome["refusals"] == []
    assert "booked must be integer" in outcome["error"]


@pytest.mark.parametrize("way", THROUGH_US, indirect=True)
def test_a_wrong_answer_is_refused_and_the_form_can_be_answered_again(way):
    outcome = book(way, "two", 2)
    assert ["/count: expected integer" in each for each in outcome["refusals"]] == [True], outcome
    assert outcome["result"]["structuredContent"] == {"booked": 2}


@pytest.mark.parametrize("way", THROUGH_US, indirect=True)
def test_a_wrong_result_is_withheld(way):
    outcome = book(way, 2, mistaken=True)
    assert outcome.get("status") == "completed", outcome
    assert (outcome["result"]["isError"], "structuredContent" in outcome["result"]) == (True, False)
    assert "The tool did run" in outcome["result"]["content"][0]["text"]
