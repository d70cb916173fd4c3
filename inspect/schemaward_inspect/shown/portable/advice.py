"""Finds what in an input schema is known to cost some framework or provider a server's tools."""

import re
from collections.abc import Iterator
from typing import Any

from ...findings import Finding, finding
from ...graph import IN_PLACE, Graph, Node
from ...shapes import levels
from .merging import choices_of

_DATA = ("default", "examples", "example", "enum", "const")
# LlamaIndex makes each argument a field of a pydantic model, which cannot have these names.
_is_reserved = re.compile(r"_|model_(config|dump|dump_json|validate|validate_json|validate_strings)\Z").match


def not_portable(graph: Graph) -> Iterator[Finding]:
    for node in graph.nodes:
        for steps, what in _faults(node):
            yield finding("not_portable", [*node.path(), *steps], what=what)


def is_unlistable(name: str, *, is_root: bool) -> bool:
    """LangChain takes a property named `$ref` for a reference."""
    return name == "$ref" or (is_root and bool(_is_reserved(name)))


def holds_reference(data: Any) -> bool:
    return any(type(each) is dict and "$ref" in each for level in levels(data) for each in level)


def _faults(node: Node) -> Iterator[tuple[list[str], str]]:
    raw = node.raw
    if type(raw) is bool:
        if node.steps[0] != "additionalProperties":
            yield [], "a boolean sub-schema"
        return
    for keyword, held in raw.items():
        if keyword == "$ref":
            yield [keyword], "a reference"
        elif not node.parent and (keyword in IN_PLACE or keyword in ("enum", "const")):
            yield [keyword], "a union or condition at the root"
        elif keyword == "type" and type(held) is list:
            yield [keyword], "a list of types"
        elif keyword == "prefixItems" or (keyword == "items" and type(held) is list):
            yield [keyword], "a tuple"
        elif keyword == "enum" and any(type(each) is not str for each in choices_of(node) or ()):
            yield [keyword], "an enum of anything but strings"
        elif keyword in _DATA and holds_reference(held):
            yield [keyword], "data with a key named $ref"
        elif keyword == "properties":
            names = (name for name in held if is_unlistable(name, is_root=not node.parent))
            yield from (([keyword, name], "a property of this name") for name in names)
    if raw.get("type") == "array" and "items" not in raw and "prefixItems" not in raw:
        yield [], "an array without items"
