"""The official TypeScript client runs a task with a form, on the official TypeScript server."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.gateway import TASKS_SERVER, http_server
from tests.support.schemas import ECOSYSTEM, NODE_22, needs_node, obj

pytestmark = [pytest.mark.programs, needs_node]
DIRECTLY = ["stdio", "HTTP"]


@pytest.fixture(scope="module")
def way(request):
    """What the client connects to."""
    with ExitStack() as stack:
        url = request.param.endswith("HTTP") and stack.enter_context(http_server(TASKS_SERVER))
        yield [url] if url else TASKS_SERVER


def book(way, *counts, **arguments):
    plan = {"call": {"name": "book", "arguments": arguments}, "answers": [{"count": count} for count in counts]}
    return json.loads(subprocess.check_output([NODE_22, ECOSYSTEM / "tasks_host.mjs", json.dumps(plan), *way]))


@pytest.mark.parametrize("way", DIRECTLY, indirect=True)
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
