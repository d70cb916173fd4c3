"""The tools of `sampling/createMessage`, and the events of `events/list`, are inspected and shown like listed tools."""

from schemaward_worker.jsontext.outline import edited, source

from ...api.answers import member_json
from ...protocol.forms import schema_in
from ...protocol.messages import Params
from ..asking import required
from ..context import Relay
from ..requests import Request


async def sample(session: Relay, request: Request, members: Params) -> Params:
    if (tools := schema_in(members.get("params"), "tools")) is not None:
        members = edited(members, ("params", "tools"), await shown_tools(session, tools))
    return (await session.server.forward(request, members)).members


async def list_events(session: Relay, request: Request, members: Params) -> Params:
    response = await session.host.forward(request, members)
    if response.result is None:
        return response.members
    report = await required(session.gate.show_events, session.asker(request.caller), source(response.result))
    for each in report.tools:
        if not each.available:
            session.log("warning", "event_left_out", tool=each.name, message=each.findings[0].message)
    shown = edited(response.members, ("result", "events"), member_json(report.result))
    return edited(shown, ("result", "inputRequests"), None)


async def shown_tools(session: Relay, tools: bytes) -> bytes:
    report = await required(session.gate.show_offered, session.asker(), b'{"tools":%b}' % tools)
    return member_json(report.result)
