"""Inspects a schema and then, only if it passes, holds it to its metaschema and parses its patterns."""

from copy import deepcopy
from functools import cache
from typing import Any
from urllib.parse import urljoin

from jsonschema.validators import SPECIFICATIONS  # type: ignore[attr-defined]

from schemaward_inspect.dialects import DIALECTS
from schemaward_inspect.findings import MOST_FINDINGS, Finding, finding
from schemaward_inspect.graph import Graph
from schemaward_inspect.limits import SchemaLimits
from schemaward_inspect.patterns.parse import PatternError
from schemaward_inspect.schema import Plan, Reading, inspect_schema
from schemaward_inspect.shapes import levels
from schemaward_inspect.text import Step, quoted, shown

from ..engines.explain import explained
from ..engines.patterns import parsed
from ..engines.validators import Validator
from ..protocol.frames import Rules

_EXPLAIN_S = 0.05
_DRAFT_4_BOUND = "; put the bound itself here, or declare draft 4 in $schema"
# The usual slips of schemas written for another dialect.
_HINTS: dict[Step, str] = {
    "exclusiveMinimum": _DRAFT_4_BOUND,
    "exclusiveMaximum": _DRAFT_4_BOUND,
    "items": "; for a tuple use prefixItems, or declare draft 7 in $schema",
    "required": "; list the names in the required array of the object that has them",
}


def vet(schema: Any, rules: Rules, at: tuple[Step, ...] = ()) -> Plan | list[Finding]:
    plan = inspect_schema(schema, rules.limits, at=at, reading=rules.reading)
    if isinstance(plan, list):
        return plan
    return _metaschema_findings(plan.graph) or _pattern_findings(plan.graph) or plan


@cache
def metaschemas() -> dict[str, Validator]:
    validators = {}
    for dialect in DIALECTS:
        plan = inspect_schema(_in_one_document(dialect.uri), SchemaLimits(), reading=Reading(ignore_ids=True))
        if isinstance(plan, list):
            raise RuntimeError(f"the {dialect.name} metaschema was refused: {plan}")
        validators[dialect.name] = Validator(plan.text)
    return validators


def _in_one_document(uri: str) -> dict[str, Any]:
    """A metaschema with its vocabularies merged in, and its dynamic references pointing at the root."""
    whole: dict[str, Any] = deepcopy(SPECIFICATIONS.contents(uri))
    for part in whole.pop("allOf", ()):
        vocabulary = deepcopy(SPECIFICATIONS.contents(urljoin(uri, part["$ref"])))
        whole["properties"].update(vocabulary["properties"])
        whole.setdefault("$defs", {}).update(vocabulary.get("$defs", {}))
    whole.pop("$dynamicAnchor", None)
    whole.pop("$recursiveAnchor", None)
    for node in [node for level in levels(whole) for node in level if type(node) is dict]:
        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if type(node.get(keyword)) is str:
                fragment = node.pop(keyword).partition("#")[2]
                node["$ref"] = "#" + (fragment if keyword == "$ref" else "")
    return whole


def _metaschema_findings(graph: Graph) -> list[Finding]:
    dialect = graph.dialect
    metaschema = metaschemas()[dialect.name]
    for node in (graph.root, *graph.strays):
        if fault := metaschema.first_fault(node.raw):
            return [
                finding(
                    "metaschema",
                    [*node.path(), *path],
                    dialect=dialect.name,
                    fault=message.partition(" (nearest ")[0],
                    hint=_HINTS.get(path[-1], "") if path and keyword == "type" and not dialect.boolean_bounds else "",
                )
                for path, keyword, message in explained(metaschema.root, node.raw, fault, _EXPLAIN_S)[0]
            ]
    return []


def _pattern_findings(graph: Graph) -> list[Finding]:
    found: list[Finding] = []
    sound: set[str] = set()
    for node, steps, source in graph.patterns:
        if source not in sound and len(found) < MOST_FINDINGS:
            try:
                parsed(source)
                sound.add(source)
            except PatternError as error:
                at = [*node.path(), *steps]
                found.append(finding("invalid_pattern", at, pattern=quoted(source), reason=shown(str(error))))
    return found
