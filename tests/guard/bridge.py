"""Joins a bare host's lines to a guarded transport of the `mcp` SDK: python bridge.py SOCKET SERVER-COMMAND..."""

import json
import sys

import anyio
from mcp import StdioServerParameters, stdio_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from schemaward_guard import guard


async def show(stream):
    async for item in stream:
        print(item.message.model_dump_json(exclude_unset=True), flush=True)


def tell(event):
    print("event", json.dumps(event._asdict()), file=sys.stderr, flush=True)


async def main(socket, command, *args):
    transport = stdio_client(StdioServerParameters(command=command, args=list(args)))
    guarded = guard(transport, name="python", socket=socket, on_event=tell)
    async with guarded as (read, write), anyio.create_task_group() as tasks:
        tasks.start_soon(show, read)
        async for line in anyio.wrap_file(sys.stdin):
            await write.send(SessionMessage(jsonrpc_message_adapter.validate_json(line)))
        tasks.cancel_scope.cancel()


anyio.run(main, *sys.argv[1:])
