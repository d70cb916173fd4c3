"""Works out what a host is shown of a tool that has passed, and the advice for its author."""

import re
from collections.abc import Container, Mapping
from typing import Any

from schemaward_inspect.canonical import compact
from schemaward_inspect.dialects import DRAFT_4, DRAFT_2020
from schemaward_inspect.findings import MOST_FINDINGS, Finding, finding
from schemaward_inspect.graph import Graph
from schemaward_inspect.shown.costs import MOST_COMPILED
from schemaward_inspect.shown.mend import has_lone_surrogate, mend, mend_for_sessions, mend_prose
from schemaward_inspect.shown.relax import relax
from schemaward_inspect.text import quoted

from ..engines.patterns import parsed, speed
from ..protocol.frames import Rules, Shown

# For all of one tool's patterns; those that are left over count as slow. A step takes about 2 µs, so this is an eighth
# of the compile budget, and over ten times what any real tool needs.
_JUDGING_STEPS = 120_000
_may_hold_surrogate = re.compile(rb"\\u[dD][89a-fA-F]").search


def show(
    tool: dict[str, Any], text: bytes, graphs: Mapping[str, Graph], rules: Rules, slow: Container[str]
) -> tuple[Shown, list[Finding]]:
    """It changes `tool`, whose schemas `graphs` are of. `text` is the tool as it is now, and `slow` has patterns."""
    advice: list[Finding] = []
    changed = False
    for member, graph in graphs.items():
        if rules.relax_shown and member not in rules.operator_schemas:
            relaxed = _relax(tool, member, graph, slow)
            advice += relaxed[:MOST_FINDINGS]
            changed |= _declare_dialect(tool.get(member), graph) or bool(relaxed)
    mended = mend(tool)
    if _may_hold_surrogate(text) and has_lone_surrogate(tool):
        mend_prose(tool)
        mended.append("description")
        if has_lone_surrogate(tool):
            return Shown(hidden=finding("lone_surrogate")), advice
    stateless = compact(tool) if changed or mended else None
    for_sessions = mend_for_sessions(tool)
    advice += [finding("shown_mended", [member]) for member in dict.fromkeys(mended + for_sessions)]
    hidden = type(execution := tool.get("execution")) is dict and execution.get("taskSupport") == "required"
    in_session = compact(tool) if for_sessions else None
    return Shown(
        stateless, in_session, finding("needs_tasks", ["execution", "taskSupport"]) if hidden else None
    ), advice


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
    removed = relax(graph, lambda source: source not in slow and parsed(source).portable, is_output=is_output)
    return [finding("shown_relaxed", [*node.path(), keyword]) for node, keyword in removed[:MOST_FINDINGS]]


def _declare_dialect(schema: Any, graph: Graph) -> bool:
    """A host knows nothing of `default_dialect`."""
    if type(schema) is not dict or "$schema" in schema or graph.dialect is DRAFT_2020:
        return False
    schema["$schema"] = graph.dialect.uri + "#" * graph.dialect.ref_hides_siblings
    return True
