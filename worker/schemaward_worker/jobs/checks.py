"""The checks of an MCP exchange: arguments, results, elicitation, and a bare value against a schema."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from schemaward_inspect.findings import MOST_FINDINGS, Finding
from schemaward_inspect.shapes import type_name

from ..engines.explain import brief, explain
from ..engines.validators import ValidatorCache
from ..jsontext.decoding import UnreadableError, decode, limit_depth
from ..protocol.frames import (
    MOST_VIOLATIONS,
    CheckArguments,
    Checked,
    CheckElicitation,
    CheckResult,
    CheckValue,
    Invalid,
    SchemaRefused,
    Valid,
    Violation,
    decode_rules,
)
from . import envelopes
from .controls import control_violations
from .meter import Meter
from .vetting import vet

_NO_CONTENT = Violation("", "required", "the tool has an outputSchema, so its result must have structuredContent")


class Checker:
    def __init__(self) -> None:
        self.cache = ValidatorCache()

    def arguments(self, job: CheckArguments, meter: Meter) -> Checked:
        value = decode(job.body) if job.body else None
        if value is None:
            value = {}
        elif type(value) is not dict:
            raise UnreadableError(f"arguments must be an object, got {type_name(value)}")
        limit_depth([value], job.depth, job.body)
        filtered = list(islice(control_violations(value), MOST_VIOLATIONS + 1)) if job.refuse_controls else ()
        return self._judge(job.plan, value, meter, also=filtered)

    def result(self, job: CheckResult, meter: Meter) -> Checked:
        result = envelopes.RESULT.read(decode(job.body))
        # The forms in inputRequests are held to the inspector's limits instead.
        limit_depth((member for key, member in result.items() if key != "inputRequests"), job.depth, job.body)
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
            return self._judge(job.plan, result["structuredContent"], meter, error_result=failed)
        return Valid(None) if result.get("isError") or result_type == "input_required" else Invalid(None, [_NO_CONTENT])

    def elicitation(self, job: CheckElicitation, meter: Meter) -> Checked:
        body = envelopes.ELICITATION.read_exactly(decode(job.body), "requestedSchema")
        content = None
        if "answer" in body:
            answer = envelopes.ANSWER.read(body["answer"])
            if answer.get("action") not in ("accept", "decline", "cancel"):
                raise UnreadableError('action must be "accept", "decline" or "cancel"')
            if answer["action"] == "accept":
                content = answer.get("content") or {}
                limit_depth([content], job.depth, job.body)
        meter.compiling()
        plan = vet(body["requestedSchema"], job.rules, ("requestedSchema",))
        if isinstance(plan, list):
            return SchemaRefused(plan)
        return Valid(None) if content is None else self._judge(plan.text, content, meter)

    def value(self, job: CheckValue, meter: Meter) -> Checked:
        body = envelopes.VALUE.read_exactly(decode(job.body), "schema", "instance")
        limit_depth([body["instance"]], job.depth, job.body)
        meter.compiling()
        plan = vet(body["schema"], job.rules, ("schema",))
        if isinstance(plan, list):
            return SchemaRefused(plan)
        return self._judge(plan.text, body["instance"], meter)

    def _judge(
        self,
        plan: bytes,
        value: Any,
        meter: Meter,
        *,
        also: Sequence[Violation] = (),
        error_result: bytes | None = None,
    ) -> Valid | Invalid:
        size = meter.size_of(value)
        if (validator := self.cache.get(plan)) is None:
            meter.compiling()
            validator = self.cache.add(plan)
        meter.validating(size)
        fault = validator.first_fault(value)
        if fault is None and not also:
            return Valid(validator.tier)
        server_error = error_result and envelopes.without_structured_content(error_result)
        violations, truncated = list(also), False
        if fault is not None:
            seconds = meter.explaining(
                Invalid(validator.tier, [brief(fault)], True, [], server_error, provisional=True)
            )
            explained, truncated = explain(validator.root, value, fault, seconds)
            violations += explained
        truncated = truncated or len(violations) > MOST_VIOLATIONS
        return Invalid(validator.tier, violations[:MOST_VIOLATIONS], truncated, [], server_error)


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
