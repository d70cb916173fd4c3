"""The checks of an MCP exchange: arguments, results, elicitation, and a bare value against a schema."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from schemaward_inspect.findings import MOST_FINDINGS, Finding
from schemaward_inspect.plan import original_place
from schemaward_inspect.schema import Plan
from schemaward_inspect.shapes import type_name

from ..engines.explain import brief, explain
from ..engines.validators import ValidatorCache
from ..jsontext.decoding import UnreadableError
from ..protocol.frames import (
    MOST_VIOLATIONS,
    CheckArguments,
    Checked,
    CheckElicitation,
    CheckResult,
    CheckValue,
    Headers,
    Invalid,
    OtherTenant,
    SchemaRefused,
    Valid,
    Violation,
    decode_rules,
)
from . import envelopes
from .controls import control_violations
from .meter import Meter
from .places import first_unbound, mirrored_headers
from .reading import LARGE_BYTES, Body
from .vetting import vet

_NO_CONTENT = Violation("", "required", "the tool has an outputSchema, so its result must have structuredContent")


class Checker:
    def __init__(self, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self.cache = ValidatorCache()

    def arguments(self, job: CheckArguments, meter: Meter) -> Checked:
        body = Body(job.body or b"null", self._memory_bytes)
        value = body.value
        if value is None:
            value = {}
        elif type(value) is not dict:
            raise UnreadableError(f"arguments must be an object, got {type_name(value)}")
        body.limit_depth([value], job.depth)
        if job.bound and (index := first_unbound(value, job.bound)) is not None:
            return OtherTenant(index)
        headers = mirrored_headers(value, job.mirrored) if job.mirrored else None
        filtered = list(islice(control_violations(value), MOST_VIOLATIONS + 1)) if job.refuse_controls else ()
        return self._judge(job.plan, body, value, meter, also=filtered, headers=headers)

    def result(self, job: CheckResult, meter: Meter) -> Checked:
        body = Body(job.body, self._memory_bytes)
        result = envelopes.RESULT.read(body.value)
        # The forms in inputRequests are held to the inspector's limits instead.
        body.limit_depth((member for key, member in result.items() if key != "inputRequests"), job.depth)
        result_type = result.get("resultType", "complete")
        if job.plan is not None and result_type not in ("complete", "input_required"):
            raise UnreadableError('resultType must be "complete" or "input_required"')
        if "inputRequests" in result and (refused := _refused_forms(result, job, meter)):
            violations = [Violation(each.pointer, "requestedSchema", each.message) for each in refused]
            return Invalid(None, violations, findings=refused)
        if job.plan is None:
            return Valid(None)
        if "structuredContent" in result:
            failed = job.body if result.get("isError") else None
            return self._judge(job.plan, body, result["structuredContent"], meter, error_result=failed)
        return Valid(None) if result.get("isError") or result_type == "input_required" else Invalid(None, [_NO_CONTENT])

    def elicitation(self, job: CheckElicitation, meter: Meter) -> Checked:
        body = Body(job.body, self._memory_bytes)
        members = envelopes.ELICITATION.read_exactly(body.value, "requestedSchema")
        content = None
        if "answer" in members:
            answer = envelopes.ANSWER.read(members["answer"])
            if answer.get("action") not in ("accept", "decline", "cancel"):
                raise UnreadableError('action must be "accept", "decline" or "cancel"')
            if answer["action"] == "accept":
                content = answer.get("content") or {}
                body.limit_depth([content], job.depth)
        meter.compiling()
        plan = vet(members["requestedSchema"], job.rules, ("requestedSchema",))
        if isinstance(plan, list):
            return SchemaRefused(plan)
        return Valid(None) if content is None else _placed(self._judge(plan.text, body, content, meter), plan)

    def value(self, job: CheckValue, meter: Meter) -> Checked:
        body = Body(job.body, self._memory_bytes)
        members = envelopes.VALUE.read_exactly(body.value, "schema", "instance")
        body.limit_depth([members["instance"]], job.depth)
        meter.compiling()
        plan = vet(members["schema"], job.rules, ("schema",))
        if isinstance(plan, list):
            return SchemaRefused(plan)
        return _placed(self._judge(plan.text, body, members["instance"], meter), plan)

    def _judge(
        self,
        plan: bytes,
        body: Body,
        value: Any,
        meter: Meter,
        *,
        also: Sequence[Violation] = (),
        error_result: bytes | None = None,
        headers: Headers | None = None,
    ) -> Valid | Invalid:
        size = 0 if meter.is_small else body.size_of(value)
        if (validator := self.cache.get(plan)) is None:
            meter.compiling()
            validator = self.cache.add(plan)
        if size >= LARGE_BYTES and not validator.has_tried_native:
            meter.compiling()
            validator.compile_native()
        meter.validating(size)
        tier, fault = validator.judge(value, is_large=size >= LARGE_BYTES, is_unicode=body.is_unicode)
        if fault is None and not also:
            return Valid(tier, headers)
        server_error = error_result and envelopes.without_structured_content(error_result)
        violations, truncated, places = list(also), False, []
        if fault is not None:
            seconds = meter.explaining(
                Invalid(tier, [brief(fault)], True, [], server_error, provisional=True, headers=headers)
            )
            explained, truncated, faults = explain(validator.root, value, fault, seconds)
            violations += explained
            places = validator.places(faults)
        truncated = truncated or len(violations) > MOST_VIOLATIONS
        return Invalid(tier, violations[:MOST_VIOLATIONS], truncated, [], server_error, headers=headers, places=places)


def _placed(outcome: Valid | Invalid, plan: Plan) -> Valid | Invalid:
    if isinstance(outcome, Invalid):
        outcome.places = [original_place(plan.origins, place) for place in outcome.places]
    return outcome


def _refused_forms(result: dict[str, Any], job: CheckResult, meter: Meter) -> list[Finding]:
    rules = decode_rules(job.rules)
    refused: list[Finding] = []
    for at, schema in envelopes.forms(result):
        meter.compiling()
        if isinstance(vetted := vet(schema, rules, at), list):
            refused += vetted
        if len(refused) >= MOST_FINDINGS:
            break
    return refused[:MOST_FINDINGS]
