"""Works out what a host is shown of a tool that has passed, and the advice for its author."""

import re
from collections.abc import Callable, Container, Mapping
from functools import partial
from itertools import islice
from typing import Any

from schemaward_inspect.canonical import compact
from schemaward_inspect.dialects import DRAFT_4, DRAFT_2020
from schemaward_inspect.findings import MOST_FINDINGS, Finding, finding
from schemaward_inspect.graph import Graph
from schemaward_inspect.hidden import may_have_invisible
from schemaward_inspect.limits import SchemaLimits
from schemaward_inspect.nullable import write_in_standard_keywords
from schemaward_inspect.shown.costs import MOST_COMPILED
from schemaward_inspect.shown.inlining import FREE_GROWTH, MOST_EXCESS, excess_of, weight_of
from schemaward_inspect.shown.mend import has_lone_surrogate, mend, mend_for_sessions, mend_prose
from schemaward_inspect.shown.portable.advice import not_portable
from schemaward_inspect.shown.portable.writing import headers_of, portable
from schemaward_inspect.shown.relax import relax
from schemaward_inspect.text import quoted
from schemaward_inspect.walker import walk

from ..engines.patterns import parsed, speed
from ..protocol.frames import Rules, Shown

# For all of one tool's patterns; those that are left over count as slow. A step takes about 2 µs, so this is an eighth
# of the compile budget, and over ten times what any real tool needs.
_JUDGING_STEPS = 120_000
_may_hold_surrogate = re.compile(rb"\\u[dD][89a-fA-F]").search
_may_refer = re.compile(rb"\$ref|\\u00").search
_LEAST_PORTABLE_BYTES = 16 << 10
# The lean form is written for every large tool and seldom used, so it is kept short.
_LEAN_BYTES = 4 << 10


def show(
    tool: dict[str, Any], text: bytes, graphs: Mapping[str, Graph], rules: Rules, slow: Container[str], input_bytes: int
) -> tuple[Shown, list[Finding]]:
    """Works out what a host is shown. It edits `tool` in place. `text` is its JSON, and `slow` its slow patterns."""
    inputs, is_portable = graphs["inputSchema"], rules.shown == "portable"
    advice = [*islice(not_portable(inputs), MOST_FINDINGS)] if is_portable else []
    relaxing = [member for member in graphs if rules.shown != "original" and member not in rules.operator_schemas]
    changed = False
    for graph in graphs.values() if rules.shown != "original" else ():
        changed |= write_in_standard_keywords(graph)
    for member in relaxing:
        relaxed = _relax(tool, member, graphs[member], slow)
        advice += relaxed
        changed |= _declare_dialect(tool.get(member), graphs[member]) or bool(relaxed)
    mended = mend(tool)
    is_odd = may_have_invisible(text)
    if is_odd and mend_prose(tool):
        mended.append("description")
    if _may_hold_surrogate(text) and has_lone_surrogate(tool):
        return Shown(hidden=finding("lone_surrogate")), advice
    rewrite = _rewriter(inputs, rules.limits, is_stale=changed)
    excess = excess_of(inputs.root.raw) if "inputSchema" in relaxing and _may_refer(text) else 0
    if excess > MOST_EXCESS:
        advice.append(finding("shown_cut_short", ["inputSchema"]))
    if is_portable or excess > MOST_EXCESS:
        tool["inputSchema"], changed = rewrite(max(FREE_GROWTH * input_bytes, _LEAST_PORTABLE_BYTES)), True
        excess = max(weight_of(tool["inputSchema"]) - FREE_GROWTH * weight_of(inputs.root.raw), 0)
    if is_portable:  # LlamaIndex's adapter for Gemini fails without one
        tool.setdefault("description", tool.get("title", tool["name"]))
    lean = {"inputSchema": rewrite(min(FREE_GROWTH * input_bytes, _LEAN_BYTES))} if excess else {}
    if is_odd and (is_portable or lean or changed):  # rewriting turns rules into prose
        mend_prose([tool, lean])
    stateless, lean_stateless = compact(tool) if changed or mended else None, compact(tool | lean) if lean else b""
    for_sessions = mend_for_sessions(tool)
    advice += [finding("shown_mended", [member]) for member in dict.fromkeys(mended + for_sessions)]
    hidden = type(execution := tool.get("execution")) is dict and execution.get("taskSupport") == "required"
    return Shown(
        stateless,
        compact(tool) if for_sessions else None,
        finding("needs_tasks", ["execution", "taskSupport"]) if hidden else None,
        excess,
        (lean_stateless, compact(tool | lean) if for_sessions else None) if lean else None,
    ), advice


def show_form(members: dict[str, Any], graph: Graph, text: bytes, rules: Rules) -> bytes | None:
    """Works out what a host is shown of a form's `requestedSchema` and `message`, if that differs. It edits both."""
    changed = bool(graph.ids)
    if rules.shown != "original":
        slow, _ = judge_patterns({"requestedSchema": graph})
        changed |= bool(relax(graph, partial(_is_safe_pattern, slow), is_output=False, is_form=True))
    changed |= may_have_invisible(text) and mend_prose(members)
    return compact(members) if changed else None


def judge_patterns(graphs: Mapping[str, Graph]) -> tuple[set[str], list[Finding]]:
    verdicts: dict[str, bool] = {}
    advice: list[Finding] = []
    steps_left = _JUDGING_STEPS
    for node, steps, source in (each for graph in graphs.values() for each in graph.patterns):
        if source not in verdicts:
            verdicts[source] = steps_left < 0 or speed(source).may_be_slow
            steps_left -= 0 if steps_left < 0 else speed(source).steps
        if len(advice) < MOST_FINDINGS:
            if foreign := parsed(source).foreign:
                advice.append(finding("foreign_pattern", [*node.path(), *steps], syntax=quoted(foreign)))
            if verdicts[source]:
                advice.append(finding("slow_pattern", [*node.path(), *steps], pattern=quoted(source)))
    return {source for source, is_slow in verdicts.items() if is_slow}, advice


def _relax(tool: dict[str, Any], member: str, graph: Graph, slow: Container[str]) -> list[Finding]:
    is_output = member == "outputSchema"
    # The newer TypeScript client has no validator for draft 4, and the older one misreads its bounds.
    if is_output and (graph.dialect is DRAFT_4 or len(graph.nodes) > MOST_COMPILED):
        del tool[member]
        return [finding("shown_without_output", [member])]
    removed = relax(graph, partial(_is_safe_pattern, slow), is_output=is_output)
    return [finding("shown_relaxed", [*node.path(), keyword]) for node, keyword in removed[:MOST_FINDINGS]]


def _is_safe_pattern(slow: Container[str], source: str) -> bool:
    return source not in slow and parsed(source).portable


def _declare_dialect(schema: Any, graph: Graph) -> bool:
    """A host knows nothing of `default_dialect`."""
    if type(schema) is not dict or "$schema" in schema or graph.dialect is DRAFT_2020:
        return False
    schema["$schema"] = graph.dialect.uri + "#" * graph.dialect.ref_hides_siblings
    return True


def _rewriter(graph: Graph, limits: SchemaLimits, *, is_stale: bool) -> Callable[[int], dict[str, Any]]:
    """Writes the portable form of an input schema in so many bytes. A graph is stale once its schema is relaxed."""

    def rewrite(most_bytes: int) -> dict[str, Any]:
        fresh = Graph(graph.root.raw, graph.dialect, graph.root.steps) if is_stale else graph
        if is_stale:
            walk(fresh, limits)
        return portable(fresh, headers_of(graph), most_bytes)

    return rewrite
