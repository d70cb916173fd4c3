"""Finds what has no effect in a rule's schema. JSON Schema ignores it, and so would drop the limit in silence."""

from .dialects import FORMATS, JUDGES
from .graph import Graph
from .text import quoted

_HARMLESS = ("$schema", "$ref", "$anchor", "$comment", "title", "description", "$defs", "definitions")


def first_slip(graph: Graph) -> str | None:
    known = {*graph.dialect.assertions, *graph.dialect.applicators, *_HARMLESS, "format"}
    for schema in (each.raw for each in graph.nodes if type(each.raw) is dict):
        types = schema.get("type", [])
        types = {types} if type(types) is str else set(types)
        for keyword in schema:
            if keyword not in known:
                return f"{quoted(keyword)} is no keyword that limits a value; check its spelling"
            if keyword == "format" and schema[keyword] not in FORMATS:
                return f"{quoted(schema[keyword])} is no format; those are {', '.join(sorted(FORMATS))}"
            if types and types.isdisjoint(JUDGES.get(keyword, types)):
                return f"{keyword} has no effect on a value of type {' or '.join(sorted(types))}"
    return None
