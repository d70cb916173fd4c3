import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemaward_inspect.dialects import CONSTRAINT_KEYWORDS
from schemaward_inspect.dialects import DIALECTS as RECORDS
from schemaward_inspect.limits import SchemaLimits
from schemaward_inspect.schema import Plan, inspect_schema
from schemaward_inspect.tool import header_findings
from tests.support.engines import found, vetted
from tests.support.schemas import DIALECTS, ladder, nested, obj

POSITIONS = [
    (dialect, keyword, holds)
    for dialect in RECORDS
    for keyword, holds in {**dialect.applicators, **dialect.shelves}.items()
]


@pytest.mark.parametrize(("dialect", "keyword", "holds"), POSITIONS, ids=lambda each: getattr(each, "name", each))
def test_every_schema_position_is_walked(dialect, keyword, holds):
    for inner, code in (("$ref", "external_ref"), (dialect.id_keyword, "schema_id"), ("$dynamicRef", "dynamic_ref")):
        held, step = {"list": ([{inner: "x"}], "/0"), "map": ({"k": {inner: "x"}}, "/k")}.get(holds, ({inner: "x"}, ""))
        assert found({"$schema": dialect.uri, keyword: held}) == [(code, f"/{keyword}{step}/{inner}")]


@pytest.mark.parametrize(
    ("schema", "code", "pointer"),
    [
        ({"$ref": ""}, "external_ref", "/$ref"),
        ({"$ref": " #"}, "external_ref", "/$ref"),
        ({"$schema": DIALECTS["draft7"], "$ref": "#/x", "x": {}, "not": {"$ref": "y"}}, "external_ref", "/not/$ref"),
        ({"$recursiveAnchor": True}, "dynamic_ref", "/$recursiveAnchor"),
        ({"$ref": "#/$defs/gone"}, "unresolved_ref", "/$ref"),
        ({"$ref": "#/title", "title": "x"}, "unresolved_ref", "/$ref"),
        ({"$ref": "#/allOf/00", "allOf": [{}]}, "unresolved_ref", "/$ref"),
        ({"$ref": "#a", "default": {"$anchor": "a"}}, "unresolved_ref", "/$ref"),
        ({"$ref": "#a", "allOf": [{"$anchor": "a"}, {"$anchor": "a"}]}, "unresolved_ref", "/$ref"),
        ({"$ref": "#"}, "ref_cycle", "/$ref"),
        ({"$defs": {"unused": {"not": {"$ref": "#/$defs/unused"}}}}, "ref_cycle", "/$defs/unused/not/$ref"),
        ({"dependentSchemas": {"a": {"$ref": "#"}}}, "ref_cycle", "/dependentSchemas/a/$ref"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "unsupported_dialect", "/$schema"),
        ({"not": {"$schema": DIALECTS["draft7"]}}, "unsupported_dialect", "/not/$schema"),
        ({"minimum": "1"}, "invalid_schema", "/minimum"),
        ({"items": [{}]}, "invalid_schema", "/items"),
        ({"$ref": "#/default", "default": {"type": "int"}}, "invalid_schema", "/default/type"),
        ({"pattern": "(?>a)"}, "invalid_pattern", "/pattern"),
        ({"patternProperties": {"a/(": {}}}, "invalid_pattern", "/patternProperties/a~1("),
    ],
)
def test_findings_say_what_and_where(schema, code, pointer):
    assert found(schema) == [(code, pointer)]


@pytest.mark.parametrize(
    ("schema", "setting", "measured", "code"),
    [
        ({"title": "x" * 88}, "schema_bytes", 100, "too_large"),
        ({"pattern": "x" * 50}, "pattern_length", 50, "too_large"),
        ({"allOf": [{}] * 29}, "subschemas", 30, "too_many_subschemas"),
        (nested(9, lambda inner: {"items": inner}, {}), "schema_depth", 10, "too_deep"),
        (ladder(5), "cost", 127, "too_costly"),
    ],
)
def test_each_limit_holds_at_its_edge(schema, setting, measured, code):
    assert found(schema, **{setting: measured}) == []
    (finding,) = vetted(schema, **{setting: measured - 1})
    assert finding.code == code
    assert all(str(part) in finding.message for part in (measured, measured - 1, f"limits.{setting}"))


