"""Requests that take several rounds: a result asks for input, and a retry brings the answers."""

from schemaward_inspect.text import quoted
from schemaward_worker.jsontext.outline import edited

from ...protocol.forms import RESULT, Asked, inputs_in, keyed, retry_keys, schema_in
from ...protocol.messages import BadMessageError, Params, given, inside
from ..context import Relay
from ..records import CallRecord
from ..requests import Request
from .confirm import attributed
from .form import check_answer, shown_form
from .sampling import shown_tools

_KEPT_S = 86_400


async def pass_on(session: Relay, request: Request, members: Params) -> Params:
    """For a method that has nothing else to check."""
    members, asked = await check_retry(session, request, members)
    response = await session.host.forward(request, members)
    return await check_result(session, request, members, response.members, asked)


async def check_retry(session: Relay, request: Request, members: Params) -> tuple[Params, Asked]:
    """Returns what to send on, and what the earlier rounds asked."""
    params = inside(members, "params")
    if "inputResponses" not in params and "requestState" not in params:
        return members, {}
    asked: Asked = {}
    for key in retry_keys(request.method, request.name, params, given(params, "requestState")):
        if record := await session.records.get(session, key, store=session.records.is_shared):
            asked = record.asked
            break
    # Without a store, another replica may have seen the form. With no answer to it, the server asks again.
    return await check_answers(session, members, asked, drop_unasked=session.door.multiplexed), asked


async def check_answers(session: Relay, members: Params, asked: Asked, *, drop_unasked: bool) -> Params:
    answers = keyed(given(inside(members, "params"), "inputResponses"), "inputResponses")
    for key, answer in answers.items():
        if key not in asked and not drop_unasked:
            raise BadMessageError(
                f"{quoted(key)} answers nothing that the server is known to have asked; start the request again"
            )
        if form := asked.get(key):
            await check_answer(session, form, answer)
    if answers.keys() <= asked.keys():
        return members
    return edited(members, ("params", "inputResponses"), {key: answers[key] for key in answers if key in asked})


async def check_result(session: Relay, request: Request, members: Params, response: Params, earlier: Asked) -> Params:
    """Inspect what the response asks for, and remember it."""
    result = RESULT.read(response.get("result"))
    if "inputRequests" not in result and not earlier:
        return response
    state = given(result, "requestState")
    response, asked = await check_inputs(session, response, "result")
    if asked or (state is not None and earlier):
        # A host may send its earlier answers again with the new ones.
        for key in retry_keys(request.method, request.name, inside(members, "params"), state):
            await session.records.put(
                session, key, CallRecord(earlier | asked), _KEPT_S, store=session.records.is_shared
            )
    return response


async def check_inputs(session: Relay, members: Params, holder: str) -> tuple[Params, Asked]:
    """Inspect the `inputRequests` in the member `holder`. Returns what to show the host, and what that asks."""
    asked: Asked = {}
    for key, params in inputs_in(members.get(holder)).items():
        asked[key] = form = schema_in(params, "requestedSchema")
        place = (holder, "inputRequests", key, "params")
        if form is not None:
            members = await shown_form(session, members, place)
        if form is not None or (isinstance(params, dict) and "message" in params):
            members = attributed(session, members, place)
        if (tools := schema_in(params, "tools")) is not None:
            members = edited(members, (*place, "tools"), await shown_tools(session, tools))
    return members, asked
