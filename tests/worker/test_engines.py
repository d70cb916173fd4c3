import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemaward_worker.engines.fast import FastValidator
from schemaward_worker.engines.validators import Validator, ValidatorCache
from tests.support.engines import compiled, passes, vetted
from tests.support.schemas import DIALECTS, nested, obj, real_schemas


@pytest.mark.programs
def test_the_fast_tier_takes_the_real_schemas():
    plans = [plan.text for plan in map(vetted, real_schemas()) if not isinstance(plan, list)]
    assert len(plans) > 3000
    assert all(Validator(plan).fast for plan in set(plans))


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"multipleOf": 0.01}, [19.99, 0.07, 1e300, 10**400, -4.35], [19.995, 1e-9]),
        ({"multipleOf": 3}, [3e22, 9007199254740993], [1e22, 9007199254740992]),
        ({"maximum": 9007199254740992.0}, [9007199254740992, True], [9007199254740993, 10**400]),
        ({"minimum": 10**400}, [10**400, "x"], [1e308]),
        ({"type": "integer"}, [1.0, 1e300, -0.0], [True, 1.5, "1"]),
        ({"$schema": DIALECTS["draft4"], "type": "integer"}, [1], [1.0]),
        ({"enum": [1, [False], {"a": 0}]}, [1.0, [False], {"a": -0.0}], [True, [0], {"a": False}, "1"]),
        (
            {"uniqueItems": True},
            [[1, True, "1", [1], [True]], [{}, []], ["true", True]],
            [[{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]],
        ),
        ({"oneOf": [{"const": "a", "title": "A"}, {"type": "string", "const": "b"}]}, ["a", "b"], ["c", ["a"], None]),
        ({"oneOf": [{"const": "a"}, {"const": "a"}, {"const": "b"}]}, ["b"], ["a"]),
        ({"anyOf": [{"const": "a", "type": "null"}, {"const": "b"}]}, ["b"], ["a", None]),
        ({"anyOf": [{"const": "a", "minLength": 2}, {"const": "b"}]}, ["b"], ["a"]),
        ({"pattern": "^\\-.$"}, ["-😀"], ["-ab"]),
        ({"$schema": DIALECTS["draft2019-09"], "contains": {}, "unevaluatedItems": False}, [1], [[1]]),
        ({"contains": {}, "unevaluatedItems": False}, [[1]], [[]]),
        ({"maxLength": 1}, ["😀", "\ud83d"], ["e\u0301"]),
        ({"required": ["b"], "properties": {"a": {}}, "additionalProperties": False}, [1], [{}, {"b": 1}]),
        ({"contentEncoding": "base64", "contentMediaType": "application/json", "format": "email"}, ["{"], []),
        ({"propertyNames": {"pattern": "^\\w$"}}, [{"a": 1}], [{"é": 1}, {"a\n": 1}]),
        ({"patternProperties": {"^\\d$": True}, "unevaluatedProperties": False}, [{"1": 1}], [{"٣": 1}, {"1\n": 1}]),
        (nested(60, lambda inner: {"items": inner}, {"type": "null"}), [nested(60, core=None)], [nested(60)]),
        (nested(31, lambda inner: {"anyOf": [False, {"not": inner}]}, {"type": "null"}), [1], [None]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_tier_is_exact(schema, good, bad):
    assert [passes(schema, value) for value in good + bad] == [True] * len(good) + [False] * len(bad)


def test_a_value_is_never_written_to():
    value = {}
    assert passes(obj(a={"default": 1}), value)
    assert value == {}


def with_text(text):
    held = {"enum": [text, 1], "pattern": "".join(f"\\u{{{ord(char):x}}}" for char in text), "description": text}
    return obj([text], **{text: {"$ref": "#/$defs/x"}}) | {
        "$defs": {"x": held | {"not": {"const": [text]}}},
        "dependentRequired": {text: [text]},
        "dependentSchemas": {text: {"propertyNames": {"const": text}}},
        "additionalProperties": False,
    }


@given(st.text() | st.sampled_from(['");import os#', "{variable}", "{0.__class__}", "\\", "'''\n", "\0", "k0", "%s"]))
@settings(max_examples=200)
def test_no_text_from_a_schema_reaches_the_generated_code(text):
    validator = compiled(with_text(text))
    assert FastValidator(validator.root).source == FastValidator(compiled(with_text("a")).root).source
    assert validator.first_fault({text: text}) is None
    assert validator.first_fault({text: 2}).path == (text,)


def test_the_cache_is_bounded_and_keeps_what_is_used():
    cache = ValidatorCache()
    favourite = cache.add(b"true")
    for number in range(1500):
        cache.add(b'{"const":%d}' % number)
        assert cache.get(b"true") is favourite
        cache.trim()
    assert (len(cache), cache.get(b'{"const":0}')) == (1024, None)


def tree(depth, leaf):
    return nested(depth, lambda inner: {"args": [inner, {}]}, leaf)


@pytest.mark.parametrize("inexact", [{}, {"multipleOf": 0.1}], ids=["native", "not native"])
@pytest.mark.parametrize("closed", [{}, {"unevaluatedProperties": False}], ids=["open", "closed"])
@pytest.mark.parametrize("union", ["allOf", "anyOf", "oneOf"])
def test_recursion_that_branches_is_not_exponential_and_keeps_to_the_stack(ward, union, closed, inexact):
    def branch(**more):
        return {"properties": {"args": {"items": {"$ref": "#/$defs/n0"}}, "n": {"type": "number"} | inexact}, **more}

    chain = {f"n{number}": {"$ref": f"#/$defs/n{number + 1}"} for number in range(40)}
    second = branch() if union == "allOf" else branch(**{"not": {}})
    schema = {"$ref": "#/$defs/n0", "$defs": chain | {"n40": {union: [second, branch()]} | closed}}
    assert [ward.validate(schema, tree(31, {"n": n}))["verdict"] for n in (1, "x")] == ["valid", "invalid"]
    assert ward.validate(schema, tree(31, {"n": "x"}))["violations"]


@pytest.mark.parametrize("padding", [0, 3000], ids=["small", "large"])
@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ('{"a":1,"\\u0061":2}', "malformed"),
        *((number, "malformed") for number in ("1e400", "-1E+999", "9" * 250 + "e99", "NaN", "Infinity")),
        ("1" * 5000, "too_large"),
        ("[" * 64 + "]" * 64, "too_large"),
        ("[" * 63 + "]" * 63, "valid"),
        *((text, "valid") for text in ('"\\ud83d"', '"1e400,"', "1e308", str(2**53), '{"\\ud83d":1}')),
        *(
            (text, "invalid")
            for text in ('"\\ud83d1234567"', '{"\\ud83d":"x"}', str(10**23), "[1e23,99999999999999991611392]")
        ),
    ],
    ids=lambda value: value[:20],
)
def test_large_and_small_bodies_are_read_by_the_same_rules(ward, text, verdict, padding):
    item = {"maxLength": 7, "additionalProperties": {"type": "integer"}, "uniqueItems": True, "not": {"const": 10**23}}
    body = f'{{"schema":{json.dumps({"items": item})},"instance":[{"null," * padding}{text}]}}'
    assert ward.ask("POST", "/v1/validate", body.encode())["verdict"] == verdict


def test_each_tier_takes_its_share(start):
    ward, closed = start(), {"unevaluatedItems": False}
    for schema, value, tier in (
        ({}, [1], "fast"),
        ({}, [1] * 9000, "native"),
        (closed | {"multipleOf": 0.1}, [], "reference"),
    ):
        assert (ward.validate(schema, value)["allow"], ward.metric("validations_total", tier=tier)) == (True, 1)
