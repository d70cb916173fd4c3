"""`sampling/createMessage`: the tools that it offers the host's model are inspected and shown like listed ones."""

from typing import TYPE_CHECKING

from schemaward_worker.jsontext.outline import edited

from ...api.answers import member_json
from ...api.calls import Call
from ...protocol.forms import schema_in
from ...protocol.messages import Params
from ..requests import Request

if TYPE_CHECKING:
    from ..session import Session


async def sample(session: "Session", request: Request, members: Params) -> Params:
    if (tools := schema_in(members.get("params"), "tools")) is not None:
        members = edited(members, ("params", "tools"), await shown_tools(session, tools))
    return (await session.server.forward(request, members)).members


async def shown_tools(session: "Session", tools: bytes) -> bytes:
    report = await session.require(Call("sampling", session.label, host=session.revision), b'{"tools":%b}' % tools)
    return member_json(report.result)
