"""A server on the official SDK: on stdio, or over HTTP on the inherited socket that its argument names."""

import asyncio
import socket
import sys
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field, WithJsonSchema

server = MCPServer("sdk")


class Seats(BaseModel):
    count: int = Field(ge=1, le=8)


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def mistaken() -> Annotated[int, Field(json_schema_extra={"maximum": 1})]:
    return 2


@server.tool()
def parcel(number: Annotated[str, WithJsonSchema({"type": "string", "pattern": r"^([0-9]+)+\1$"})]) -> str:
    return number


@server.tool()
def scoped(q: Annotated[str, WithJsonSchema({"$dynamicRef": "#x"})]) -> str:
    return q


@server.tool()
def book(seats: Annotated[Seats, Resolve(lambda: Elicit("How many?", Seats))]) -> int:
    return seats.count


@server.tool()
async def wait(marker: str, ctx: Context) -> None:
    """Reports progress, then waits to be cancelled."""
    try:
        await ctx.report_progress(1, 2)
        await asyncio.sleep(100)
    finally:
        Path(marker).touch()


@server.tool()
async def grow(ctx: Context) -> None:
    server.add_tool(lambda: "new", "grown")
    await ctx.notify_tools_changed()
    await ctx.session.send_tool_list_changed()


if sys.argv[1:]:
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run(
        [socket.socket(fileno=int(sys.argv[1]))]
    )
else:
    server.run()
