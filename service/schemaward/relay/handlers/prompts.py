"""Prompts and skills. The pages of each list become one, less those that are held, and only the rest can be fetched."""

from schemaward_worker.jsontext.outline import Members, edited, outline, source

from ...api import replies
from ...api.answers import Report, member_json
from ...api.errors import ServerError
from ...gate.covered_texts import Listable
from ...protocol.messages import BadMessageError, Keys, Params, envelope, given, inside, notification, short_string
from ..asking import required
from ..context import Relay
from ..pages import Asking, ErrorResponseError, borrowed, first_page, gather_pages
from ..requests import RefusalError, Request
from . import rounds

_CHANGED = "notifications/prompts/list_changed"


_SKILL = Keys("skill")
_LONGEST_ADDRESS = 1 << 16


async def list_prompts(session: Relay, request: Request, members: Params) -> Params:
    report = await _list(session, "prompts", Asking(first_page(members), request.revision, request.caller))
    session.held_prompts = [each.name for each in report.tools if each.name and not each.available]
    return envelope(result=member_json(report.result))


async def get_prompt(session: Relay, request: Request, members: Params) -> Params:
    answer = await session.gate.check_entry(session.asker(), "prompts", request.name or "")
    if answer.verdict == "unknown_tool":
        await _list(session, "prompts", _asking(request, members))
        answer = await session.gate.check_entry(session.asker(), "prompts", request.name or "")
    if not answer:
        raise RefusalError(answer)
    return await rounds.pass_on(session, request, members)


async def announce_approved(session: Relay) -> None:
    for name in session.held_prompts:
        if await session.gate.check_entry(session.asker(), "prompts", name):
            if session.held_prompts and session.notices.in_session:
                session.host.tell(notification(_CHANGED), None, _CHANGED)
            session.held_prompts = []
            return


async def list_skills(session: Relay, request: Request, members: Params) -> Params:
    report = await _list(session, "skills", Asking(first_page(members), request.revision, request.caller))
    return envelope(result=member_json(report.result))


async def get_skill(session: Relay, request: Request, members: Params) -> Params:
    """A server may have skills that it does not list. Each then joins the listed ones."""
    uri, asker = await _address(session, request, members), session.asker(request.caller)
    response = await rounds.pass_on(session, request, members)
    if (skill := given(_SKILL.read(response.get("result")), "skill")) is None:
        return response
    report = await required(session.gate.put_list, asker, "skills", b'{"skills":[%b]}' % source(skill), adds=True)
    shown = outline(member_json(report.result), {"skills": [None]})
    assert isinstance(shown, Members) and isinstance(shown["skills"], list)
    if not shown["skills"]:
        await required(session.gate.check_entry, asker, "skills", uri)
        raise BadMessageError("it is about another skill")
    return edited(response, ("result", "skill"), shown["skills"][0])


async def read_resource(session: Relay, request: Request, members: Params) -> Params:
    uri = await _address(session, request, members)
    response = await rounds.pass_on(session, request, members)
    if (result := given(response, "result")) is not None:
        await required(session.gate.check_resource, session.asker(request.caller), uri, source(result))
    return response


async def _address(session: Relay, request: Request, members: Params) -> str:
    """The `uri` that is asked for, once the gate knows the server's skills."""
    uri = short_string(inside(members, "params").get("uri"), _LONGEST_ADDRESS) or ""
    if session.gate.must_list_skills(session.asker(), uri):
        await _list(session, "skills", _asking(request, members), may_lack=True)
    return uri


def _asking(request: Request, members: Params) -> Asking:
    return Asking(borrowed(inside(members, "params")), request.revision, request.caller)


async def _list(session: Relay, kind: Listable, asking: Asking, *, may_lack: bool = False) -> Report:
    try:
        text = (await gather_pages(session.host, asking, session.limits, kind)).text
    except ErrorResponseError as error:
        if not may_lack:
            raise RefusalError(b'{"error":%b}' % error.error) from None
        text = b"[]"
    except ServerError as error:
        raise RefusalError(replies.error(replies.INTERNAL_ERROR, str(error))) from None
    report: Report = await required(session.gate.put_list, session.asker(asking.caller), kind, text)
    return report
