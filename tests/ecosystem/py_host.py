"""ts_host.mjs, on the official Python SDK."""

import asyncio
import json
import sys

import mcp
from jsonschema.validators import validator_for


async def turn(client, line, outcome):
    tools = (await client.list_tools(cache_mode="bypass")).tools
    outcome["listed"] = [tool.name for tool in tools]
    for tool in tools[-1:]:
        list(validator_for(tool.input_schema)(tool.input_schema).iter_errors(json.loads(line)))
        outcome["failed"] = bool((await client.call_tool(tool.name, {})).is_error)


async def main(command, *words):
    async with mcp.Client(mcp.StdioServerParameters(command=command, args=list(words)), mode="legacy") as client:
        print("{}", flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            outcome = {}
            try:
                await turn(client, line, outcome)
            except Exception as error:
                outcome["error"] = repr(error)[:300]
            print(json.dumps(outcome), flush=True)


asyncio.run(main(*sys.argv[1:]))
