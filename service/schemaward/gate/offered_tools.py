"""Inspects the tools that a server offers for sampling, and its events. None is called through us, or registered."""

from msgspec import Raw
from msgspec.structs import replace

from schemaward_inspect.findings import Finding
from schemaward_worker.protocol.frames import (
    Digested,
    Inspected,
    InspectTool,
    Listing,
    SchemaRefused,
    ShowEvents,
    SplitListing,
    Unreadable,
)

from ..api.answers import Decision, Report, ToolReport
from ..api.calls import STATELESS, Call, party_of
from ..config.policy import Policies
from ..pool.outcomes import Busy, Failure
from ..pool.pool import Pool
from .catalogue import Definition, crowded
from .decisions import Decisions
from .ingest import decoded_name


async def show_events(
    call: Call, body: bytes, policies: Policies, pool: Pool, decisions: Decisions
) -> Report | Decision:
    """The `result` is the array of events to show, less those that are refused."""
    job = ShowEvents(
        body,
        policies.budget,
        policies.limits.tools_per_server,
        replace(policies.of(call.server).rules, argument_rules=[]),
    )
    if not isinstance(outcome := await pool.run(party_of(call.server, call.caller), job), Digested):
        assert isinstance(outcome, Unreadable | Failure | Busy)
        return decisions.undecided(call, outcome)
    reports = [ToolReport(decoded_name(e.name), not e.findings, None, e.findings, []) for e in outcome.texts]
    return Report(call.label, reports, Raw(b"[%b]" % b",".join(e.text for e in outcome.texts if not e.findings)))


async def show_offered(
    call: Call, body: bytes, policies: Policies, pool: Pool, decisions: Decisions
) -> Report | Decision:
    """The `result` is the array of tools to show."""
    party = party_of(call.server, call.caller)
    split = await pool.run(party, SplitListing(body, policies.budget, policies.limits.tools_per_server))
    if not isinstance(split, Listing):
        assert isinstance(split, Unreadable | Failure | Busy)
        return decisions.undecided(call, split)
    rules, tools = replace(policies.of(call.server).rules, argument_rules=[]), []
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
