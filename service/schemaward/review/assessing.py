"""Has workers say what each changed tool means for a host, since both of its definitions are the server's."""

from typing import Literal, NamedTuple

from schemaward_worker.protocol.frames import Compared, FreezeTool, Frozen, Inspected, InspectTool

from ..api.calls import Party
from ..config.policy import Policies
from ..pool.pool import Pool
from ..store.approvals import HOLDING_MODES, Change
from ..store.reviews import Review
from .comparing import compare


class Assessment(NamedTuple):
    """`state` is what has become of it meanwhile. `why_held` is for a tool that could not be frozen."""

    state: Literal["", "held", "frozen", "no longer listed"] = ""
    why_held: str = ""
    compared: Compared | None = None


Assessments = dict[str, Assessment]


def needs_workers(review: Review) -> bool:
    return any(map(_is_changed_tool, review.changes))


async def assess(review: Review, policies: Policies, pool: Pool | None) -> Assessments:
    """With no pool nothing is compared, and a tool that may be frozen is called held."""
    found = {key_of(each): await _assess(each, review, policies, pool) for each in review.changes}
    for each in filter(_is_changed_tool, review.changes):
        if pool:
            old, new = review.texts[each.before[0]], review.texts[each.new[0]]
            compared = await compare(pool, _party(review), policies, each.name, old, new, both_ways=True)
            found[key_of(each)] = found[key_of(each)]._replace(compared=compared)
    return found


def _party(review: Review) -> Party:
    """An overrun here must not back the server itself off."""
    return Party(review.server, "review")


def key_of(change: Change) -> str:
    return f"{change.kind} {change.name}"


def _is_changed_tool(change: Change) -> bool:
    return change.kind == "tools" and change.change == "changed" and bool(change.new)


async def _assess(change: Change, review: Review, policies: Policies, pool: Pool | None) -> Assessment:
    if not change.new:
        return Assessment("" if change.change == "removed" else "no longer listed")
    mode = policies.approval(review.server, change.kind, change.name)
    if mode == "freeze" and change.kind == "instructions" and change.before:
        return Assessment("frozen")
    if mode != "freeze" or not _is_changed_tool(change) or not pool:
        return Assessment("held" if mode in HOLDING_MODES else "")
    party, rules = _party(review), policies.of(review.server, change.name).rules
    approved = review.texts[change.before[0]]
    for new in (review.texts[each] for each in change.new):
        for text in (new, approved):
            inspected = await pool.run(party, InspectTool(text, policies.budget, rules))
            if not isinstance(inspected, Inspected) or inspected.findings or inspected.shown.hidden:
                return Assessment("held", f"its {'new' if text is new else 'approved'} definition is refused")
        outcome = await pool.run(party, FreezeTool(new, policies.budget, approved, with_note=False))
        if not isinstance(outcome, Frozen) or outcome.why_held:
            return Assessment("held", getattr(outcome, "why_held", "its definitions could not be compared in time"))
    return Assessment("frozen")
