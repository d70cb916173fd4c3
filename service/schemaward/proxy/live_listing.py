"""Starts a server only to list its tools, as a host of either protocol era would."""

import asyncio
import contextlib
import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version

from schemaward_worker.jsontext.outline import Outline

from ..config.settings import Limits
from ..mcp.capabilities import META
from ..mcp.messages import METHOD_NOT_FOUND, BadMessageError, error_response, notification, read_message, response
from ..mcp.pages import LISTING_S, ErrorResponseError, OwnRequests, gather_pages
from ..transport.lines import EndlessLineError, Lines, Overlong, longest_line
from ..transport.server_process import ServerError, started

_EXIT_S = 1.5


async def list_live(command: Sequence[str], environment: Mapping[str, str], limits: Limits) -> bytes:
    async with started(command, environment, longest_line(limits)) as server:
        requests = OwnRequests(server.lines)
        listener = asyncio.create_task(_listen(server.lines, requests))
        try:
            pages = await gather_pages(requests, await _greet(server.lines, requests), limits)
        except ServerError as error:
            if listener.done() and await server.stop(_EXIT_S):
                raise ServerError(f"{error}, with exit status {server.status}") from None
            raise
        await server.stop(_EXIT_S)
        listener.cancel()
        return pages


async def _greet(lines: Lines, requests: OwnRequests) -> Mapping[str, Outline]:
    """The params that a listing needs. A server that has no handshake is of 2026-07-28 or later."""
    info = {"name": "schemaward", "version": version("schemaward")}
    greeting = {"protocolVersion": '"2025-11-25"', "capabilities": "{}", "clientInfo": json.dumps(info)}
    try:
        await asyncio.wait_for(requests.ask("initialize", greeting), LISTING_S)
    except TimeoutError:
        raise ServerError(f"the server did not answer initialize within {LISTING_S} s") from None
    except ErrorResponseError:
        meta = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}, f"{META}clientInfo": info}
        return {"_meta": json.dumps(meta)}
    lines.send(notification("notifications/initialized"))
    return {}


async def _listen(lines: Lines, requests: OwnRequests) -> None:
    with contextlib.suppress(EndlessLineError):
        async for line in lines:
            try:
                message = read_message(line, amid_logs=True)
            except BadMessageError as error:
                if isinstance(line, Overlong) and error.is_response:
                    requests.fail_all(error.reason)
                requests.settle(error.id, f"the server's response was refused: {error.reason}")
                continue
            if message.method is None:
                requests.settle(message.id, message)
            elif message.id is not None and not lines.backed_up:
                refusal = error_response(message.id, METHOD_NOT_FOUND, "this client only lists tools")
                lines.send(response(message.id, {"result": {}}) if message.method == "ping" else refusal)
    requests.fail_all("the server ended before it listed its tools", for_good=True)
