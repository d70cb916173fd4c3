"""Greets a server only to list its tools, as a host of either protocol era would."""

import asyncio
from contextlib import suppress
from importlib.metadata import version

from schemaward_worker.jsontext.outline import source
from schemaward_worker.jsontext.scanning import finish

from ..api.answers import Report, ToolReport
from ..api.calls import STATELESS, Party
from ..api.errors import ServerError
from ..gate.gate import Gate
from ..protocol import revisions
from ..protocol.messages import (
    INITIALIZED,
    META,
    METHOD_NOT_FOUND,
    Message,
    Params,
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

_EXIT_S, _TEXTS_S = 1.5, 5
# Servers keep some tools for hosts that have these.
_CAPABILITIES = {"roots": {"listChanged": True}, "sampling": {"tools": {}}, "elicitation": {"form": {}, "url": {}}}
_RESULTS: dict[str | None, object] = {
    "ping": {},
    "roots/list": {"roots": []},
    "elicitation/create": {"action": "decline"},
}


async def list_live(upstream: Upstream, gate: Gate, name: str) -> tuple[bytes, list[ToolReport]]:
    """The server's pages as a JSON array, and its instructions and prompts that are refused. Raises ServerError."""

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
            asking, greeting = await _greet(session)
            pages = await gather_pages(session.host, asking, session.limits)
            refused = await _refused_texts(session, asking, greeting)
        except ServerError as error:
            had_ended = output.done()
            by_itself = await upstream.stop(_EXIT_S)
            failure = f"{error}" + (f", with exit status {upstream.status}" if had_ended and by_itself else "")
        else:
            await upstream.stop(_EXIT_S)
    if pages is None:
        raise ServerError(failure)
    return pages.text, refused


async def _refused_texts(session: Session, asking: Asking, greeting: Params | None) -> list[ToolReport]:
    answers = []
    with suppress(ServerError, TimeoutError):  # its tools can be judged without these
        async with asyncio.timeout(_TEXTS_S):
            greeting = greeting or (await ask_own(session.host, "server/discover", asking)).members
            answers.append(await session.gate.put_instructions(session.asker(), source(greeting["result"])))
            if "prompts" in inside(inside(greeting, "result"), "capabilities"):
                prompts = await gather_pages(session.host, asking, session.limits, "prompts")
                answers.append(await session.gate.put_list(session.asker(), "prompts", prompts.text))
    return [each for answer in answers if isinstance(answer, Report) for each in answer.tools if each.findings]


async def _greet(session: Session) -> tuple[Asking, Params | None]:
    """What a listing needs, and the handshake's response. A server that has no handshake is of 2026-07-28 or later."""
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
        return Asking({"_meta": encoded(meta)}, STATELESS), None
    session.agree(short_string(inside(answer.members, "result").get("protocolVersion")) or revisions.DEFAULT)
    session.server.tell(notification(INITIALIZED), None, INITIALIZED)
    return Asking({}), answer.members
