"""A host with no model: reaches a server from a host's JSON file, lists its tools, and calls one if you name it.

python call_tool.py FILE SERVER [TOOL [ARGUMENTS]]

It knows nothing of Schemaward, so it shows what any host gets before and after `schemaward protect FILE`.
A local server's standard error goes to `server.log`.
"""

import asyncio
import json
import sys
from pathlib import Path

import mcp
from mcp.client.stdio import stdio_client


async def call(client, tool, arguments):
    try:
        return "\n".join(each.text for each in (await client.call_tool(tool, json.loads(arguments))).content)
    except mcp.MCPError as error:
        return f"error: {error}"


async def main(file, server, tool=None, arguments="{}"):
    entry = json.loads(Path(file).read_bytes())["mcpServers"][server]
    with Path("server.log").open("a") as log:
        transport = entry.get("url") or stdio_client(mcp.StdioServerParameters(**entry), errlog=log)
        async with mcp.Client(transport) as client:
            print("tools:", ", ".join(each.name for each in (await client.list_tools()).tools))
            if tool:
                print(await call(client, tool, arguments))


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])) if 3 <= len(sys.argv) <= 5 else __doc__)
