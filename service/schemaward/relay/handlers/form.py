"""`elicitation/create`: a form is inspected before it is shown, and its answer is held to it."""

from functools import reduce

from schemaward_worker.jsontext.outline import Outline, edited, outline, source

from ...api.answers import member_json
from ...protocol.forms import schema_in
from ...protocol.messages import Params, inside
from ..asking import required
from ..context import Relay
from ..requests import Request
from .confirm import attributed


async def elicit(session: Relay, request: Request, members: Params) -> Params:
    if (form := schema_in(members.get("params"), "requestedSchema")) is not None:
        members = await shown_form(session, members, ("params",))
    response = await session.server.forward(request, attributed(session, members, ("params",)))
    if form is not None and not response.is_error:
        await check_answer(session, form, b"null" if response.result is None else response.result)
    return response.members


async def shown_form(session: Relay, members: Params, place: tuple[str, ...]) -> Params:
    """`members`, with the form in the params at `place` as it is safe to show."""
    params = reduce(inside, place, members)
    body = source({key: params[key] for key in ("requestedSchema", "message") if key in params})
    decision = await required(session.gate.check_form, session.asker(), body)
    if decision.replacement is None:
        return members
    shown = outline(member_json(decision.replacement), {})
    assert isinstance(shown, dict)
    return edited(members, place, {**params, **shown})


async def check_answer(session: Relay, form: bytes, answer: Outline) -> None:
    body = b'{"requestedSchema":%b,"answer":%b}' % (form, source(answer))
    await required(session.gate.check_form, session.asker(), body)
