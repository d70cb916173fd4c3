"""Which handler each method gets.

A handler is given its session, its request and the request's members. It returns the members of the response to pass
back, or raises `RefusalError`.
"""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from schemaward_inspect.keys import ProtocolKeys

from ..protocol.capabilities import is_about_tasks
from ..protocol.messages import LISTEN, METHOD_NOT_FOUND, BadMessageError, Keys, Message, Params, given
from .context import Relay
from .handlers import call, form, greeting, listing, prompts, rounds, sampling, task
from .requests import Request

Handler = Callable[[Relay, Request, Params], Awaitable[Params]]
NoticeCheck = Callable[[Relay, Message], Awaitable[Params]]
_RETRY = ("inputResponses", "requestState")
_NEEDS_ID = "this method must be sent as a request, with an id"


class _Method(NamedTuple):
    handler: Handler
    # The keys of its params that decide what is checked, and so must not be ambiguous.
    keys: Keys


def _method(handler: Handler, *keys: str) -> _Method:
    return _Method(handler, Keys(*keys, *_RETRY))


_FROM_HOST = {
    "initialize": _method(greeting.greet),
    "server/discover": _method(greeting.greet),
    "tools/list": _method(listing.list_tools, "cursor"),
    "tools/call": _method(call.call_tool, "name", "arguments", "task", "_meta"),
    "prompts/list": _method(prompts.list_prompts, "cursor"),
    "prompts/get": _method(prompts.get_prompt, "name"),
    "skills/list": _method(prompts.list_skills, "cursor"),
    "skills/get": _method(prompts.get_skill, "uri"),
    "resources/read": _method(prompts.read_resource, "uri"),
    "events/list": _method(sampling.list_events),
    "tasks/get": _method(task.follow, "taskId"),
    "tasks/update": _method(task.follow, "taskId"),
    "tasks/cancel": _method(task.follow, "taskId"),
    LISTEN: _method(task.listen, "notifications"),
}
# A server may answer any request by asking for input.
_OTHER = _method(rounds.pass_on)
_FROM_SERVER: dict[str, Handler] = {"elicitation/create": form.elicit, "sampling/createMessage": sampling.sample}
SERVER_NOTICES: dict[str, NoticeCheck] = {"notifications/tasks": task.check_notice}
# A peer that ignores letter case would take "Tools/Call" for a checked method.
_CHECKED = ProtocolKeys(*_FROM_HOST, *_FROM_SERVER, *SERVER_NOTICES)


def for_host(message: Message) -> Handler:
    """Raises BadMessageError for what must not pass."""
    method = _FROM_HOST.get(message.method, _OTHER)
    if method is _OTHER:
        _refuse_lookalikes(message)
    params = method.keys.read(message.members.get("params"))
    if message.kind == "notification" and (method is not _OTHER or any(given(params, key) for key in _RETRY)):
        raise BadMessageError(_NEEDS_ID)
    return method.handler


def for_server(message: Message) -> Handler:
    if message.kind != "notification" or message.method not in SERVER_NOTICES:
        _refuse_lookalikes(message)
    if message.kind == "notification" and message.method in _FROM_SERVER:
        raise BadMessageError(_NEEDS_ID)
    return _FROM_SERVER.get(message.method, _pass_to_host)


def _refuse_lookalikes(message: Message) -> None:
    if reason := _CHECKED.ambiguity([message.method]):
        raise BadMessageError(reason, METHOD_NOT_FOUND)
    if is_about_tasks(message.method):
        reason = "the experimental tasks of 2025-11-25 are not available through Schemaward"
        raise BadMessageError(reason, METHOD_NOT_FOUND)


async def _pass_to_host(session: Relay, request: Request, members: Params) -> Params:
    return (await session.server.forward(request, members)).members
