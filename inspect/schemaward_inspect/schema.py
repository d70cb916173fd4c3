"""The inspector's entry point for one schema."""

from typing import Any

from msgspec import Struct

from .canonical import compact
from .dialects import DRAFT_2020, dialect_named
from .findings import Finding, finding
from .graph import Graph
from .ids import drop_ids, refuse_ids
from .limits import SchemaLimits
from .measure import measure
from .nullable import admit_null
from .plan import Origins, write_plan
from .shapes import nesting, type_name
from .text import Step, quoted
from .walker import walk


class Plan(Struct, frozen=True):
    """`text` is all that an engine gets. `graph` locates the parts of the original, which has `size` bytes."""

    text: bytes
    origins: Origins
    graph: Graph
    size: int


class Reading(Struct, frozen=True, array_like=True):
    """The operator's choices about what a schema means."""

    # Removes harmless ids, from the schema itself.
    ignore_ids: bool = False
    default_dialect: str = DRAFT_2020.uri
    assert_formats: bool = False
    # True in a tool or a form.
    admits_nullable: bool = False


_AS_SPECIFIED = Reading()


def inspect_schema(
    schema: Any, limits: SchemaLimits, *, at: tuple[Step, ...] = (), reading: Reading = _AS_SPECIFIED
) -> Plan | list[Finding]:
    """A plan, or at least one finding, for any JSON value."""
    if type(schema) is not dict and type(schema) is not bool:
        return [finding("not_a_schema", at, got=type_name(schema))]
    if (depth := nesting(schema)) > limits.nesting:
        return [finding("nesting", at, measured=depth, limit=limits.nesting)]
    try:
        return _inspect(schema, limits, at, reading)
    except RecursionError:  # from the JSON encoder, when schema_depth is raised beyond its reach
        return [finding("unreadably_deep", at)]


def _inspect(schema: Any, limits: SchemaLimits, at: tuple[Step, ...], reading: Reading) -> Plan | list[Finding]:
    if (size := len(compact(schema))) > limits.schema_bytes:
        return [finding("schema_bytes", at, measured=size, limit=limits.schema_bytes)]
    uri = schema.get("$schema", reading.default_dialect) if type(schema) is dict else reading.default_dialect
    if (dialect := dialect_named(uri)) is None:
        return [finding("unknown_dialect", (*at, "$schema"), uri=quoted(uri))]
    graph = Graph(schema, dialect, at)
    walk(graph, limits, assert_formats=reading.assert_formats)
    if reading.admits_nullable:
        admit_null(graph)
    (drop_ids if reading.ignore_ids else refuse_ids)(graph)
    if len(graph.nodes) <= limits.subschemas:
        measure(graph, limits)
    return graph.findings or Plan(*write_plan(graph), graph, size)
