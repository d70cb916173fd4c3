"""`initialize` and `server/discover`."""

from typing import TYPE_CHECKING

from ...protocol import revisions
from ...protocol.capabilities import server_greeting, without_local_offers
from ...protocol.messages import Params, inside, short_string
from ..requests import Request
from . import instructions, rounds

if TYPE_CHECKING:
    from ..session import Session


async def greet(session: "Session", request: Request, members: Params) -> Params:
    if session.server.only_seems_local:
        members = without_local_offers(members)
    response = await rounds.pass_on(session, request, members)
    if request.method == "initialize" and (result := inside(response, "result")):
        session.agree(short_string(result.get("protocolVersion")) or revisions.DEFAULT)
    return server_greeting(await instructions.vetted(session, response), request.method)
