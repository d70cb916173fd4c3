"""The `instructions` of a server's greeting, which are withheld while they await approval."""

from typing import TYPE_CHECKING

from schemaward_inspect.keys import folded
from schemaward_worker.jsontext.outline import Members

from ...api.answers import Report
from ...api.calls import Call
from ...protocol.messages import Params

if TYPE_CHECKING:
    from ..session import Session


async def vetted(session: "Session", response: Params) -> Params:
    """The greeting itself always passes, or the host would give up on the server."""
    if not isinstance(result := response.get("result"), Members):
        return response
    answer = await session.ask_gate(Call("instructions", session.label, host=session.revision), result.text)
    if isinstance(answer, Report):
        if answer.result is None:
            return response
        is_allowed = all(each.available for each in answer.tools)
    else:  # a service of an earlier release lacks the route, and covers only tools
        is_allowed = answer.allow or answer.verdict == "unknown_route"
    # It is written afresh, so that of two equal keys the host gets only the one that the gate has read.
    kept = {key: part for key, part in result.items() if is_allowed or folded(key) != "instructions"}
    if len(kept) < len(result):
        session.log("warning", "instructions_withheld")
    return {**response, "result": kept}
