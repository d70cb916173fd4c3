"""A host on the `mcp` SDK, 1 or 2, that does what each line of its input says. host.mjs is the same for Node."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar

import anyio
import mcp
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import ClientMessageMetadata

from schemaward_guard import guard

IS_MCP_2 = hasattr(mcp, "Client")
httpx = __import__("httpx2" if IS_MCP_2 else "httpx")
USER = ContextVar("user", default="nobody")


async def add_user(request):
    request.headers["x-user"] = USER.get()


async def fill_form(*_):
    host.users["form"] = USER.get()
    return types.ElicitResult(action="accept", content=host.answer)


async def on_log(_):
    host.users["log"] = USER.get()


def described(error):
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"


@asynccontextmanager
async def connected(server, options):
    async with httpx.AsyncClient(event_hooks={"request": [add_user]}, trust_env=False, timeout=60) as http:
        if isinstance(server, str):
            transport = streamable_http_client(server, http_client=http)
        else:
            transport = mcp.stdio_client(mcp.StdioServerParameters(command=server[0], args=server[1:]))
        transport = transport if options is None else guard(transport, **options)
        if IS_MCP_2:
            async with mcp.Client(
                transport, elicitation_callback=fill_form, logging_callback=on_log, cache=None
            ) as client:
                yield client, client.session
        else:
            async with transport as streams, mcp.ClientSession(*streams[:2], elicitation_callback=fill_form) as session:
                await session.initialize()
                yield session, session


class Host:
    async def open(self, server, options):
        opened, self.closing, self.calls, self.progress = asyncio.Future(), asyncio.Event(), [], []
        self.users = {}

        async def hold():
            async with connected(server, options) as (self.client, self.session):
                opened.set_result(None)
                await self.closing.wait()

        self.holding = asyncio.create_task(hold())
        await self.first(opened)

    async def first(self, work):
        """mcp 1 raises an HTTP error from the transport's block, and leaves the request waiting."""
        await asyncio.wait([work, self.holding], return_when=asyncio.FIRST_COMPLETED)
        if self.holding.done():
            work.cancel()
            self.holding.result()
        return work.result()

    async def close(self):
        self.closing.set()
        with suppress(Exception):
            await self.holding

    async def list(self):
        return [each.name for each in (await self.first(asyncio.create_task(self.client.list_tools()))).tools]

    async def call(self, name, arguments, user="nobody", answer=None):
        async def on_progress(progress, *_):
            self.progress.append(progress)
            self.users["progress"] = USER.get()

        USER.set(user)
        self.answer = answer
        self.calls.append(asyncio.create_task(self.client.call_tool(name, arguments, progress_callback=on_progress)))
        return (await self.first(self.calls[-1])).model_dump(mode="json", by_alias=True, exclude_none=True)

    async def tokens(self, name):
        """The resumption tokens that a call is given."""
        tokens = []

        async def on_token(token):
            tokens.append(token)

        request = types.CallToolRequest(method="tools/call", params=types.CallToolRequestParams(name=name))
        metadata = ClientMessageMetadata(on_resumption_token_update=on_token)
        request = request if IS_MCP_2 else types.ClientRequest(request)
        await self.session.send_request(request, types.CallToolResult, metadata=metadata)
        return tokens

    async def call_too_late(self, name):
        with anyio.move_on_after(0):
            await self.client.call_tool(name, {})

    async def ping(self, meta):
        request = types.PingRequest.model_validate({"method": "ping", "params": {"_meta": meta}})
        await self.session.send_request(request if IS_MCP_2 else types.ClientRequest(request), types.EmptyResult)

    async def handled_as(self):
        """The user that each kind of callback last ran as."""
        return self.users

    async def abort(self):
        self.calls[-1].cancel()

    async def progressed(self):
        return self.progress


async def obey(number, method, arguments):
    try:
        outcome = {"value": await getattr(host, method)(*arguments)}
    except (Exception, asyncio.CancelledError) as error:
        outcome = {"error": described(error)}
    print(json.dumps({"id": number, **outcome}), flush=True)


async def main():
    async with asyncio.TaskGroup() as tasks:
        while line := await asyncio.to_thread(sys.stdin.readline):
            tasks.create_task(obey(*json.loads(line)))


host = Host()
asyncio.run(main())
