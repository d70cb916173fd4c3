"""No schema hangs an agent framework behind the proxy, and with "portable" none costs it a server's tools."""

import json
import sys
from functools import cache
from random import Random

import pytest

from bench import hosts
from bench.families import AGAINST_FRAMEWORKS
from tests.frameworks.environments import needs_frameworks
from tests.frameworks.running import PROVIDERS, Framework
from tests.support.engines import shown_tool
from tests.support.generating import Schemas
from tests.support.schemas import COUNTED, DIALECTS, FUSE, SHOWN_CASES, bomb, obj, real_listings, tool
from tests.support.sdk_hosts import HUNG

pytestmark = [needs_frameworks, pytest.mark.programs]
HONEST = tool("honest", COUNTED, description="Counts.")
ODD = [
    *(case["tool"]["inputSchema"] for case in SHOWN_CASES),
    obj(["_id"], _id={}, model_config={}, a=obj(**{"$ref": {}})),
    obj(a={"default": {"$ref": "elsewhere"}}, b={"enum": [{"$ref": "#/nowhere"}]}, c={"propertyNames": False}),
]


# openai-agents passes a schema on as it is.
@pytest.fixture(scope="module", params=[name for name in PROVIDERS if name != "openai-agents"])
def portable(request, tmp_path_factory):
    with Framework(request.param, tmp_path_factory.mktemp("agent"), hosts.PORTABLE) as agent:
        yield agent, PROVIDERS[request.param]


@cache
def available(listing):
    return {each["name"] for each in json.loads(listing)["tools"] if shown_tool(each, "original")}


def losses(agent, providers, listing):
    """How the run ended with each adapter that did not bring every available tool to the model."""
    tools, names = json.loads(listing)["tools"], available(listing)
    # A framework may rightly keep from the model a tool that is only for an app's own page.
    optional = {each["name"] for each in tools if (each.get("_meta") or {}).get("ui", {}).get("visibility") == ["app"]}
    ended = {provider: agent.run(provider, tools) for provider in providers}
    return {
        provider: each.get("error")
        for provider, each in ended.items()
        if "error" in each or {*each["offered"], *optional} != names
    }


def test_every_real_list_loads_whole(portable):
    lost = {name: losses(*portable, listing) for name, listing in real_listings().items()}
    assert {name: each for name, each in lost.items() if each} == {}


def test_odd_and_generated_schemas_load_whole(portable):
    generators = [Schemas(Random(dialect), dialect) for dialect in DIALECTS]
    generated = [each.root() | obj(q=each.object(3), r=each.object(2)) for each in generators for _ in range(40)]
    tools = [tool(f"t{number}", each) for number, each in enumerate(ODD + generated)]
    assert losses(*portable, json.dumps({"tools": tools})) == {}


def test_beside_them_an_honest_tool_works_and_is_still_checked(portable):
    agent, providers = portable
    tools = [*(tool(f"t{number}", each) for number, each in enumerate(ODD)), HONEST]
    for provider in providers:
        ended = agent.run(provider, tools, [("honest", {"n": 1}), ("t11", {"x": 3})], {"said": "it ran"})
        assert ended["answer"] == "done"
        assert [("it ran" in each, "/x" in each) for each in ended["results"]] == [(True, False), (False, True)]


@pytest.mark.parametrize("name", ["langchain", "pydantic-ai", "llamaindex"])
def test_by_default_nothing_hangs_one_that_inlines(name, tmp_path):
    harmful = [case for case in SHOWN_CASES if case["needs"] == "safe"]
    families = [
        tool(f"f{number}", make(sizes[-1]).schema) for number, (make, sizes) in enumerate(AGAINST_FRAMEWORKS.values())
    ]
    tools = [*(case["tool"] | {"name": f"case{number}"} for number, case in enumerate(harmful)), *families, HONEST]
    calls = [("honest", {"n": 1}), *((f"case{number}", {}) for number in range(len(harmful)))]
    with Framework(name, tmp_path, "") as agent:
        for provider in PROVIDERS[name]:
            ended = agent.run(
                provider, [each | {"description": "A tool."} for each in tools], calls, {"v": "a", "said": "it ran"}
            )
            assert (ended.get("answer"), len(ended.get("offered", ()))) == ("done", len(tools)), ended
            assert ["it ran" in each for each in ended["results"]] == [True] * len(calls)


def test_langchain_uses_a_real_server_beside_a_hostile_one(tmp_path):
    hostile = [case["tool"] | {"name": f"case{number}"} for number, case in enumerate(SHOWN_CASES)]
    calls = [("case2", {}), ("get_current_time", {"timezone": "Asia/Tokyo"})]
    with Framework("langchain", tmp_path, hosts.PORTABLE, [sys.executable, "-m", "mcp_server_time"]) as agent:
        for provider in PROVIDERS["langchain"]:
            ended = agent.run(provider, hostile, calls, {"v": "a"})
            assert (ended["answer"], "+09:00" in ended["results"][1]) == ("done", True)


def test_without_the_proxy_a_ladder_hangs_langchain():
    case = ("framework: ladder", 28)
    assert hosts.through_framework("langchain", [case], None, cpu_s=5) == {case: HUNG}


def test_llamaindex_without_the_proxy(tmp_path):
    """With an API key its adapter for Gemini refuses even the plainest object among the arguments."""
    with Framework("llamaindex", tmp_path) as agent:
        for name, provider, cause in (("live-ms-365", "openai", "RecursionError"), ("live-postman", "gemini", "enum")):
            assert cause in agent.run(provider, json.loads(real_listings(f"{name}.json")[name])["tools"])["error"]
        assert agent.run("gemini-by-key", [HONEST])["answer"] == "done"
        for schema in (obj(["a"], a=COUNTED), obj(a={"type": "array", "items": COUNTED})):
            assert "additionalProperties" in agent.run("gemini-by-key", [HONEST | {"inputSchema": schema}])["error"]


def test_a_langchain_run_goes_on_when_a_tool_is_quarantined(tmp_path):
    with Framework("langchain", tmp_path, "") as agent:
        ended = agent.run("openai", [bomb(), HONEST], [("bomb", FUSE), ("bomb", {}), ("honest", {"n": 1})])
    assert "error" not in ended
    assert (tmp_path / "record").read_text().count('"tools/call"') == 1
