"""`elicitation/create`: a form is inspected before it is shown, and its answer is held to it."""

from typing import TYPE_CHECKING

from schemaward_worker.jsontext.outline import Outline, source

from ...api.calls import Call
from ...protocol.forms import schema_in
from ...protocol.messages import Params
from ..requests import Request

if TYPE_CHECKING:
    from ..session import Session


async def elicit(session: "Session", request: Request, members: Params) -> Params:
    if (form := schema_in(members.get("params"), "requestedSchema")) is not None:
        await check_form(session, form)
    response = await session.server.forward(request, members)
    if form is not None and not response.is_error:
        await check_answer(session, form, b"null" if response.result is None else response.result)
    return response.members


async def check_form(session: "Session", form: bytes) -> None:
    await session.require(Call("elicitation", session.label), b'{"requestedSchema":%b}' % form)


async def check_answer(session: "Session", form: bytes, answer: Outline) -> None:
    body = b'{"requestedSchema":%b,"answer":%b}' % (form, source(answer))
    await session.require(Call("elicitation", session.label), body)
