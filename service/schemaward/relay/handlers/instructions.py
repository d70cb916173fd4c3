"""The `instructions` of a server's greeting, which are shown as approved, or withheld, while they await approval."""

from schemaward_inspect.keys import folded
from schemaward_worker.jsontext.outline import Members, outline

from ...api.answers import Report, member_json
from ...protocol.messages import Params
from ..asking import patiently
from ..context import Relay


async def vetted(session: Relay, response: Params) -> Params:
    """The greeting itself always passes, or the host would give up on the server."""
    if not isinstance(result := response.get("result"), Members):
        return response
    answer = await patiently(session.gate.put_instructions, session.asker(), result.text)
    shown = outline(member_json(answer.result), {}) if isinstance(answer, Report) else {}
    assert isinstance(shown, dict)
    kept = {key: part for key, part in result.items() if folded(key) != "instructions"}
    if len(kept) < len(result) and not (isinstance(answer, Report) and all(each.available for each in answer.tools)):
        session.log("warning", "instructions_withheld")
    return {**response, "result": kept | shown}
