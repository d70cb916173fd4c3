"""`tools/list`: all the server's pages become one, with only the tools that may be called."""

from typing import TYPE_CHECKING

from ...api.answers import member_json
from ...protocol.messages import Params, envelope
from ..pages import Asking, first_page
from ..requests import Request

if TYPE_CHECKING:
    from ..session import Session


async def list_tools(session: "Session", request: Request, members: Params) -> Params:
    report = await session.tools.fetch(Asking(first_page(members), request.revision, request.caller))
    return envelope(result=member_json(report.result))
