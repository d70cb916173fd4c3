"""load_host.mjs, on the official Python SDK: python load_host.py (legacy | REVISION) URL TIMEOUT_S"""

import asyncio
import json
import logging
import sys
import uuid

import mcp
from mcp.types import ElicitResult

MODE, URL, TIMEOUT_S = sys.argv[1:]


async def fill_in(context, params):
    return ElicitResult(action="accept", content={"word": params.message})


async def take(client, step, ticket):
    if step == "list":
        return " ".join(sorted(tool.name for tool in (await client.list_tools(cache_mode="bypass")).tools))
    name, value = ("work", [ticket]) if step == "wrong" else (step, ticket)
    return (await client.call_tool(name, {"ticket": value}, read_timeout_seconds=float(TIMEOUT_S))).content[0].text


async def repeat(client, over, *steps):
    while not over.done():
        for step in steps:
            try:
                told = await take(client, step, ticket := str(uuid.uuid4()))
            except Exception as error:
                told = f"{type(error).__name__}: {error}"
            print(json.dumps({"step": step, "ticket": ticket, "told": told}), flush=True)
            await asyncio.sleep(0.05)


async def main():
    async with mcp.Client(URL, mode=MODE, elicitation_callback=fill_in) as client:
        over = asyncio.create_task(asyncio.to_thread(sys.stdin.read))
        loops = (["list", "work", "wrong", "work", "send"], ["work"], ["ask"], ["ask"])
        await asyncio.gather(*(repeat(client, over, *steps) for steps in loops))


logging.disable()
asyncio.run(main())
