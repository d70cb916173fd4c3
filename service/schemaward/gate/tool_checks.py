"""Checks a call's arguments or its result against a listed tool."""

from collections.abc import Callable
from functools import partial
from time import monotonic

from schemaward_inspect.findings import Finding, finding
from schemaward_worker.protocol.frames import CheckArguments, CheckResult, Job

from ..api.answers import Decision
from ..api.calls import Call
from ..pool.outcomes import Failure
from ..pool.pool import Outcome, Pool
from .availability import Accused, Availability
from .catalogue import Definition
from .decisions import Decisions
from .ingest import Ingest
from .registry import Registry

# It is counted and logged only when it is called.
Refusal = Callable[[], Decision]


class ToolChecks:
    def __init__(
        self, registry: Registry, availability: Availability, ingest: Ingest, pool: Pool, decisions: Decisions
    ) -> None:
        self._labels = registry.labels
        self._availability = availability
        self._ingest = ingest
        self._pool = pool
        self._decisions = decisions

    async def ask(self, call: Call, body: bytes) -> Decision:
        prepared = self._prepare(call, body)
        if isinstance(prepared, Definition):
            if busy := await self._ingest.inspect(call.server, [prepared], self._decisions.new_id()):
                return self._decisions.undecided(call, busy)
            prepared = self._prepare(call, body, is_inspected=True)
        if isinstance(prepared, tuple):
            job, accused = prepared
            return self._conclude(call, accused, await self._pool.run(call.server, job, accused))
        assert not isinstance(prepared, Definition)
        return prepared()

    def ask_now(self, call: Call, body: bytes, done: Callable[[Decision | None], None]) -> bool:
        prepared = self._prepare(call, body)
        if not isinstance(prepared, tuple):
            return False
        job, accused = prepared
        return self._pool.start_now(
            call.server,
            job,
            accused,
            lambda outcome: done(None if outcome is None else self._conclude(call, accused, outcome)),
        )

    def _prepare(
        self, call: Call, body: bytes, *, is_inspected: bool = False
    ) -> tuple[Job, Accused] | Refusal | Definition:
        """The job to run, or the refusal, or the definition that must first be inspected under new settings."""
        decisions, availability, server = self._decisions, self._availability, call.server
        if (catalogue := self._labels.get(call.label)) is None:
            return partial(decisions.unknown_server, call)
        catalogue.used_at = now = monotonic()
        earlier = catalogue.earlier(call.tool, call.digest, now) if call.digest and call.route == "result" else None
        if (tool := earlier or catalogue.by_name.get(call.tool or "")) is None:
            return partial(decisions.unknown_tool, call)
        policies = availability.policies
        policy, inspected = policies.of(server, call.tool), tool.inspected
        if tool.rules != policy.rules and not is_inspected:
            return tool
        if findings := availability.findings(
            server, tool, policy, contested=not earlier and call.tool in catalogue.contested
        ):
            return partial(decisions.unavailable, call, findings, inspected.digest)
        if call.digest is not None and call.digest != inspected.digest:
            return partial(decisions.unavailable, call, [finding("other_definition")], inspected.digest)
        job: Job
        if call.route == "arguments":
            assert inspected.input_plan is not None
            refuse_controls = policy.control_characters == "refuse"
            job = CheckArguments(body, policies.budget, policy.value_depth, inspected.input_plan, refuse_controls)
        else:
            job = CheckResult(body, policies.budget, policy.value_depth, inspected.output_plan, policy.encoded_rules)
        return job, Accused(availability, server, tool, policy, decisions.new_id)

    def _conclude(self, call: Call, accused: Accused, outcome: Outcome | Finding) -> Decision:
        if type(outcome) is Failure:
            return self._decisions.unavailable(call, [outcome.finding], accused.digest, accused.decision_id)
        return self._decisions.decided(call, outcome, accused.policy, accused.digest)
