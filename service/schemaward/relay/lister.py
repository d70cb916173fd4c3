"""Greets a server only to list its tools, as a host of either protocol era would."""

import asyncio
from importlib.metadata import version

from schemaward_worker.jsontext.scanning import finish

from ..api.calls import STATELESS, Party
from ..api.errors import ServerError
from ..gate.gate import Gate
from ..protocol import revisions
from ..protocol.messages import (
    INITIALIZED,
    META,
    METHOD_NOT_FOUND,
    Message,
    encoded,
    error_response,
    inside,
    notification,
    reading,
    response,
    short_string,
)
from ..upstream.upstream import Upstream
from .context import Door
from .pages import LISTING_S, Asking, ErrorResponseError, ask_own, gather_pages
from .peer import ToHost
from .session import Session

_EXIT_S = 1.5
# Servers keep some tools for hosts that have these.
_CAPABILITIES = {"roots": {"listChanged": True}, "sampling": {"tools": {}}, "elicitation": {"form": {}, "url": {}}}
_RESULTS: dict[str | None, object] = {
    "ping": {},
    "roots/list": {"roots": []},
    "elicitation/create": {"action": "decline"},
}


async def list_live(upstream: Upstream, gate: Gate, name: str) -> bytes:
    """The server's pages, as a JSON array. Raises ServerError."""

    def answer(message: ToHost) -> None:
        asked = finish(reading(message.text, from_server=True))
        if isinstance(asked, Message) and asked.kind == "request":
            result = _RESULTS.get(asked.method)
            refusal = error_response(asked.id, METHOD_NOT_FOUND, "this client only lists tools")
            text = refusal if result is None else response(asked.id, {"result": result})
            session.take(finish(reading(text, from_server=False)))

    session = Session(name, gate, gate.account(Party(name)), upstream, Door(answer, gate.log))
    pages, failure = None, "Schemaward failed while it listed the tools"
    async with session.running() as output:
        ended = "the server ended before it listed its tools"
        output.add_done_callback(lambda _: session.server_lost(ended, for_good=True))
        try:
            pages = await gather_pages(session.host, await _greet(session), session.limits)
        except ServerError as error:
            had_ended = output.done()
            by_itself = await upstream.stop(_EXIT_S)
            failure = f"{error}" + (f", with exit status {upstream.status}" if had_ended and by_itself else "")
        else:
            await upstream.stop(_EXIT_S)
    if pages is None:
        raise ServerError(failure)
    return pages.text


async def _greet(session: Session) -> Asking:
    """What a listing needs. A server that has no handshake is of 2026-07-28 or later."""
    info = {"name": "schemaward", "version": version("schemaward")}
    greeting = {"protocolVersion": revisions.DEFAULT, "capabilities": _CAPABILITIES, "clientInfo": info}
    try:
        async with asyncio.timeout(LISTING_S):
            answer = await ask_own(session.host, "initialize", Asking({k: encoded(v) for k, v in greeting.items()}))
    except TimeoutError:
        raise ServerError(f"the server did not answer initialize within {LISTING_S} s") from None
    except ErrorResponseError:
        meta = {
            f"{META}protocolVersion": STATELESS,
            f"{META}clientCapabilities": _CAPABILITIES,
            f"{META}clientInfo": info,
        }
        return Asking({"_meta": encoded(meta)}, STATELESS)
    session.agree(short_string(inside(answer.members, "result").get("protocolVersion")) or revisions.DEFAULT)
    session.server.tell(notification(INITIALIZED), None, INITIALIZED)
    return Asking({})
