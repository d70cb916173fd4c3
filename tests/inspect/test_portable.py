"""The portable form of an input schema: it only loosens, and it stays in the subset."""

import json
from collections import Counter
from random import Random

import pytest

from schemaward_inspect.canonical import compact
from schemaward_inspect.tool import mirrored_arguments
from tests.support.engines import compiled, shown_tool
from tests.support.generating import Schemas, value_for
from tests.support.schemas import DIALECTS, obj, real_listings, tool

SUBSET = {"type", "title", "description", "default", "enum", "format", "pattern", "anyOf", "items", "x-mcp-header"}
SUBSET |= {"properties", "required", "additionalProperties", "minimum", "maximum"}
SUBSET |= {end + what for end in ("min", "max") for what in ("Length", "Items", "Properties")}
TEXT, WHOLE, NULL = ({"type": name} for name in ("string", "integer", "null"))
CLOSED = {"additionalProperties": False}
RULE = "Must also satisfy this JSON Schema: "


def portable(schema):
    listed = shown_tool(tool("t", schema), "portable")
    return listed and listed["inputSchema"]


def assert_in_subset(shown, original):
    assert shown["type"] == "object" and "properties" in shown and not shown.keys() & {"anyOf", "enum"}
    assert len(compact(shown)) <= max(3 * len(compact(original)), 16 << 10)
    assert b'"$ref":' not in compact(shown)
    schemas = [shown]
    for each in schemas:
        assert each.keys() <= SUBSET and type(each.get("type", "")) is str
        assert each.get("type") != "array" or "items" in each
        assert all(type(choice) is str for choice in each.get("enum", ()))
        assert set(each.get("required", ())) <= each.get("properties", {}).keys()
        schemas += [*each.get("properties", {}).values(), *each.get("anyOf", ())]
        schemas += [each[key] for key in ("items", "additionalProperties") if type(each.get(key, True)) is not bool]
        assert type(each.get("items", {})) is dict


def compare(random, schema, tally, values):
    if shown := portable(schema):
        assert_in_subset(shown, schema)
        original, looser = compiled(schema, ignore_ids=True), compiled(shown, subschemas=10**6)
        for value in (value_for(random, schema, schema) for _ in range(values)):
            if type(value) is dict:
                verdicts = not original.first_fault(value), not looser.first_fault(value)
                assert verdicts != (True, False), json.dumps([schema, shown, value])
                tally[verdicts] += 1


class Objects(Schemas):
    """Rich in what must be merged."""

    def __init__(self, random, dialect):
        super().__init__(random, dialect)
        self.keywords += ["properties", "additionalProperties", "anyOf", "oneOf", "allOf", "required", "$ref"] * 3

    def some(self, choices):
        return super().some(choices[:4] if "ab" in choices else choices)


@pytest.mark.parametrize("count", [40, pytest.param(600, marks=pytest.mark.programs)])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_it_accepts_whatever_the_original_does(dialect, count):
    random, tally = Random(dialect), Counter()
    for number in range(count):
        schemas = (Schemas, Objects)[number % 2](random, dialect)
        schema = schemas.root() | {"type": "object"}
        compare(random, schema | (obj(["q"], q=schemas.object(3)) if number % 3 else {}), tally, 25)
    assert len(tally) == 3


@pytest.mark.programs
def test_real_tools_are_only_loosened():
    random, tally = Random(1), Counter()
    for listing in real_listings().values():
        for each in json.loads(listing)["tools"]:
            compare(random, each["inputSchema"], tally, 10)
    assert tally[False, True] < tally[False, False] / 20 and tally[True, True] > 10_000


@pytest.mark.parametrize(
    ("schema", "shown"),
    [
        (
            {"type": ["string", "null"], "maxLength": 3, "description": "A."},
            {"anyOf": [TEXT | {"maxLength": 3}, NULL], "description": "A."},
        ),
        ({"enum": ["a", None]}, {"anyOf": [TEXT | {"enum": ["a"]}, NULL]}),
        ({"oneOf": [{"const": "a"}, {"anyOf": [{"const": "b"}]}]}, TEXT | {"enum": ["a", "b"]}),
        ({"enum": [1, 2]}, WHOLE | {"description": RULE + '{"enum":[1,2]}'}),
        ({"allOf": [{"type": "number", "minimum": 1}, WHOLE | {"minimum": 2}]}, WHOLE | {"minimum": 2}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        (
            {"type": "array", "prefixItems": [TEXT], "items": False},
            {"type": "array", "items": TEXT, "maxItems": 1}
            | {"description": RULE + '{"items":false,"prefixItems":[{"type":"string"}]}'},
        ),
        (obj(a=True, b=False), obj(a={}, b={"description": "No value is allowed here."})),
        (TEXT | {"examples": ["a"]}, TEXT | {"description": 'Also: {"examples":["a"]}'}),
        ({"default": {"$ref": "x"}}, {"description": 'Also: {"default":{"$ref":"x"}}'}),
        ({"$ref": "#/$defs/a", "description": "Here."}, TEXT | {"description": "Here. There."}),
        ({"$ref": "#"}, {"type": "object", "description": "Recursive: it has the same form as a value that holds it."}),
    ],
)
def test_what_becomes_of_a_property(schema, shown):
    assert portable(obj(q=schema) | {"$defs": {"a": TEXT | {"description": "There."}}}) == obj(q=shown)


def test_a_union_at_the_root_lists_its_branches_properties():
    by_id = obj(["kind", "id"], kind={"const": "id"}, id=WHOLE | {"description": "Which.", "minimum": 1})
    by_name = obj(["kind"], kind={"const": "name"}, name=TEXT)
    shown = portable({"type": "object", "oneOf": [by_id | CLOSED, by_name]})
    assert shown.pop("description").startswith(RULE + '{"oneOf":')
    hint = {"description": 'Which. Its type is integer. Where it applies: {"minimum":1}'}
    assert shown == obj(["kind"], kind=TEXT | {"enum": ["id", "name"]}, id=hint, name=TEXT)


def test_an_argument_that_a_framework_cannot_name_is_told_in_prose():
    shown = portable(obj(["_id"], _id=TEXT, a=obj(_id=TEXT)) | CLOSED)
    told = RULE + '{"properties":{"_id":{"type":"string"}},"required":["_id"]}'
    assert shown == obj(a=obj(_id=TEXT)) | {"description": told}


def test_headers_are_neither_repeated_nor_cut_off():
    deep = TEXT | {"x-mcp-header": "Deep"}
    for _ in range(30):
        deep = obj(a=deep) | {"type": ["object", "null"]}
    schema = obj(r=TEXT | {"x-mcp-header": "Region"}, again={"$ref": "#/properties/r"}, deep=deep)
    shown = portable(schema)
    assert mirrored_arguments(shown) == mirrored_arguments(schema)
    assert compact(shown).count(b"x-mcp-header") == 2
    assert portable(shown)
