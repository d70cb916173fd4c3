"""The client that the conformance suite starts: a stdio host on the Python SDK, behind `schemaward proxy --url`."""

import asyncio
import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx2
import mcp
from mcp.types import ElicitResult

from tests.support.browser import BROWSER
from tests.support.service import SCHEMAWARD

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
IS_STATELESS = os.environ.get("MCP_CONFORMANCE_PROTOCOL_VERSION", "") >= "2026-07-28"


def settings_for(url):
    """What an operator would have been told beforehand."""
    login = {"client_metadata_url": "https://conformance-test.local/client-metadata.json"} if "cimd" in SCENARIO else {}
    if "client_id" in CONTEXT:
        login = {"client_id": CONTEXT["client_id"], "client_secret_env": "SECRET", "issuer": issuer_of(url)}
        login |= {"grant": "client_credentials"} if "client-credentials" in SCENARIO else {}
    return f'[servers.s]\nurl = "{url}"\n[servers.s.login]\n' + "".join(
        f'{key} = "{each}"\n' for key, each in login.items()
    )


def issuer_of(url):
    origin = url.removesuffix("/mcp")
    return httpx2.get(f"{origin}/.well-known/oauth-protected-resource/mcp").json()["authorization_servers"][0]


async def fill_in(context, params):
    fields = params.requested_schema["properties"]
    return ElicitResult(action="accept", content={name: each.get("default", True) for name, each in fields.items()})


async def exercise(client):
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    calls = [(each["name"], each["arguments"]) for each in CONTEXT.get("toolCalls", ())]
    for name, tool in () if calls or "no-deref" in SCENARIO else tools.items():
        fields = tool.input_schema.get("properties", {})
        samples = {"number": 2, "string": "a", "object": next(iter(tools.values())).input_schema}
        calls.append(
            (name, {key: samples.get(fields[key].get("type"), True) for key in tool.input_schema.get("required", ())})
        )
    for name, arguments in calls:
        with suppress(mcp.MCPError, ValueError):  # the SDK itself refuses a result with no resultType
            await client.call_tool(name, arguments)
    if SCENARIO == "http-standard-headers":
        await client.read_resource((await client.list_resources()).resources[0].uri)
        await client.get_prompt((await client.list_prompts()).prompts[0].name)


async def main(url, home):
    (config := Path(home, "settings.toml")).write_text(settings_for(url))
    environment = {"HOME": home, "BROWSER": BROWSER, "SECRET": CONTEXT.get("client_secret", "")}
    words = ["proxy", "--name", "s", "--config", str(config), "--url", url]
    proxy = mcp.StdioServerParameters(command=SCHEMAWARD[0], args=words, env=environment)
    async with mcp.Client(proxy, mode="auto" if IS_STATELESS else "legacy", elicitation_callback=fill_in) as client:
        await exercise(client)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[-1], folder))
