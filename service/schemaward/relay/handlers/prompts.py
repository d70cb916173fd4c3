"""`prompts/list` and `prompts/get`. Where approvals cover prompts, the pages become one, less those that are held."""

from typing import TYPE_CHECKING

from ...api import replies
from ...api.answers import Report, member_json
from ...api.calls import Call
from ...api.errors import ServerError
from ...protocol.messages import Params, envelope, inside, notification
from ..pages import Asking, ErrorResponseError, borrowed, first_page, gather_pages
from ..requests import RefusalError, Request
from . import rounds

if TYPE_CHECKING:
    from ..session import Session

_CHANGED = "notifications/prompts/list_changed"


async def list_prompts(session: "Session", request: Request, members: Params) -> Params:
    report = await _list(session, Asking(first_page(members), request.revision, request.caller))
    session.held_prompts = [each.name for each in report.tools if each.name and not each.available]
    return envelope(result=member_json(report.result))


async def get_prompt(session: "Session", request: Request, members: Params) -> Params:
    call = Call("prompt", session.label, request.name or "")
    answer = await session.ask_gate(call)
    if answer.verdict == "unknown_tool":
        await _list(session, Asking(borrowed(inside(members, "params")), request.revision, request.caller))
        answer = await session.ask_gate(call)
    if not answer:
        raise RefusalError(answer)
    return await rounds.pass_on(session, request, members)


async def announce_approved(session: "Session") -> None:
    for name in session.held_prompts:
        if await session.ask_gate(Call("prompt", session.label, name)):
            if session.held_prompts and session.notices.in_session:
                session.host.tell(notification(_CHANGED), None, _CHANGED)
            session.held_prompts = []
            return


async def _list(session: "Session", asking: Asking) -> Report:
    try:
        pages = await gather_pages(session.host, asking, session.limits, "prompts")
    except ErrorResponseError as error:
        raise RefusalError(b'{"error":%b}' % error.error) from None
    except ServerError as error:
        raise RefusalError(replies.error(replies.INTERNAL_ERROR, str(error))) from None
    call = Call("prompts", session.label, host=session.revision, caller=asking.caller)
    report: Report = await session.require(call, pages.text)
    return report
