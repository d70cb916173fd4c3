"""The checks of an MCP exchange: arguments, results, elicitation, and a bare value against a schema."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from schemaward_inspect.findings import MOST_FINDINGS, Finding
from schemaward_inspect.hidden import hidden_text, may_have_invisible
from schemaward_inspect.plan import original_place
from schemaward_inspect.schema import Plan
from schemaward_inspect.shapes import type_name
from schemaward_inspect.text import Step, pointer

from ..engines.explain import brief, explain
from ..engines.linking import Fault
from ..engines.reference import Reference
from ..engines.validators import Validator, ValidatorCache
from ..jsontext.decoding import UnreadableError
from ..protocol.frames import (
    MOST_VIOLATIONS,
    ArgumentRule,
    CheckArguments,
    Checked,
    CheckElicitation,
    CheckResult,
    CheckValue,
    Headers,
    Invalid,
    OtherTenant,
    Ruled,
    Rules,
    SchemaRefused,
    Tier,
    Valid,
    Violation,
    decode_rules,
)
from . import envelopes
from .controls import control_violations
from .meter import Meter
from .places import first_unbound, mirrored_headers
from .reading import LARGE_BYTES, Body
from .repair import repaired
from .rules import broken_rules, display
from .showing import show_form
from .vetting import vet

_NO_CONTENT = Violation("", "required", "the tool has an outputSchema, so its result must have structuredContent")


_GONE = "the tool has changed, and no longer takes this argument; leave it out"
_CHANGED = "the tool has changed, and no longer takes this value; its new rules await the user's review"
# A string may hold an object whose own members are quoted.
_MOST_REPAIR_ROUNDS = 3


# The value is the reading that has the fault, if there is one. A named tuple would add 1% to a small call.
_Judged = tuple[Validator, Tier, Fault | None, Any]


class Checker:
    def __init__(self, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self.cache = ValidatorCache()

    def arguments(self, job: CheckArguments, meter: Meter, repair_rounds: int = _MOST_REPAIR_ROUNDS) -> Checked:
        body = Body(job.body or b"null", self._memory_bytes)
        value = body.value
        if value is None:
            value = {}
        elif type(value) is not dict:
            raise UnreadableError(f"arguments must be an object, got {type_name(value)}")
        body.limit_depth([value], job.depth)
        for plan in job.frozen or ():  # a job goes over to the compile budget only once
            self._compiled(plan, meter)
        for rule in job.rules[0] if job.rules else ():
            if rule.plan:
                self._compiled(rule.plan, meter)
        judged = None
        if job.repairs and repair_rounds:
            validator, _, fault, _ = judged = self._judge(job.plan, body, value, body.as_written, meter)
            if fault and (text := repaired(validator.root, job.body, value, meter.repairing())):
                outcome = self.arguments(replace(job, body=text), meter, repair_rounds - 1)
                if isinstance(outcome, Valid):
                    outcome.replacement = outcome.replacement or text
                return outcome
        if job.bound and (index := first_unbound(value, job.bound)) is not None:
            return OtherTenant(index)
        headers = mirrored_headers(value, job.mirrored) if job.mirrored else None
        _, _, fault, _ = judged = judged or self._judge(job.plan, body, value, body.as_written, meter)
        also = _miscased(judged)
        if job.frozen and not fault and not also:
            also += self._against_new_definition(*job.frozen, body, value, meter)
        if job.refuse_controls:
            also += islice(control_violations(value), MOST_VIOLATIONS + 1)
        ruled = job.rules and self._ruled(*job.rules, body, value, meter)
        return _concluded(judged, meter, also, headers=headers, ruled=ruled)

    def _ruled(
        self, rules: list[ArgumentRule], undeclared: list[int], confirms: bool, body: Body, value: Any, meter: Meter
    ) -> Ruled | None:
        def fits(plan: bytes, part: Any) -> bool:
            validator = self._compiled(plan, meter)
            is_nested = type(part) in (dict, list)
            return not validator.first_fault(part) and not (is_nested and any(validator.declared.violations(part)))

        broken = broken_rules(rules, undeclared, value, fits)
        if body.as_written:
            exact = broken_rules(
                rules,
                undeclared,
                body.as_written,
                lambda plan, part: not self._compiled(plan, meter).fault_as_written(part),
            )
            broken = sorted({*broken, *exact})
        if not broken and not confirms:
            return None
        return Ruled(broken, display(body.as_written or value) if all(rules[each].asks for each in broken) else None)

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
            written = body.as_written and body.as_written["structuredContent"]
            judged = self._judge(job.plan, body, result["structuredContent"], written, meter)
            return _concluded(judged, meter, error_result=failed)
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
        if isinstance(plan := _vetted_form(members, job.body, job.rules), list):
            return SchemaRefused(plan)
        if "answer" not in members:
            return Valid(None, replacement=show_form(members, plan.graph, job.body, job.rules))
        if content is None:
            return Valid(None)
        judged = self._judge(
            plan.text, body, content, body.as_written and body.as_written["answer"].get("content"), meter
        )
        return _placed(_concluded(judged, meter, _miscased(judged)), plan)

    def value(self, job: CheckValue, meter: Meter) -> Checked:
        body = Body(job.body, self._memory_bytes)
        members = envelopes.VALUE.read_exactly(body.value, "schema", "instance")
        body.limit_depth([members["instance"]], job.depth)
        meter.compiling()
        standard = replace(job.rules, reading=replace(job.rules.reading, admits_nullable=False))
        plan = vet(members["schema"], standard, ("schema",))
        if isinstance(plan, list):
            return SchemaRefused(plan)
        judged = self._judge(
            plan.text, body, members["instance"], body.as_written and body.as_written["instance"], meter
        )
        return _placed(_concluded(judged, meter), plan)

    def _against_new_definition(
        self, bridge: bytes, plan: bytes, body: Body, value: Any, meter: Meter
    ) -> list[Violation]:
        """Only the bridge is explained, since all its names are approved ones."""
        if (first := self._compiled(bridge, meter)).first_fault(value):
            return [
                brief(each) if each.keyword == "required" else Violation(pointer(each.path), "frozen", _GONE)
                for each in islice(Reference().faults(first.root, value), MOST_VIOLATIONS)
            ]
        validator = self._compiled(plan, meter)
        fault = validator.judge(value, is_unicode=body.is_unicode)[1]
        if fault := fault or (body.as_written and validator.fault_as_written(body.as_written)):
            return [Violation(pointer(fault.path), "frozen", _CHANGED)]
        return [Violation(each.path, "frozen", _CHANGED) for each in islice(validator.declared.violations(value), 1)]

    def _compiled(self, plan: bytes, meter: Meter) -> Validator:
        if (validator := self.cache.get(plan)) is None:
            meter.compiling()
            validator = self.cache.add(plan)
        return validator

    def _judge(self, plan: bytes, body: Body, value: Any, as_written: Any, meter: Meter) -> _Judged:
        """A number that a double cannot hold must pass both ways, since servers read it either way."""
        size = 0 if meter.is_small else body.size_of(value)
        validator = self._compiled(plan, meter)
        if size >= LARGE_BYTES and not validator.has_tried_native:
            meter.compiling()
            validator.compile_native()
        meter.validating(size)
        tier, fault = validator.judge(value, is_large=size >= LARGE_BYTES, is_unicode=body.is_unicode)
        if fault is None and as_written is not None and (fault := validator.fault_as_written(as_written)):
            return validator, "reference", fault, as_written
        return validator, tier, fault, value


def _miscased(judged: _Judged) -> list[Violation]:
    validator, _, fault, value = judged
    if fault or validator.declared.has_all(value):
        return []
    return list(islice(validator.declared.violations(value), MOST_VIOLATIONS + 1))


def _concluded(
    judged: _Judged,
    meter: Meter,
    also: Sequence[Violation] = (),
    *,
    error_result: bytes | None = None,
    headers: Headers | None = None,
    ruled: Ruled | None = None,
) -> Valid | Invalid:
    validator, tier, fault, value = judged
    if fault is None and not also:
        return Valid(tier, headers, ruled=ruled)
    server_error = error_result and envelopes.without_structured_content(error_result)
    violations, truncated, places = list(also), False, []
    if fault is not None:
        seconds = meter.explaining(
            Invalid(tier, [brief(fault)], True, [], server_error, provisional=True, headers=headers, ruled=ruled)
        )
        explained, truncated, faults = explain(validator.root, value, fault, seconds)
        violations += explained
        places = validator.places(faults)
    truncated = truncated or len(violations) > MOST_VIOLATIONS
    return Invalid(
        tier, violations[:MOST_VIOLATIONS], truncated, [], server_error, headers=headers, places=places, ruled=ruled
    )


def _vetted_form(params: dict[str, Any], text: bytes, rules: Rules, at: tuple[Step, ...] = ()) -> Plan | list[Finding]:
    """`text` is some JSON that holds the form."""
    plan = vet(params["requestedSchema"], rules, (*at, "requestedSchema"))
    if isinstance(plan, list) or not may_have_invisible(text):
        return plan
    message = params.get("message")
    return (
        hidden_text({"requestedSchema": plan.graph.root.raw, "message": type(message) is str and message}, at) or plan
    )


def _placed(outcome: Valid | Invalid, plan: Plan) -> Valid | Invalid:
    if isinstance(outcome, Invalid):
        outcome.places = [original_place(plan.origins, place) for place in outcome.places]
    return outcome


def _refused_forms(result: dict[str, Any], job: CheckResult, meter: Meter) -> list[Finding]:
    rules = decode_rules(job.rules)
    refused: list[Finding] = []
    for at, params in envelopes.forms(result):
        meter.compiling()
        if isinstance(vetted := _vetted_form(params, job.body, rules, at), list):
            refused += vetted
        if len(refused) >= MOST_FINDINGS:
            break
    return refused[:MOST_FINDINGS]
