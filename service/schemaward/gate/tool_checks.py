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
from schemaward_worker.protocol.frames import (
    MOST_VIOLATIONS,
    CheckArguments,
    CheckResult,
    Invalid,
    Job,
    OtherTenant,
    Ruled,
    Valid,
    Violation,
)

from ..access.denials import DeniedError
from ..api import replies
from ..api.answers import Decision
from ..api.calls import Call, Party, party_of
from ..config.policy import Policy
from ..pool.outcomes import Busy, Failure
from ..pool.pool import Pool
from ..pool.waiting import Outcome
from .access import AccessControl
from .availability import Availability, Viewer
from .blame import Blame
from .catalogue import Catalogue, Definition
from .consent import Confirmations
from .decisions import Decisions, unquoted
from .ingest import Ingest
from .notice import notice_name
from .registry import Registry

if TYPE_CHECKING:
    from .freezer import Freezer
    from .store_sync import StoreSync

# It is counted and logged only when it is called.
Refusal = Callable[[], Decision]
_UNFIT = Violation("", "frozen", "the tool has changed, and its new outputSchema awaits the user's review")


class ToolChecks:
    def __init__(
        self,
        registry: Registry,
        availability: Availability,
        access: AccessControl,
        ingest: Ingest,
        pool: Pool,
        decisions: Decisions,
        store_sync: "StoreSync | None",
        freezer: "Freezer | None",
    ) -> None:
        self._freezer = freezer
        self._confirmations = Confirmations(decisions, store_sync.records if store_sync else None)
        self._labels = registry.labels
        self._availability = availability
        self._access = access
        self._ingest = ingest
        self._pool = pool
        self._decisions = decisions
        # With a store, nobody is told of a quarantine before it is saved.
        self.store_sync = store_sync

    async def check(self, call: Call, body: bytes, definition: bytes | None = None) -> Decision:
        kept = self._ingest.definition(call.server, call.tool, definition) if definition else None
        if call.caller is None and (guard := self._access.guards.get(call.server)):
            try:
                call = call.by(await guard.caller_of(call.asker.token))
            except DeniedError as denial:
                # The tool has run by now. A result's token only says whom an overrun counts against.
                if call.topic == "arguments":
                    return self._access.deny(call, denial)
        prepared = self._prepare(call, body, kept)
        if isinstance(prepared, Definition):
            if busy := await self._ingest.inspect(call.server, [prepared], self._decisions.new_id()):
                return self._audited(call, self._decisions.undecided(call, busy))
            if self._freezer and (catalogue := self._labels.get(call.label)):
                await self._freezer.freeze(call.server, catalogue, self._decisions.new_id())
            prepared = self._prepare(call, body, kept, is_inspected=True)
        if isinstance(prepared, DeniedError):
            return self._access.deny(call, prepared)
        if isinstance(prepared, tuple):
            job, blame = prepared
            outcome = await self._pool.run(party_of(call.server, call.caller), job, blame)
            if type(outcome) is Failure and self.store_sync:
                await asyncio.shield(self.store_sync.saving)
            if (ruled := _ruled(outcome, blame.policy)) is None:
                return self._conclude(call, blame, outcome)
            refusal, facts = await self._confirmations.decide(call, blame.policy, blame.digest, ruled)
            return (
                self._conclude(call, blame, outcome, facts)
                if refusal is None
                else self._access.audited(call, refusal, **facts)
            )
        assert not isinstance(prepared, Definition)
        return self._audited(call, prepared())

    def check_now(self, call: Call, body: bytes, done: Callable[[Decision | None], None]) -> bool:
        if call.asker.token and call.caller is None and (guard := self._access.guards.get(call.server)):
            if (caller := guard.known(call.asker.token)) is None:
                return False
            call = call.by(caller)
        if not isinstance(prepared := self._prepare(call, body), tuple):
            return False
        job, blame = prepared

        def concluded(outcome: Outcome | None) -> None:
            is_plain = outcome is not None and _ruled(outcome, blame.policy) is None
            decision = self._conclude(call, blame, outcome) if outcome is not None and is_plain else None
            if type(outcome) is Failure and self.store_sync:
                self.store_sync.saving.add_done_callback(lambda _: done(decision))
            else:
                done(decision)

        return self._pool.start_now(party_of(call.server, call.caller), job, blame, concluded)

    def _prepare(
        self, call: Call, body: bytes, kept: Definition | None = None, *, is_inspected: bool = False
    ) -> tuple[Job, Blame] | DeniedError | Refusal | Definition:
        """The job to run, or why there is none, or the definition that must first be inspected or frozen anew."""
        decisions, availability, server = self._decisions, self._availability, call.server
        policies, is_arguments = availability.policies, call.topic == "arguments"
        policy, party, bound = policies.of(server, call.tool), None, b""
        if guard := self._access.guards.get(server):
            party = Party(server, call.caller.key if call.caller else "unknown")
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
        if is_arguments and policy.calls_per_minute and (denial := self._access.denial_for_rate(call, policy)):
            return denial
        if is_arguments and len(body) > policy.arguments_bytes:
            return partial(decisions.oversized, call, len(body), (policy.arguments_bytes, "arguments_bytes"))
        if kept:
            catalogue = Catalogue([kept])
        elif listed := self._labels.get(call.label):
            catalogue = listed
        else:
            return partial(decisions.unknown_server, call)
        catalogue.used_at = now = monotonic()
        if is_arguments and policy.notice == "tool" and call.tool == notice_name(server):
            return partial(self._notice, call, catalogue)
        earlier = catalogue.earlier(call.tool, call.digest, now) if call.digest and not is_arguments else None
        if (tool := earlier or catalogue.by_name.get(call.tool or "")) is None:
            return partial(decisions.unknown_tool, call)
        inspected = tool.inspected
        if tool.rules != policy.rules and not is_inspected:
            return tool
        is_unreviewed, stand_in = not availability.is_approved(server, tool, policy), None
        # A task's call was allowed, and so was that of a definition which may have been frozen until it was replaced.
        if is_held := is_unreviewed and not kept and not (earlier and policy.approval == "freeze"):
            if policy.approval == "freeze" and catalogue.frozen_at != availability.book.version and not is_inspected:
                return tool
            is_held = (stand_in := availability.stand_in(server, catalogue, tool, policy)) is None
        contested = not earlier and call.tool in catalogue.contested
        if findings := availability.findings(server, tool, policy, is_held=is_held, contested=contested, party=party):
            return partial(
                decisions.unavailable, call, unquoted(findings) if is_unreviewed else findings, inspected.digest
            )
        if call.digest is not None and call.digest != inspected.digest:
            return partial(decisions.unavailable, call, [finding("other_definition")], inspected.digest)
        job: Job
        if is_arguments:
            plan = (face := (stand_in.shown if stand_in else tool).inspected).input_plan
            confirms = policy.confirm != "never" and (policy.confirm == "always" or not face.is_read_only)
            rules = policy.rules.argument_rules
            assert plan is not None and inspected.input_plan is not None
            refuses_controls = policy.control_characters == "refuse"
            job = CheckArguments(
                body,
                policies.budget,
                policy.value_depth,
                plan,
                refuses_controls,
                inspected.mirrored,
                bound,
                repairs=policy.arguments == "repair" and call.revision is not None,
                frozen=stand_in and (stand_in.bridge, inspected.input_plan),
                rules=(rules, inspected.undeclared, confirms) if rules or confirms else None,
            )
        else:
            job = CheckResult(body, policies.budget, policy.value_depth, inspected.output_plan, policy.encoded_rules)
        return job, Blame(availability, server, call.topic, tool, policy, decisions.new_id, party, is_unreviewed)

    def _notice(self, call: Call, catalogue: Catalogue) -> Decision:
        """It does not allow the call, which is for no server. Its reply is the notice."""
        text = self._availability.report(call.label, catalogue, viewer=self.viewer(call)).notice
        reply = replies.text_result(text or "Schemaward has nothing to report about this server now.")
        return Decision(False, "unknown_tool", self._decisions.new_id(), None, [], [], reply=reply)

    def viewer(self, call: Call) -> Viewer | None:
        if (caller := call.caller) is None or (guard := self._access.guards.get(call.server)) is None:
            return None
        return Viewer(party_of(call.server, caller), lambda policy: not guard.denial_for_tool(caller, policy.scopes))

    def _conclude(
        self, call: Call, blame: Blame, outcome: Outcome | Finding, facts: dict[str, object] | None = None
    ) -> Decision:
        """`facts` are those of a person's yes."""
        # A call counts only once it has been judged, so that one which is asked about twice counts once.
        is_counted = (
            blame.policy.calls_per_minute and call.topic == "arguments" and type(outcome) not in (Busy, Failure)
        )
        if is_counted and (denial := self._access.denial_for_rate(call, blame.policy, counts=True)):
            return self._access.deny(call, denial)
        if type(outcome) is OtherTenant:
            return self._access.deny(call, _other_tenant(blame.policy, outcome.index))
        if type(outcome) is Failure:
            findings = unquoted([outcome.finding]) if blame.is_unreviewed else [outcome.finding]
            decision = self._decisions.unavailable(call, findings, blame.digest, blame.decision_id)
        else:
            if blame.is_unreviewed and type(outcome) is Finding:
                outcome = unquoted([outcome])[0]
            if blame.is_unreviewed and type(outcome) is Invalid and call.topic == "result" and not outcome.findings:
                outcome.violations = [_UNFIT]
            if type(outcome) is Invalid:
                origins = blame.tool.clues(call.topic).origins
                outcome.places = [original_place(origins, place) for place in outcome.places[:MOST_VIOLATIONS]]
            decision = self._decisions.decided(call, outcome, blame.policy, blame.digest)
        if facts:
            return self._access.audited(call, decision, **facts)
        return self._audited(call, decision) if self._access.guards else decision

    def _audited(self, call: Call, decision: Decision) -> Decision:
        """Each call has one line, and a second if its result is withheld."""
        is_recorded = call.server in self._access.guards and (call.topic == "arguments" or not decision.allow)
        return self._access.audited(call, decision) if is_recorded else decision


def _ruled(outcome: Outcome | Finding, policy: Policy) -> Ruled | None:
    """Arguments that their schema refuses need no more than that."""
    if type(outcome) is Valid or (type(outcome) is Invalid and policy.arguments == "report"):
        return outcome.ruled
    return None


def _other_tenant(policy: Policy, index: int) -> DeniedError:
    places = [*policy.bind][index : index + 1]
    return DeniedError("tenant", detail="".join(f"at {quoted(each)}" for each in places))
