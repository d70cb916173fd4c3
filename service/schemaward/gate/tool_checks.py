"""Checks a call's arguments or its result against a listed tool: token, scope, tenant, and then schema."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic, time
from typing import TYPE_CHECKING

from schemaward_inspect.canonical import compact
from schemaward_inspect.findings import Finding, finding
from schemaward_inspect.plan import original_place
from schemaward_inspect.text import quoted
from schemaward_worker.protocol.frames import MOST_VIOLATIONS, CheckArguments, CheckResult, Invalid, Job, OtherTenant

from ..access.denials import DeniedError
from ..api.answers import Decision
from ..api.calls import Call, lane_of
from ..config.policy import Policy
from ..pool.outcomes import Failure
from ..pool.pool import Outcome, Pool
from .access import AccessControl
from .accused import Accused
from .availability import Availability
from .catalogue import Definition
from .decisions import Decisions
from .ingest import Ingest
from .registry import Registry

if TYPE_CHECKING:
    from .keeper import Keeper

# It is counted and logged only when it is called.
Refusal = Callable[[], Decision]


class ToolChecks:
    def __init__(
        self,
        registry: Registry,
        availability: Availability,
        access: AccessControl,
        ingest: Ingest,
        pool: Pool,
        decisions: Decisions,
    ) -> None:
        self._labels = registry.labels
        self._availability = availability
        self._access = access
        self._ingest = ingest
        self._pool = pool
        self._decisions = decisions
        # With a store, nobody is told of a quarantine before it is saved.
        self.keeper: Keeper | None = None

    async def ask(self, call: Call, body: bytes) -> Decision:
        if call.caller is None and (guard := self._access.guards.get(call.server)):
            try:
                call = call.by(None, await guard.caller_of(call.token))
            except DeniedError as denial:
                # The tool has run by now. A result's token only says whom an overrun counts against.
                if call.route == "arguments":
                    return self._access.deny(call, denial)
        prepared = self._prepare(call, body)
        if isinstance(prepared, Definition):
            if busy := await self._ingest.inspect(call.server, [prepared], self._decisions.new_id()):
                return self._audited(call, self._decisions.undecided(call, busy))
            prepared = self._prepare(call, body, is_inspected=True)
        if isinstance(prepared, DeniedError):
            return self._access.deny(call, prepared)
        if isinstance(prepared, tuple):
            job, accused = prepared
            outcome = await self._pool.run(lane_of(call.server, call.caller), job, accused)
            if type(outcome) is Failure and self.keeper:
                await asyncio.shield(self.keeper.saving)
            return self._conclude(call, accused, outcome)
        assert not isinstance(prepared, Definition)
        return self._audited(call, prepared())

    def ask_now(self, call: Call, body: bytes, done: Callable[[Decision | None], None]) -> bool:
        if call.token and call.caller is None and (guard := self._access.guards.get(call.server)):
            if (caller := guard.known(call.token)) is None:
                return False
            call = call.by(None, caller)
        if not isinstance(prepared := self._prepare(call, body), tuple):
            return False
        job, accused = prepared

        def concluded(outcome: Outcome | None) -> None:
            decision = None if outcome is None else self._conclude(call, accused, outcome)
            if type(outcome) is Failure and self.keeper:
                self.keeper.saving.add_done_callback(lambda _: done(decision))
            else:
                done(decision)

        return self._pool.start_now(lane_of(call.server, call.caller), job, accused, concluded)

    def _prepare(
        self, call: Call, body: bytes, *, is_inspected: bool = False
    ) -> tuple[Job, Accused] | DeniedError | Refusal | Definition:
        """The job to run, or why there is none, or the definition that must first be inspected under new settings."""
        decisions, availability, server = self._decisions, self._availability, call.server
        policies, is_arguments = availability.policies, call.route == "arguments"
        policy, lane, bound = policies.of(server, call.tool), None, b""
        if guard := self._access.guards.get(server):
            lane = lane_of(server, call.caller) if call.caller else f"{server} unknown"
            if is_arguments:
                if call.caller is None:
                    return DeniedError("no_token")
                if time() >= call.caller.expires_at:  # it may have waited for a listing
                    return DeniedError("expired")
                if denial := guard.denial_for_tool(call.caller, policy.scopes):
                    return denial
                claims = call.caller.claims
                bound = (
                    compact([(place, claims.get(claim)) for place, claim in policy.bind.items()])
                    if policy.bind
                    else b""
                )
        if is_arguments and len(body) > policy.arguments_bytes:
            return partial(decisions.oversized, call, len(body), (policy.arguments_bytes, "arguments_bytes"))
        if (catalogue := self._labels.get(call.label)) is None:
            return partial(decisions.unknown_server, call)
        catalogue.used_at = now = monotonic()
        earlier = catalogue.earlier(call.tool, call.digest, now) if call.digest and not is_arguments else None
        if (tool := earlier or catalogue.by_name.get(call.tool or "")) is None:
            return partial(decisions.unknown_tool, call)
        inspected = tool.inspected
        if tool.rules != policy.rules and not is_inspected:
            return tool
        contested = not earlier and call.tool in catalogue.contested
        if findings := availability.findings(server, tool, policy, contested=contested, lane=lane):
            return partial(decisions.unavailable, call, findings, inspected.digest)
        if call.digest is not None and call.digest != inspected.digest:
            return partial(decisions.unavailable, call, [finding("other_definition")], inspected.digest)
        job: Job
        if is_arguments:
            assert inspected.input_plan is not None
            refuses_controls = policy.control_characters == "refuse"
            job = CheckArguments(
                body,
                policies.budget,
                policy.value_depth,
                inspected.input_plan,
                refuses_controls,
                inspected.mirrored,
                bound,
            )
        else:
            job = CheckResult(body, policies.budget, policy.value_depth, inspected.output_plan, policy.encoded_rules)
        return job, Accused(availability, server, call.route, tool, policy, decisions.new_id, lane)

    def _conclude(self, call: Call, accused: Accused, outcome: Outcome | Finding) -> Decision:
        if type(outcome) is OtherTenant:
            return self._access.deny(call, _other_tenant(accused.policy, outcome.index))
        if type(outcome) is Failure:
            decision = self._decisions.unavailable(call, [outcome.finding], accused.digest, accused.decision_id)
        else:
            if type(outcome) is Invalid:
                origins = accused.tool.clues(call.route).origins
                outcome.places = [original_place(origins, place) for place in outcome.places[:MOST_VIOLATIONS]]
            decision = self._decisions.decided(call, outcome, accused.policy, accused.digest)
        return self._audited(call, decision) if self._access.guards else decision

    def _audited(self, call: Call, decision: Decision) -> Decision:
        """Each call has one line, and a second if its result is withheld."""
        is_recorded = call.server in self._access.guards and (call.route == "arguments" or not decision.allow)
        return self._access.audited(call, decision) if is_recorded else decision


def _other_tenant(policy: Policy, index: int) -> DeniedError:
    places = [*policy.bind][index : index + 1]
    return DeniedError("tenant", detail="".join(f"at {quoted(each)}" for each in places))
