"""Turns one tool definition into plans or findings, under the operator's rules."""

import hashlib
import re
from typing import Any

from schemaward_inspect.arguments import arguments_of, declares
from schemaward_inspect.canonical import canonical, compact, digest_of_bytes
from schemaward_inspect.closing import close_arguments
from schemaward_inspect.findings import Finding, finding
from schemaward_inspect.freezing import freeze
from schemaward_inspect.hidden import hidden_text, may_have_invisible
from schemaward_inspect.likeness import likeness
from schemaward_inspect.schema import Plan
from schemaward_inspect.shapes import nesting
from schemaward_inspect.slips import first_slip
from schemaward_inspect.text import quoted, shown
from schemaward_inspect.tool import header_findings, mirrored_arguments, name_warnings, shape_findings

from ..jsontext.decoding import TooDeepError, UnreadableError, decode
from ..protocol.frames import (
    Digested,
    FreezeTool,
    Frozen,
    Inspected,
    InspectOperatorSchema,
    InspectTool,
    Rules,
    ShowEvents,
    Text,
    Unreadable,
)
from .listing import split_listing
from .meter import Meter
from .showing import judge_patterns, show
from .suspects import clues
from .vetting import vet

_TIMEOUT = "timeoutSeconds"
_may_mirror = re.compile(rb"x-mcp-header|\\u00").search


def inspect_tool(job: InspectTool, meter: Meter | None) -> Inspected:
    rules = job.rules
    try:
        tool = decode(job.body)
    except TooDeepError:
        return Inspected([finding("unreadably_deep")])
    except UnreadableError as error:
        return Inspected([finding("unreadable_tool", reason=error.reason)])
    brackets = job.body.count(b"{") + job.body.count(b"[")
    if brackets > rules.limits.nesting and (depth := nesting(tool) - 1) > rules.limits.nesting:
        deepest = [max(tool, key=lambda member: nesting(tool[member]))] if type(tool) is dict else []
        return Inspected([finding("nesting", deepest, measured=depth, limit=rules.limits.nesting)])
    as_sent = canonical(tool)
    if meter:
        meter.compiling(announce=False)
    # The server goes by its own schema, even where the operator's replaces it.
    mirrored = mirrored_arguments(tool.get("inputSchema")) if type(tool) is dict and _may_mirror(job.body) else []
    for member, text in rules.operator_schemas.items() if type(tool) is dict else ():
        tool[member] = decode(text)
        if type(tool[member]) is dict:
            tool[member].pop(_TIMEOUT, None)
    inspected = _inspect(tool, job.body, rules)
    inspected.digest = digest_of_bytes(as_sent)
    if rules.is_stored:
        inspected.likeness = likeness(as_sent)
    inspected.mirrored = compact(mirrored) if mirrored else b""
    return inspected


def freeze_tool(job: FreezeTool, meter: Meter) -> Frozen:
    meter.compiling(announce=False)
    approved, new = decode(job.approved), decode(job.body)
    if shape_findings(approved) or shape_findings(new):
        return Frozen(b"", b"", "one of its definitions is refused")
    outcome = freeze(approved, new, with_note=job.with_note)
    return Frozen(b"", b"", outcome) if isinstance(outcome, str) else Frozen(compact(outcome.stand_in), outcome.bridge)


def show_events(job: ShowEvents, meter: Meter) -> Digested | Unreadable:
    """An event is inspected as a tool whose `outputSchema` is its `payloadSchema`."""
    meter.compiling(announce=False)
    if isinstance(listing := split_listing(job, "events"), Unreadable):
        return listing
    texts = []
    for name, text in listing.tools:
        event = decode(text)
        if type(event) is dict:
            event["outputSchema"] = event.pop("payloadSchema", None)
            event["inputSchema"] = event.get("inputSchema") or {"type": "object"}
        inspected = inspect_tool(InspectTool(as_tool := compact(event), job.budget, job.rules), None)
        if findings := inspected.findings or list(filter(None, [inspected.shown.hidden])):
            texts.append(Text(name, b"", None, findings))
            continue
        event = decode(inspected.shown.stateless or inspected.rewritten or as_tool)
        payload = event.pop("outputSchema", None)
        texts.append(Text(name, compact(event if payload is None else event | {"payloadSchema": payload}), None, []))
    return Digested(texts, listing.extras)


