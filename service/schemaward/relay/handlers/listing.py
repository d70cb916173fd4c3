"""`tools/list`: all the server's pages become one, with only the tools that may be called."""

from typing import TYPE_CHECKING

from ...api.answers import member_json
from ...protocol.messages import BadMessageError, Params, envelope, given, inside
from ..pages import Asking
from ..requests import Request

if TYPE_CHECKING:
    from ..session import Session


async def list_tools(session: "Session", request: Request, members: Params) -> Params:
    params = inside(members, "params")
    if given(params, "cursor") not in (None, b'""'):
        raise BadMessageError("unknown cursor: the whole list comes as one page")
    first_page = {key: part for key, part in params.items() if key != "cursor"}
    report = await session.tools.fetch(Asking(first_page, request.revision, request.caller))
    return envelope(result=member_json(report.result))
