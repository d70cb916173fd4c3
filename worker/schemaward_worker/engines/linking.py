"""Readies a plan for the Python tiers: references become their targets, and operands objects that test values."""

import json
from typing import Any, NamedTuple

from schemaward_inspect.text import Step

from .formats import Format
from .patterns import Pattern
from .values import Choices, Multiples

Linked = dict[str, Any] | bool

# Cheap keywords come first. A union of recursive types then drops a wrong branch before descending into it, and a
# length limit is applied before a pattern.
_ORDER = (
    *("type", "integerLiteral", "const", "enum"),
    *("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("format", "pattern"),
    *("minItems", "maxItems", "minProperties", "maxProperties", "required", "dependentRequired"),
    *("properties", "patternProperties", "additionalProperties", "propertyNames"),
    *("prefixItems", "items", "contains", "minContains", "maxContains", "uniqueItems"),
    *("$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"),
    *("unevaluatedProperties", "unevaluatedItems"),
)
_RANK = {keyword: rank for rank, keyword in enumerate(_ORDER)}
LISTS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
MAPS = frozenset({"properties", "patternProperties", "dependentSchemas"})
SINGLES = frozenset(
    {"additionalProperties", "propertyNames", "items", "contains", "not", "if", "then", "else"}
    | {"unevaluatedProperties", "unevaluatedItems"}
)


class Fault(NamedTuple):
    """`value`, at `path`, fails `keyword` of `schema`. `key` is the member at fault, where the engine knows it."""

    path: tuple[Step, ...]
    keyword: str
    schema: Any
    value: Any
    key: str | None = None


def link(plan: bytes, patterns: dict[str, Pattern], definitions: dict[str, Linked] | None = None) -> Linked:
    """`patterns` gets each pattern, by its source, and `definitions` each target of a reference."""
    root = json.loads(plan)
    linker = _Linker(root.pop("$defs", {}) if type(root) is dict else {}, patterns)
    if definitions is not None:
        definitions.update(linker.targets)
    return linker.run(root)


def paths_in_plan(root: Linked, definitions: dict[str, Linked]) -> dict[int, tuple[Step, ...]]:
    """By the `id` of each sub-schema."""
    found: list[tuple[Any, tuple[Step, ...]]] = [(root, ()), *((v, ("$defs", k)) for k, v in definitions.items())]
    for node, path in found:
        for keyword, held in node.items() if type(node) is dict else ():
            if keyword in SINGLES:
                found.append((held, (*path, keyword)))
            elif keyword in LISTS or keyword in MAPS:
                pairs = enumerate(held) if keyword in LISTS else held.items()
                found += ((each, (*path, keyword, getattr(key, "source", key))) for key, each in pairs)
    return {id(node): path for node, path in found if type(node) is dict}


def is_additional(schema: dict[str, Any], key: str) -> bool:
    return key not in schema.get("properties", ()) and not any(
        pattern.search(key) for pattern in schema.get("patternProperties", ())
    )


class _Linker:
    def __init__(self, definitions: dict[str, Any], patterns: dict[str, Pattern]) -> None:
        self.definitions = definitions
        self.targets: dict[str, dict[str, Any]] = {name: {} for name in definitions}
        self.unlinked = [(definitions[name], target) for name, target in self.targets.items()]
        self.patterns = patterns

    def run(self, root: Any) -> Linked:
        linked = self.child(root)
        for plan, node in self.unlinked:
            for keyword in sorted(plan, key=_RANK.__getitem__):
                node[keyword] = self.operand(keyword, plan[keyword])
        return linked

    def child(self, plan: Any) -> Linked:
        if type(plan) is bool:
            return plan
        node: dict[str, Any] = {}
        self.unlinked.append((plan, node))
        return node

    def pattern(self, source: str) -> Pattern:
        if source not in self.patterns:
            self.patterns[source] = Pattern(source)
        return self.patterns[source]

    def is_tag(self, plan: Any) -> bool:
        """Whether a property looks like the one that tells a union's branches apart."""
        if type(plan) is dict and "$ref" in plan:
            plan = self.definitions[plan["$ref"].rpartition("/")[2]]
        return type(plan) is bool or "const" in plan or "enum" in plan

    def operand(self, keyword: str, held: Any) -> Any:
        if keyword in SINGLES:
            return self.child(held)
        if keyword in LISTS:
            return [self.child(each) for each in held]
        match keyword:
            case "type":
                return held if type(held) is list else [held]
            case "properties" | "dependentSchemas":
                return {name: self.child(held[name]) for name in sorted(held, key=lambda n: not self.is_tag(held[n]))}
            case "patternProperties":
                return {self.pattern(source): self.child(each) for source, each in held.items()}
            case "$ref":
                return self.targets[held.rpartition("/")[2]]
            case "pattern":
                return self.pattern(held)
            case "format":
                return Format(held)
            case "enum":
                return Choices(held)
            case "const":
                return Choices([held])
            case "multipleOf":
                return Multiples(held)
        return held