def inspect_operator_schema(job: InspectOperatorSchema, meter: Meter) -> Inspected:
    schema = decode(job.body)
    meter.compiling(announce=False)
    if not job.member:
        if isinstance(plan := vet(schema, job.rules), list):
            return Inspected(plan)
        if slip := first_slip(plan.graph):
            raise UnreadableError(slip)
        return Inspected([], input_plan=plan.text)
    timeout = schema.pop(_TIMEOUT, None) if type(schema) is dict else None
    if timeout is not None and (type(timeout) not in (int, float) or not 0 < timeout < 1e9):
        raise UnreadableError(f"{_TIMEOUT} must be a number of seconds above 0")
    tool = {"name": "tool", "inputSchema": {"type": "object"}, job.member: schema}
    if schema is None:
        return Inspected([finding("not_a_schema", got="null")])
    return Inspected(_inspect(tool, job.body, job.rules).findings, timeout_s=timeout)


def _inspect(tool: Any, text: bytes, rules: Rules) -> Inspected:
    if findings := shape_findings(tool):
        return Inspected(findings)
    if may_have_invisible(b"".join((text, *rules.operator_schemas.values()))):
        findings += hidden_text(tool)
    # Some servers list these for a tool that gives only text. A host that saw one would expect structured content.
    if says_nothing := tool.get("outputSchema") is True or tool.get("outputSchema") == {}:
        del tool["outputSchema"]
    warnings = name_warnings(tool["name"])
    plans: dict[str, Plan] = {}
    for member in ("inputSchema", "outputSchema"):
        if tool.get(member) is not None:
            vetted = vet(tool[member], rules, (member,))
            if isinstance(vetted, list):
                findings += vetted
            else:
                plans[member] = vetted
                warnings += vetted.graph.warnings
    if "inputSchema" in plans:
        findings += header_findings(plans["inputSchema"].graph)
    if findings:
        return Inspected(findings, warnings)
    input_plan: Plan | list[Finding] = plans["inputSchema"]
    if rules.close_arguments:
        close_arguments(plans["inputSchema"].graph, rules.limits)
        input_plan = vet(tool["inputSchema"], rules, ("inputSchema",))
    if isinstance(input_plan, list):
        return Inspected(input_plan, warnings)
    constraints = hashlib.sha256(b"\n".join(plan.text for plan in plans.values())).digest()
    undeclared, told = _bind_rules(tool, rules, warnings) if rules.argument_rules else ([], False)
    changed = told or rules.close_arguments or rules.operator_schemas or any(plan.graph.ids for plan in plans.values())
    rewritten = compact(tool) if changed or says_nothing else None
    enforced = plans | {"inputSchema": input_plan}
    graphs = {member: plan.graph for member, plan in enforced.items()}
    slow, pattern_advice = judge_patterns(graphs)
    found = {member: clues(plan, slow) for member, plan in enforced.items()}
    face, advice = show(tool, rewritten or text, graphs, rules, slow, plans["inputSchema"].size)
    return Inspected(
        [],
        warnings,
        input_plan=input_plan.text,
        output_plan=plans["outputSchema"].text if "outputSchema" in plans else None,
        constraints=constraints,
        rewritten=rewritten,
        advice=pattern_advice + advice,
        clues=found,
        shown=face,
        undeclared=undeclared,
        is_read_only=(tool.get("annotations") or {}).get("readOnlyHint") is True,
    )


def _bind_rules(tool: dict[str, Any], rules: Rules, warnings: list[Finding]) -> tuple[list[int], bool]:
    """Tells the model the rules in the description. Returns those that name no argument, and whether it told any."""
    declared, undeclared, told = arguments_of(tool["inputSchema"]), [], []
    for number, rule in enumerate(rules.argument_rules):
        if not declares(declared, rule.argument):
            undeclared.append(number)
            if rule.is_wide:
                continue
            warnings.append(
                finding("unmatched_rule", ["inputSchema"], rule=shown(rule.name, 300), argument=quoted(rule.argument))
            )
        told.append(f"\n- {rule.words}{', or the user will be asked' * rule.asks}.")
    if told:
        tool["description"] = (
            f"{tool.get('description') or ''}\n\nThe user's rules for this tool:{''.join(told)}".lstrip("\n")
        )
    return undeclared, bool(told)
