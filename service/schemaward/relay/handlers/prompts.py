"""`prompts/list` and `prompts/get`. Where approvals cover prompts, the pages become one, less those that are held."""

from ...api import replies
from ...api.answers import Report, member_json
from ...api.errors import ServerError
from ...protocol.messages import Params, envelope, inside, notification
from ..asking import required
from ..context import Relay
from ..pages import Asking, ErrorResponseError, borrowed, first_page, gather_pages
from ..requests import RefusalError, Request
from . import rounds

_CHANGED = "notifications/prompts/list_changed"


async def list_prompts(session: Relay, request: Request, members: Params) -> Params:
    report = await _list(session, Asking(first_page(members), request.revision, request.caller))
    session.held_prompts = [each.name for each in report.tools if each.name and not each.available]
    return envelope(result=member_json(report.result))


async def get_prompt(session: Relay, request: Request, members: Params) -> Params:
    answer = await session.gate.check_prompt(session.asker(), request.name or "")
    if answer.verdict == "unknown_tool":
        await _list(session, Asking(borrowed(inside(members, "params")), request.revision, request.caller))
        answer = await session.gate.check_prompt(session.asker(), request.name or "")
    if not answer:
        raise RefusalError(answer)
    return await rounds.pass_on(session, request, members)


async def announce_approved(session: Relay) -> None:
    for name in session.held_prompts:
        if await session.gate.check_prompt(session.asker(), name):
            if session.held_prompts and session.notices.in_session:
                session.host.tell(notification(_CHANGED), None, _CHANGED)
            session.held_prompts = []
            return


async def _list(session: Relay, asking: Asking) -> Report:
    try:
        pages = await gather_pages(session.host, asking, session.limits, "prompts")
    except ErrorResponseError as error:
        raise RefusalError(b'{"error":%b}' % error.error) from None
    except ServerError as error:
        raise RefusalError(replies.error(replies.INTERNAL_ERROR, str(error))) from None
    report: Report = await required(session.gate.put_prompts, session.asker(asking.caller), pages.text)
    return report
