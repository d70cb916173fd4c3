"""`sampling/createMessage`: the tools that it offers the host's model are inspected and shown like listed ones."""

from schemaward_worker.jsontext.outline import edited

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


async def shown_tools(session: Relay, tools: bytes) -> bytes:
    report = await required(session.gate.show_offered, session.asker(), b'{"tools":%b}' % tools)
    return member_json(report.result)
