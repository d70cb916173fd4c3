"""Each supported dialect as one record of data."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Holds = Literal["one", "list", "map", "one or list"]


class Dialect(Struct, frozen=True):
    name: str
    uri: str
    applicators: Mapping[str, Holds]
    assertions: frozenset[str]
    # Schema positions that apply to no value unless a reference points there.
    shelves: Mapping[str, Holds]
    id_keyword: str = "$id"
    has_anchors: bool = False
    metaschema_covers_defs: bool = False
    ref_hides_siblings: bool = True
    boolean_bounds: bool = False
    literal_integers: bool = False
    contains_evaluates: bool = False


_COMMON: dict[str, Holds] = {
    "allOf": "list",
    "anyOf": "list",
    "oneOf": "list",
    "not": "one",
    "properties": "map",
    "patternProperties": "map",
    "additionalProperties": "one",
}
_OLD_TUPLES: dict[str, Holds] = {"items": "one or list", "additionalItems": "one"}
_SINCE_6: dict[str, Holds] = {"contains": "one", "propertyNames": "one"}
_SINCE_7: dict[str, Holds] = {**_SINCE_6, "if": "one", "then": "one", "else": "one"}
_SINCE_2019: dict[str, Holds] = {
    **_SINCE_7,
    "dependentSchemas": "map",
    "unevaluatedItems": "one",
    "unevaluatedProperties": "one",
}

DRAFT_4 = Dialect(
    name="draft 4",
    uri="http://json-schema.org/draft-04/schema",
    applicators={**_COMMON, **_OLD_TUPLES, "dependencies": "map"},
    assertions=frozenset(
        {"type", "enum", "required", "pattern", "uniqueItems", "multipleOf"}
        | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
        | {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
    ),
    shelves={"definitions": "map", "$defs": "map"},
    id_keyword="id",
    boolean_bounds=True,
    literal_integers=True,
)
DRAFT_6 = Dialect(
    name="draft 6",
    uri="http://json-schema.org/draft-06/schema",
    applicators={**DRAFT_4.applicators, **_SINCE_6},
    assertions=DRAFT_4.assertions | {"const"},
    shelves=DRAFT_4.shelves,
)
DRAFT_7 = replace(
    DRAFT_6,
    name="draft 7",
    uri="http://json-schema.org/draft-07/schema",
    applicators={**DRAFT_4.applicators, **_SINCE_7},
)
DRAFT_2019 = Dialect(
    name="2019-09",
    uri="https://json-schema.org/draft/2019-09/schema",
    applicators={**_COMMON, **_OLD_TUPLES, **_SINCE_2019},
    assertions=DRAFT_7.assertions | {"dependentRequired", "minContains", "maxContains"},
    shelves={**DRAFT_7.shelves, "dependencies": "map", "contentSchema": "one"},
    has_anchors=True,
    metaschema_covers_defs=True,
    ref_hides_siblings=False,
)
DRAFT_2020 = replace(
    DRAFT_2019,
    name="2020-12",
    uri="https://json-schema.org/draft/2020-12/schema",
    applicators={**_COMMON, **_SINCE_2019, "prefixItems": "list", "items": "one"},
    contains_evaluates=True,
)

DIALECTS = (DRAFT_2020, DRAFT_2019, DRAFT_7, DRAFT_6, DRAFT_4)
CONSTRAINT_KEYWORDS = frozenset(keyword for each in DIALECTS for keyword in (*each.applicators, *each.assertions))
APPLICATOR_KEYWORDS = frozenset(keyword for each in DIALECTS for keyword in each.applicators)
# The kinds of value that each keyword of a plan judges, where that is not all.
JUDGES = {
    keyword: kinds
    for kinds, keywords in (
        (("integer", "number"), "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf integerLiteral"),
        (("string",), "minLength maxLength pattern format"),
        (("array",), "minItems maxItems uniqueItems contains minContains maxContains"),
        (("array",), "prefixItems items unevaluatedItems"),
        (("object",), "minProperties maxProperties required dependentRequired dependentSchemas propertyNames"),
        (("object",), "properties patternProperties additionalProperties unevaluatedProperties"),
    )
    for keyword in keywords.split()
}
# The formats that the specification defines.
FORMATS = frozenset(
    {"date-time", "date", "time", "duration", "email", "idn-email", "hostname", "idn-hostname", "ipv4", "ipv6", "uuid"}
    | {"uri", "uri-reference", "iri", "iri-reference", "uri-template", "json-pointer", "relative-json-pointer", "regex"}
)

_BY_URI = {
    f"{scheme}://{dialect.uri.partition('://')[2]}{end}": dialect
    for dialect in DIALECTS
    for scheme in ("http", "https")
    for end in ("", "#")
}


def dialect_named(uri: object) -> Dialect | None:
    return _BY_URI.get(uri) if isinstance(uri, str) else None
