"""Inspects the tools that a server offers the host's model. They are never called through us, so none is registered."""

from msgspec import Raw

from schemaward_inspect.findings import Finding
from schemaward_worker.protocol.frames import Inspected, InspectTool, Listing, SchemaRefused, SplitListing, Unreadable

from ..api.answers import Decision, Report
from ..api.calls import STATELESS, Call, party_of
from ..config.policy import Policies
from ..pool.outcomes import Busy, Failure
from ..pool.pool import Pool
from .catalogue import Definition, crowded
from .decisions import Decisions


async def show_offered(
    call: Call, body: bytes, policies: Policies, pool: Pool, decisions: Decisions
) -> Report | Decision:
    """The `result` is the array of tools to show."""
    party = party_of(call.server, call.caller)
    split = await pool.run(party, SplitListing(body, policies.budget, policies.limits.tools_per_server))
    if not isinstance(split, Listing):
        assert isinstance(split, Unreadable | Failure | Busy)
        return decisions.undecided(call, split)
    rules, tools = policies.of(call.server).rules, []
    for number, (_, text) in enumerate(split.tools):
        outcome = await pool.run(party, InspectTool(text, policies.budget, rules))
        if not isinstance(outcome, Inspected):
            assert isinstance(outcome, Unreadable | Failure | Busy)
            return decisions.undecided(call, outcome)
        if findings := outcome.findings or list(filter(None, [outcome.shown.hidden])):
            placed = [Finding(each.code, f"/tools/{number}{each.pointer}", each.message) for each in findings]
            return decisions.undecided(call, SchemaRefused(placed))
        (tool := Definition(None, text)).update(rules, outcome)
        tools.append(tool)
    lean, stateless = crowded(tools), (call.revision or "") >= STATELESS
    shown = (tool.shown(stateless=stateless, lean=tool in lean) for tool in tools)
    return Report(call.label, [], Raw(b"[%b]" % b",".join(shown)))
