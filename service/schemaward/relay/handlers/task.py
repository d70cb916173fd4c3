"""Tasks. One is known from the call that began it, belongs to that caller, and is judged by that call's definition."""

from schemaward_inspect.canonical import compact
from schemaward_worker.jsontext.decoding import UnreadableError
from schemaward_worker.jsontext.outline import edited, outlining, source

from ...api import replies
from ...api.answers import Decision
from ...protocol import tasks
from ...protocol.forms import RESULT
from ...protocol.messages import BOUNDS, BadMessageError, Message, Params, encoded, given, inside, short_string
from ..asking import required
from ..context import Relay
from ..records import CallRecord
from ..requests import RefusalError, Request
from . import rounds

_UNKNOWN = "no such task: it was not begun by this caller through Schemaward, or has expired"


def is_begun_by(call: Params, response: Message) -> bool:
    return short_string(RESULT.read(response.result).get("resultType")) == "task" and tasks.is_declared(call)


async def begin(session: Relay, request: Request, decision: Decision, response: Message) -> Params:
    state = tasks.STATE.read(response.result)
    definition = session.gate.definition(session.asker().label, request.name or "", decision.digest or "")
    if definition is None:
        raise RefusalError(replies.lost("its definition has been replaced", ran=True))
    record, ttl_s = CallRecord({}, request.name, decision.digest, definition), tasks.kept_for_s(state)
    own, *others = _keys(session, tasks.id_in(state))
    if not await session.records.add(session, own, record, ttl_s):
        raise RefusalError(replies.lost("its task has the id of an earlier one, of another definition", ran=True))
    for key in others:
        await session.records.put(session, key, record, ttl_s, store=True)
    return edited(response.members, ("result",), tasks.without_payload(state))


async def follow(session: Relay, request: Request, members: Params) -> Params:
    """`tasks/get`, `tasks/update` and `tasks/cancel`."""
    if not tasks.is_declared(members):
        raise RefusalError(tasks.NOT_DECLARED)
    record = await _record(session, task_id := tasks.id_in(inside(members, "params")))
    # An answer to a form that is no longer open must be ignored, not refused.
    members = await rounds.check_answers(session, members, record.asked, drop_unasked=True)
    response = await session.host.forward(request, members)
    if response.is_error:
        return response.members
    if "taskId" in (state := tasks.STATE.read(response.result)) and tasks.id_in(state) != task_id:
        raise BadMessageError("it is about another task")
    return await _checked(session, task_id, record, response.members, "result")


async def listen(session: Relay, request: Request, members: Params) -> Params:
    """`subscriptions/listen`, which may name tasks."""
    if (wanted := given(tasks.FILTER.read(inside(members, "params").get("notifications")), "taskIds")) is not None:
        if not tasks.is_declared(members):
            raise RefusalError(tasks.NOT_DECLARED)
        own = [each for each in tasks.ids_in(wanted) if await _known(session, each)]
        members = edited(members, ("params", "notifications", "taskIds"), encoded(own))
    return await rounds.pass_on(session, request, members)


async def check_notice(session: Relay, notice: Message) -> Params:
    """`notifications/tasks`, which says what `tasks/get` would."""
    task_id = tasks.id_in(tasks.STATE.read(notice.members.get("params")))
    return await _checked(session, task_id, await _record(session, task_id), notice.members, "params")


def _keys(session: Relay, task_id: str) -> list[bytes]:
    """An id is unique only within one run of a server. The latest of any run is kept too, as tasks may outlive one."""
    return [compact(["task", task_id, session.run])] * bool(session.run) + [compact(["task", task_id])]


async def _known(session: Relay, task_id: str) -> CallRecord | None:
    for key in _keys(session, task_id):
        if record := await session.records.get(session, key, store=True):
            return record
    return None


async def _record(session: Relay, task_id: str) -> CallRecord:
    if (record := await _known(session, task_id)) is None:
        raise RefusalError(replies.error(replies.INVALID_PARAMS, _UNKNOWN))
    return record


async def _checked(session: Relay, task_id: str, record: CallRecord, members: Params, holder: str) -> Params:
    """A task's state, in the member `holder`, as the host may see it."""
    state = inside(members, holder)
    try:
        if given(state, "result") is not None or short_string(state.get("status")) == "completed":
            await _judge(session, record, source(state.get("result", b"null")))
        members, asked = await rounds.check_inputs(session, members, holder)
    except RefusalError as refusal:
        reply = refusal.reply
        if isinstance(reply, Decision) and reply.verdict == "busy":  # the host may ask again
            raise
        return edited(members, (holder,), tasks.ended_with(state, getattr(reply, "reply", reply)))
    keys, ttl_s = _keys(session, task_id), tasks.kept_for_s(state)
    # A server may extend a task's time to live.
    is_extended = "ttlMs" in state and not session.records.lasts(session.account.party, keys[0], ttl_s)
    if is_extended or not asked.items() <= record.asked.items():
        for key in keys:
            await session.records.put(session, key, record._replace(asked=record.asked | asked), ttl_s, store=True)
    return edited(members, (holder, "structuredContent"), None)


async def _judge(session: Relay, record: CallRecord, result: bytes) -> None:
    check = session.gate.check_result
    await required(check, session.asker(), record.tool or "", result, record.digest or "", record.definition)
    try:
        opened = RESULT.read(await session.account.in_turns(outlining(result, {}, BOUNDS), of_server=True))
    except UnreadableError as error:
        raise BadMessageError(error.reason) from None
    if given(opened, "inputRequests") or short_string(opened.get("resultType")) not in (None, "complete"):
        raise RefusalError(replies.lost("a task's result must be complete", ran=True))