def test_width_is_not_cost():
    assert found(obj(**{f"p{number}": {"anyOf": [{}, {}]} for number in range(1000)}), cost=4) == []


def test_mutually_recursive_types_are_legal():
    node = {"anyOf": [{"$ref": f"#/$defs/t{number}"} for number in range(20)]}
    types = {f"t{number}": obj(kind={"const": number}, children={"items": {"$ref": "#"}}) for number in range(20)}
    assert found(node | {"$defs": types}) == []


def test_a_back_edge_does_not_hide_a_ladder():
    schema = ladder(18)
    schema["$defs"]["n18"] = {"items": {"$ref": "#/$defs/n0"}}
    assert found(schema) == [("too_costly", "")]


def test_any_depth_is_survived():
    (finding,) = inspect_schema(nested(100_000, lambda inner: {"not": inner}, {}), SchemaLimits(schema_depth=10**6))
    assert finding.code == "too_deep"


def test_wording_order_and_names_do_not_change_a_plan():
    one = {"title": "a", "properties": {"x": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"type": "string", "default": ""}}}
    other = {
        "$schema": DIALECTS["draft7"],
        "definitions": {"B": {"type": "string"}},
        "properties": {"x": {"$ref": "#/definitions/B"}},
    }
    assert vetted(one).text == vetted(other).text


@pytest.mark.parametrize(
    ("schema", "code"),
    [
        ({"nullable": True}, "nullable"),
        ({"default": [{"$ref": "x"}]}, "ref_in_data"),
        ({"dependencies": {}}, "ignored_keyword"),
    ],
)
def test_warnings_never_refuse(schema, code):
    assert [each.code for each in vetted(schema).graph.warnings] == [code]


def header(name, kind="string"):
    return {"type": kind, "x-mcp-header": name}


@pytest.mark.parametrize(
    ("schema", "pointers"),
    [
        (obj(a=header("Region"), b=obj(c=header("N", "integer")), d=header("On", "boolean")), []),
        (obj(a=header("A\r\nB"), b=header(""), c=header(1)), [f"/properties/{key}" for key in "abc"]),
        (obj(a=header("X"), b=header("x")), ["/properties/b"]),
        (obj(a=header("X", "number")), ["/properties/a"]),
        (obj(a={"items": header("X")}), ["/properties/a/items"]),
        (obj() | {"allOf": [obj(a=header("X"))]}, ["/allOf/0/properties/a"]),
        (obj(a={"$ref": "#/$defs/h"}) | {"$defs": {"h": header("X")}}, ["/$defs/h"]),
    ],
)
def test_headers(schema, pointers):
    assert [each.pointer for each in header_findings(vetted(schema).graph)] == [f"{at}/x-mcp-header" for at in pointers]


_KEYWORDS = sorted({*CONSTRAINT_KEYWORDS, "$ref", "$defs", "$id", "id", "$anchor", "$schema", "default"})
_WORDS = st.sampled_from([*_KEYWORDS, *DIALECTS.values(), "#", "#/not", "#/allOf/0", "#/$defs/not", "#not", "object"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text() | _WORDS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYWORDS) | st.text(), inner, max_size=5)
    ),
)


@given(ANY_JSON, st.booleans())
@settings(max_examples=500)
def test_any_json_gets_a_plan_or_findings(value, ignore_ids):
    for outcome in (inspect_schema(json.loads(json.dumps(value)), SchemaLimits()), vetted(value, ignore_ids)):
        if isinstance(outcome, Plan):
            assert isinstance(json.loads(outcome.text), dict | bool)
        else:
            assert outcome
            assert all((each.pointer + each.message).isprintable() for each in outcome)
