"""Makes COUNT calls with the `mcp` SDK for each line of its input, and prints a line. sdk_caller.mjs is Node's.

python sdk_caller.py (guard | plain) COUNT ARGUMENTS SERVER-COMMAND...
"""

import asyncio
import json
import sys

import mcp

from schemaward_guard import guard


async def main(way, count, text, command, *args):
    transport, arguments = mcp.stdio_client(mcp.StdioServerParameters(command=command, args=args)), json.loads(text)
    async with mcp.Client(guard(transport, name="s") if way == "guard" else transport) as client:
        await client.list_tools()
        while sys.stdin.readline():
            for _ in range(int(count)):
                if (await client.call_tool("small", arguments)).is_error:
                    return
            print(flush=True)


asyncio.run(main(*sys.argv[1:]))
