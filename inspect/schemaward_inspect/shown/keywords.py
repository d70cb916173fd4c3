"""The keywords that a stock validator is known to compile, read as we do and apply cheaply. A host gets no others."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ..dialects import APPLICATOR_KEYWORDS, CONSTRAINT_KEYWORDS, FORMATS
from ..graph import UNEVALUATED, Graph, Node
from ..shapes import levels

Removal = tuple[Node, str]

# These stay whatever they hold, in a dialect that has them. What they cost together is weighed afterwards.
_ALWAYS = frozenset(
    {"type", "const", "required", "uniqueItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"}
    | {"properties", "additionalProperties", "propertyNames", "prefixItems", "additionalItems", *UNEVALUATED}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependencies", "dependentRequired", "dependentSchemas"}
    | {"pattern", "patternProperties"}  # each pattern is judged by itself
)
_INERT = frozenset({"$schema", "$defs", "definitions", "$comment", "title", "description", "default"})
_ANNOTATIONS = frozenset(
    {"examples", "example", "deprecated", "readOnly", "writeOnly", "discriminator"}
    | {"contentEncoding", "contentMediaType", "contentSchema"}
)
# Of the formats that validators check, these take linear time. ajv-formats backtracks on `url` and `uri-reference`, and
# compiles a `regex`.
_CHEAP_FORMATS = frozenset(
    {"date-time", "date", "time", "duration", "email", "idn-email", "hostname", "idn-hostname", "ipv4", "ipv6", "uuid"}
    | {"uri", "iri", "iri-reference", "uri-template", "json-pointer", "relative-json-pointer"}
)
_CHECKED_FORMATS = FORMATS | {"url"}
_COSTLY_ASSERTIONS = frozenset({"pattern", "enum", "const", "uniqueItems"})
# Draft 7 lacks all but the last, with which Ajv lets null through.
_LOOSER_FOR_AJV = frozenset(
    {"prefixItems", "dependentRequired", "dependentSchemas", "minContains", "maxContains", *UNEVALUATED, "nullable"}
)
_NAMING = frozenset({"$id", "$anchor", "$dynamicAnchor"})
# jsonschema reads a pointer afresh each time that it follows one.
_is_plain_pointer = re.compile(r"(?=.{1,256}\Z)#(/[A-Za-z0-9_$.:@-]+)*").fullmatch


def not_known_cheap(graph: Graph, is_safe_pattern: Callable[[str], bool], *, is_output: bool) -> Iterator[Removal]:
    for node, steps, pattern in graph.patterns:
        if not is_safe_pattern(pattern):
            yield node, str(steps[0])
    dialect = graph.dialect
    applied = dialect.assertions.union(dialect.applicators)
    always = _INERT | (_ALWAYS & applied)
    referred_to = {(each.parent, each.steps[0]) for stray in graph.strays for each in stray.lineage() if each.parent}
    for node in graph.nodes:
        if type(raw := node.raw) is dict and not always.issuperset(raw):
            for keyword in raw:
                if keyword in always:
                    continue
                if keyword in applied or keyword in ("$ref", "format"):
                    stays = _is_cheap_rule(keyword, raw, is_output=is_output)
                elif is_output:
                    stays = _is_ignored(keyword, raw, is_referred_to=(node, keyword) in referred_to)
                else:  # a model may learn from any word, but a host may take this one for another dialect's
                    stays = keyword not in APPLICATOR_KEYWORDS
                if not stays:
                    yield node, keyword
    for node in graph.references if dialect.ref_hides_siblings else ():
        # Ajv applies them all the same. MCP wants the root's `type`.
        siblings = CONSTRAINT_KEYWORDS if is_output else APPLICATOR_KEYWORDS | _COSTLY_ASSERTIONS
        hidden = siblings.intersection(node.raw) - ({"type"} if node is graph.root else set())
        yield from ((node, keyword) for keyword in hidden)


def _is_cheap_rule(keyword: str, raw: dict[str, Any], *, is_output: bool) -> bool:
    """SDKs compile every output schema as they list, and the older TypeScript client reads each as draft 7."""
    held = raw[keyword]
    match keyword:
        case "format":
            return type(held) is str and (held in _CHEAP_FORMATS or held not in _CHECKED_FORMATS)
        case "multipleOf":  # hosts divide floats, and so refuse 19.99 for 0.01
            return type(held) is int
        case "enum":
            return not is_output or bool(held)
        case "items":
            return not is_output or "prefixItems" not in raw
        case "contains":
            return not is_output or raw.get("minContains") != 0
        case "$ref":
            return not is_output or bool(_is_plain_pointer(held))
    return False


def _is_ignored(keyword: str, raw: dict[str, Any], *, is_referred_to: bool) -> bool:
    """Whether every SDK passes over this word in an output schema. Ajv looks for ids under any."""
    held = raw[keyword]
    if keyword == "nullable":
        return held is True and "type" in raw
    is_shelf = is_referred_to and keyword not in CONSTRAINT_KEYWORDS and keyword.isalpha() and keyword != "id"
    return (keyword in _ANNOTATIONS or keyword.startswith("x-") or is_shelf) and not (
        type(held) is dict
        and any(type(each) is dict and not _NAMING.isdisjoint(each) for level in levels(held) for each in level)
    )


def read_more_loosely(graph: Graph, *, is_output: bool) -> Iterator[Node]:
    """Where a host may ignore a keyword, which is as if it had been removed."""
    for node in graph.nodes:
        if "format" in node.constraints or (
            is_output and type(node.raw) is dict and not _LOOSER_FOR_AJV.isdisjoint(node.raw)
        ):
            yield node
