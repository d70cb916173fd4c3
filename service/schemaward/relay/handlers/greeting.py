"""`initialize` and `server/discover`."""

from ...protocol import revisions
from ...protocol.capabilities import server_greeting, without_local_offers
from ...protocol.messages import Params, inside, short_string
from ..context import Relay
from ..requests import Request
from . import instructions, rounds
from .confirm import shows_forms


async def greet(session: Relay, request: Request, members: Params) -> Params:
    if session.door.is_remote_behind_stdio:
        members = without_local_offers(members)
    if request.method == "initialize":
        session.host_shows_forms = shows_forms(inside(inside(members, "params"), "capabilities"))
    response = await rounds.pass_on(session, request, members)
    if request.method == "initialize" and (result := inside(response, "result")):
        session.agree(short_string(result.get("protocolVersion")) or revisions.DEFAULT)
    return server_greeting(await instructions.vetted(session, response), request.method)
