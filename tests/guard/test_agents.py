"""The guide's example, and those in examples/agents, each on its real framework with a scripted model."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples.test_walkthroughs import pattern_of, steps_of
from tests.frameworks.environments import INTERPRETERS, needs_frameworks
from tests.guard.installed import environment
from tests.support.model import Model, offered, results
from tests.support.schemas import SHOWN_CASES

pytestmark = [pytest.mark.programs, needs_frameworks]
EXAMPLES = {
    "langchain": "langchain_agent.py",
    "openai-agents": "openai_agent.py",
    "pydantic-ai": "pydantic_agent.py",
    "ai-sdk": "ai_sdk_agent.mjs",
}
TIME_SERVER = Path(sys.executable).with_name("mcp-server-time")


def last_turn(framework, installed, home, calls, *server):
    with Model(calls) as model:
        command = [INTERPRETERS[framework], EXAMPLES[framework], model.url, "mock", "Go.", *server]
        env = environment(home) | {"OPENAI_API_KEY": "dummy"}
        assert subprocess.check_output(command, cwd=installed, env=env, text=True, timeout=200) == "done\n"
    return model.turns[-1]


def test_the_guide_prints_what_it_shows(installed, home):
    [(commands, shown)] = steps_of("docs/guides/guard.md")
    printed = subprocess.check_output(["bash", "-c", commands], cwd=installed, env=environment(home), text=True)
    assert re.fullmatch(pattern_of(shown), printed)


@pytest.mark.parametrize("framework", EXAMPLES)
def test_a_bad_call_is_refused_and_a_good_one_runs(framework, installed, home):
    calls = [("get_current_time", {"timezone": 7}), ("get_current_time", {"timezone": "UTC"})]
    slow_to_start = ["sh", "-c", 'sleep 1; exec "$0"', TIME_SERVER]
    refused, answered = results(last_turn(framework, installed, home, calls, *slow_to_start))
    assert "The tool did not run" in refused
    assert "day_of_week" in answered


@pytest.mark.parametrize("mode", ["safe", "portable"])
def test_langchain_finishes_among_hostile_tools(mode, installed, home, tmp_path):
    cases = {f"odd_{n}_": each for n, each in enumerate(SHOWN_CASES) if each["needs"] in ("safe", mode)}
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    if mode == "portable":
        home.write(home.settings, '[policy]\nshown_schemas = "portable"')
    calls = [
        (name, {"value": case[which]} if "outputSchema" in case["tool"] else case[which])
        for name, case in cases.items()
        for which in ("valid", "invalid")
    ]
    server = [sys.executable, Path(__file__).with_name("hostile_tools.py"), tmp_path / "cases.json", TIME_SERVER]
    turn = last_turn("langchain", installed, home, [*calls, ("get_current_time", {"timezone": "UTC"})], *server)
    assert set(offered(turn)) == {*cases, "get_current_time", "convert_time"}
    *odd, honest = results(turn)
    assert ["accepted" in each for each in odd] == [True, False] * len(cases)
    assert "day_of_week" in honest
