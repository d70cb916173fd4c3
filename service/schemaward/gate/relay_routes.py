"""What only a relay asks of the gate: to inspect sampling's tools, and to keep what outlives a request."""

import hashlib
from time import monotonic
from typing import TYPE_CHECKING

from msgspec import Raw

from schemaward_inspect.findings import Finding
from schemaward_inspect.text import quoted
from schemaward_worker.protocol.frames import Inspected, InspectTool, Listing, SplitListing, Unreadable

from ..api.answers import Decision, Report
from ..api.calls import STATELESS, Call, Label, party_of
from ..pool.outcomes import Busy, Failure
from .catalogue import Definition, crowded

if TYPE_CHECKING:
    from .gate import Gate

_KIND = "call"


class RelayRoutes:
    def __init__(self, gate: "Gate") -> None:
        self._gate = gate

    async def sampling(self, call: Call, body: bytes) -> Report | Decision:
        """The `result` is the array of tools to show. They are never called through us, so none is registered."""
        gate, policies, party = self._gate, self._gate.availability.policies, party_of(call.server, call.caller)
        split = await gate.pool.run(party, SplitListing(body, policies.budget, policies.limits.tools_per_server))
        if not isinstance(split, Listing):
            assert isinstance(split, Unreadable | Failure | Busy)
            return gate.decisions.undecided(call, split)
        rules, tools = policies.of(call.server).rules, []
        for number, (_, text) in enumerate(split.tools):
            outcome = await gate.pool.run(party, InspectTool(text, policies.budget, rules))
            if not isinstance(outcome, Inspected):
                assert isinstance(outcome, Unreadable | Failure | Busy)
                return gate.decisions.undecided(call, outcome)
            if findings := outcome.findings or list(filter(None, [outcome.shown.hidden])):
                gate.metrics.found(findings)
                placed = [Finding(each.code, f"/tools/{number}{each.pointer}", each.message) for each in findings]
                return gate.decisions.unavailable(call, placed)
            (tool := Definition(None, text)).update(rules, outcome)
            tools.append(tool)
        lean, stateless = crowded(tools), (call.host or "") >= STATELESS
        shown = (tool.shown(stateless=stateless, lean=tool in lean) for tool in tools)
        return Report(call.label, [], Raw(b"[%b]" % b",".join(shown)))

    async def definition(self, call: Call, _: bytes) -> Report | Decision:
        """The `result` is the definition with this digest, as its server sent it."""
        if (catalogue := self._gate.registry.labels.get(call.label)) is None:
            return self._gate.decisions.unknown_server(call)
        tool = catalogue.earlier(call.tool, call.digest or "", monotonic()) or catalogue.by_name.get(call.tool or "")
        if tool is None or tool.inspected.digest != call.digest:
            reason = f"the tool did run, but the definition of {quoted(call.tool)} has been replaced"
            return self._gate.decisions.refuse(call, "unavailable", reason)
        return Report(call.label, [], Raw(tool.text))

    async def keep(self, call: Call, body: bytes) -> Decision:
        """The body is the seconds to keep it for, a space and the record. It is allowed if a store has taken it."""
        seconds, _, record = body.partition(b" ")
        is_kept = False
        if (sync := self._gate.store_sync) and seconds.isdigit():
            from ..store.database import StateError

            try:
                await sync.records.put(_KIND, _key(call), record, party_of(call.server, call.caller), int(seconds[:9]))
                is_kept = True
            except StateError:
                pass
        return Decision(is_kept, "valid" if is_kept else "unavailable", "", None, [], [])

    async def recall(self, call: Call, _: bytes) -> Report | Decision:
        """The `result` is the record, if there is one."""
        if (sync := self._gate.store_sync) is None:
            return Report(call.label, [])
        from ..store.database import StateError

        try:
            record = await sync.records.get(_KIND, _key(call))
        except StateError:
            return self._gate.decisions.refuse(call, "unavailable", "the store cannot be reached; ask again later")
        return Report(call.label, [], None if record is None else Raw(record))


def _key(call: Call) -> bytes:
    """The socket can reach no record of the gateway's, and a caller none of another's."""
    parts = (Label.of(call.label).is_gateways, *party_of(call.server, call.caller), call.tool)
    return hashlib.sha256(ascii(parts).encode()).digest()
