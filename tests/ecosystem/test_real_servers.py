"""The official SDK's client, through the proxy, to servers that others wrote."""

import asyncio
import json
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import mcp
import pytest
from mcp.types import ElicitResult

from tests.support.gateway import Gateway, http_server
from tests.support.schemas import needs_node
from tests.support.sdk_hosts import HOSTS
from tests.support.service import SCHEMAWARD, eventually

pytestmark = [pytest.mark.programs, pytest.mark.anyio]
HERE = Path(__file__).parent
SDK_SERVER = [sys.executable, HERE / "sdk_server.py"]
EVERYTHING = HERE / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
ERAS = pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])


def connect(*command, proxied=True, **options):
    program, *words = map(str, [*SCHEMAWARD, "proxy", "--", *command] if proxied else command)
    return mcp.Client(mcp.StdioServerParameters(command=program, args=words), validate_tool_results=False, **options)


@pytest.fixture(params=["stdio to stdio", "stdio to HTTP", "HTTP to stdio", "HTTP to HTTP"])
def sdk_client(request, tmp_path):
    """Connects to the SDK's server through that pairing."""
    with ExitStack() as stack:
        url = request.param.endswith("HTTP") and stack.enter_context(http_server(SDK_SERVER))
        if request.param.startswith("HTTP"):
            gateway = stack.enter_context(
                Gateway({"url": url} if url else {"command": SDK_SERVER, "allow": [tmp_path]})
            )
            yield partial(mcp.Client, gateway.url, validate_tool_results=False)
        else:
            yield (
                partial(connect, *SCHEMAWARD, "proxy", "--url", url, proxied=False)
                if url
                else partial(connect, *SDK_SERVER)
            )


def answering(*contents):
    left = list(contents)

    async def answer(context, params):
        return ElicitResult(action="accept", content=left.pop(0))

    return answer


async def names(client):
    return [tool.name for tool in (await client.list_tools(cache_mode="bypass")).tools]


async def refusal(client, name, arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


@ERAS
async def test_calls_results_and_quarantine(sdk_client, mode, version):
    async with sdk_client(mode=mode) as client:
        assert client.protocol_version == version
        assert await names(client) == ["add", "mistaken", "parcel", "book", "wait", "grow"]
        assert (await client.call_tool("add", {"a": 1, "b": 2})).structured_content == {"result": 3}
        assert "/a: expected integer" in await refusal(client, "add", {"a": "1", "b": 2})
        assert "The tool did run" in await refusal(client, "mistaken", {})
        with pytest.raises(mcp.MCPError, match="dynamic_ref"):
            await client.call_tool("scoped", {})
        told = await refusal(client, "parcel", {"number": "1" * 60 + "x"})
        assert "did not run" in told and "(timeout)" in told
        assert "parcel" not in await names(client)


@ERAS
async def test_elicitation(sdk_client, mode, version):
    async with sdk_client(mode=mode, elicitation_callback=answering({"count": 2}, {"count": "3"})) as client:
        assert (await client.call_tool("book")).structured_content == {"result": 2}
        # The server's own model would have turned "3" into 3.
        with pytest.raises(mcp.MCPError, match="/count: expected integer"):
            await client.call_tool("book")


@ERAS
async def test_progress_cancellation_and_a_changed_list(sdk_client, mode, version, tmp_path):
    async with sdk_client(mode=mode) as client:
        progressed, marker = asyncio.Event(), tmp_path / "cancelled"

        async def on_progress(*_):
            progressed.set()

        waiting = asyncio.create_task(client.call_tool("wait", {"marker": str(marker)}, progress_callback=on_progress))
        await progressed.wait()
        await client.call_tool("grow")
        if mode == "auto":  # in this era a server tells only its subscribers
            assert "grown" in await names(client)
        assert (await client.call_tool("grown")).content[0].text == "new"
        assert not marker.exists()
        waiting.cancel()
        await asyncio.to_thread(eventually, marker.exists)


async def test_a_subscriber_hears_of_a_quarantine(sdk_client):
    async with sdk_client() as client, client.listen(tools_list_changed=True) as events:
        assert "parcel" in await names(client)
        await refusal(client, "parcel", {"number": "1" * 60 + "x"})
        assert type(await anext(aiter(events))).__name__ == "ToolsListChanged"


async def test_mcp_server_time():
    async with connect(Path(sys.executable).with_name("mcp-server-time")) as client:
        assert await names(client) == ["get_current_time", "convert_time"]
        result = await client.call_tool("get_current_time", {"timezone": "UTC"})
        assert json.loads(result.content[0].text)["timezone"] == "UTC"
        assert 'missing required key "timezone"' in await refusal(client, "get_current_time", {"timezoen": "UTC"})


@needs_node
def test_check_sees_the_tools_that_depend_on_a_clients_capabilities():
    said = subprocess.run([*SCHEMAWARD, "check", "--", "node", EVERYTHING], capture_output=True, text=True, check=True)
    assert "17 tools, 17 available" in said.stdout


@needs_node
async def test_server_everything():
    async def view(client):
        calls = (
            ("echo", {"message": "é\n😀"}),
            ("get-structured-content", {"location": "Chicago"}),
            ("get-tiny-image", {}),
        )
        results = [await client.call_tool(*call) for call in calls]
        assert not any(result.is_error for result in results)
        return results, (await client.list_tools()).tools, await client.list_prompts(), await client.list_resources()

    async with connect("node", EVERYTHING) as client, connect("node", EVERYTHING, proxied=False) as direct:
        (results, tools, *rest), (*directly,) = await view(client), await view(direct)
        directly[1] = [each for each in directly[1] if not each.execution or each.execution.task_support != "required"]
        assert [results, tools, *rest] == directly
        assert "The tool did not run" in await refusal(client, "get-sum", {"a": 1})
    answers = answering({"name": "x"}, {"name": 7})
    async with connect("node", EVERYTHING, elicitation_callback=answers) as client:
        await names(client)
        assert not (await client.call_tool("trigger-elicitation-request")).is_error
        assert "/name: expected string" in await refusal(client, "trigger-elicitation-request", {})


@needs_node
@pytest.mark.parametrize("name", [name for name in HOSTS if name.startswith("@")])
async def test_the_typescript_clients_in_both_directions(name):
    with http_server(SDK_SERVER) as url, Gateway({"url": url}) as gateway:
        for way in ([gateway.url], [*SCHEMAWARD, "proxy", "--url", url]):
            outcome = json.loads(subprocess.check_output([*HOSTS[name], *way], input=b"{}\n").splitlines()[-1])
            assert ("add" in outcome["listed"], "scoped" in outcome["listed"], "failed" in outcome) == (
                True,
                False,
                True,
            )
