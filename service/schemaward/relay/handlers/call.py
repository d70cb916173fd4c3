"""`tools/call`: the arguments are checked, and then the result, both against one definition."""

import asyncio
from collections.abc import Mapping

from msgspec.structs import replace

from schemaward_worker.jsontext.outline import edited, source

from ...api import replies
from ...api.answers import Decision, member_json
from ...api.names import NOTICE
from ...protocol.forms import Asked
from ...protocol.headers import first_param_mismatch, mismatch_message, params_to_send
from ...protocol.messages import BadMessageError, Message, Params, inside
from ...upstream.upstream import RenewedError
from ..asking import patiently
from ..context import Relay
from ..requests import RefusalError, Request
from ..tool_list import ToolEvent
from . import confirm, rounds, task


async def call_tool(session: Relay, request: Request, members: Params) -> Params:
    if (name := request.name) is None:
        raise BadMessageError("a call needs params with the tool's name as a string")
    may_ask = session.gate.may_ask(session.asker().label)
    members, brought = confirm.unwrapped(members) if may_ask else (members, confirm.Brought())
    request.was_confirmed = bool(brought.confirmed)
    response, decision, asked = await _run(session, request, members, brought)
    if response.is_error:
        return response.members
    if task.is_begun_by(members, response):
        return await task.begin(session, request, decision, response)
    result, asker = b"null" if response.result is None else source(response.result), session.asker(request.caller)
    if not (verdict := await patiently(session.gate.check_result, asker, name, result, decision.digest)):
        raise _refusal(session, request, verdict, ran=True)
    shown = session.tools.with_notice(await rounds.check_result(session, request, members, response.members, asked))
    return await confirm.wrapped(session, request, members, shown) if may_ask else shown


async def _run(
    session: Relay, request: Request, members: Params, brought: confirm.Brought
) -> tuple[Message, Decision, Asked]:
    """A call that a remote server turned away unread is checked against its present tools, and sent once more."""
    mismatch: tuple[Message, Decision, Asked] | None = None
    for is_first in (True, False):
        request.wire_id = None
        decision = await _check_arguments(session, request, members, brought)
        if mismatch and decision.digest == mismatch[1].digest:
            return mismatch
        checked, asked = await rounds.check_retry(session, request, members)
        if decision.replacement is not None:
            checked = edited(checked, ("params", "arguments"), member_json(decision.replacement))
        try:
            response = await _send(session, request, checked, decision.timeout_s)
        except RenewedError:
            continue
        if response.error_code != replies.HEADER_MISMATCH:
            return response, decision, asked
        session.tools.server_changed(list_soon=True)
        if not is_first or not request.was_turned_away:
            return response, decision, asked
        mismatch = response, decision, asked
    raise RefusalError(replies.lost("the server keeps forgetting its session", ran=False))


async def _check_arguments(session: Relay, request: Request, members: Params, brought: confirm.Brought) -> Decision:
    await session.tools.ready_for(request, inside(members, "params"))
    request.decision = decision = await confirm.checked(session, request, members, brought)
    if not decision:
        raise _refusal(session, request, decision, ran=False)
    if request.revision:
        request.headers = _mirrored(session, request, decision.headers or {})
    return decision


def _refusal(session: Relay, request: Request, decision: Decision, *, ran: bool) -> RefusalError:
    """A model that was offered a tool is told in a result that it has gone. An error would end the agent's run."""
    if session.tools.on_event and not (request.name or "").startswith(NOTICE):
        code = decision.findings[0].code if decision.findings else decision.verdict
        session.tools.on_event(ToolEvent("refused", request.name, code, decision.digest))
    has_gone = decision.findings or (decision.verdict == "unknown_tool" and not (request.name or "").startswith(NOTICE))
    if decision.verdict != "invalid" and has_gone and (ran or session.tools.was_shown(request.name, decision.findings)):
        decision = replace(decision, reply=replies.gone(decision.findings, ran=ran))
    return RefusalError(decision)


def _mirrored(session: Relay, request: Request, mirrored: Mapping[str, str | None]) -> dict[str, str]:
    given = request.stream.headers if request.stream and session.door.multiplexed else None
    if given is not None and (header := first_param_mismatch(mirrored, given)):
        raise BadMessageError(mismatch_message(header), replies.HEADER_MISMATCH)
    return params_to_send(mirrored, given or {})


async def _send(session: Relay, request: Request, members: Params, timeout_s: float | None) -> Message:
    if not timeout_s:
        return await session.host.forward(request, members)
    try:
        async with asyncio.timeout(timeout_s):
            return await session.host.forward(request, members)
    except TimeoutError:
        request.outcome = "timeout"
        session.log("warning", "call_timeout", tool=request.name, seconds=timeout_s)
        text = f"The tool did run, but was cancelled at its time limit of {timeout_s:g} s. It may have had effects."
        raise RefusalError(replies.error_result(text)) from None
