"""`tools/list`: all the server's pages become one, with only the tools that may be called."""

from ...api.answers import member_json
from ...protocol.messages import Params, envelope
from ..context import Relay
from ..pages import Asking, first_page
from ..requests import Request


async def list_tools(session: Relay, request: Request, members: Params) -> Params:
    report = await session.tools.fetch(Asking(first_page(members), request.revision, request.caller))
    return envelope(result=member_json(report.result))
