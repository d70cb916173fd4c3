import json
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemaward_worker.engines.fast import FastValidator
from schemaward_worker.engines.patterns import Pattern
from schemaward_worker.engines.validators import Validator, ValidatorCache
from tests.support.engines import compiled, passes, vetted
from tests.support.schemas import DIALECTS, nested, obj, real_schemas


def test_the_fast_tier_takes_the_real_schemas():
    plans = [plan.text for plan in map(vetted, real_schemas()) if not isinstance(plan, list)]
    assert len(plans) > 3000
    assert {Validator(plan).tier for plan in set(plans)} == {"fast"}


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
def test_both_tiers_are_exact(schema, good, bad):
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


PATTERNS = [
    *(
        "^.$",
        "^..$",
        "^\\S+$",
        "^\\W$",
        "\\p{L}",
        "^\\P{L}$",
        "\\p{Cs}",
        "^[^\\p{Cs}]+$",
        "\\p{Co}",
        "\\ud83d",
        "\ud83d",
    ),
    *(
        "^[\\ud800-\\udfff]$",
        "^[\\u0000-\\uffff]+$",
        "^[^\\ud800-\\udbff]+$",
        "^[\\u{e000}-\\u{10ffff}]$",
        "^\\ud83d\\ude00$",
    ),
    *(
        "^\\s$",
        "^\\d+$",
        "\\bé",
        "^a$",
        "^(?<n>a)\\k<n>$",
        "(?<!a)b",
        "^[^]$",
        "^\\-.$",
        "^\\-..$",
        "^a{,2}$",
        "^[\\w-.]+$",
    ),
]
TEXTS = [
    "",
    "a",
    "aa",
    "a\n",
    "ab",
    "é",
    "٣",
    "\ufeff",
    "\x85",
    "\u2028",
    "😀",
    "\ud83d",
    "\ude00",
    "a\ud83d",
    "\ue000",
    "-a",
    "a{,2}",
]


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_patterns_agree_with_javascript():
    script = """
        const [patterns, texts] = JSON.parse(require("fs").readFileSync(0, "utf8"));
        const compile = (p) => { try { return new RegExp(p, "u") } catch { return new RegExp(p) } };
        console.log(JSON.stringify(patterns.map((p) => texts.filter((t) => compile(p).test(t)))));
    """
    output = subprocess.check_output(["node", "-e", script], input=json.dumps([PATTERNS, TEXTS]).encode())
    ours = {source: list(filter(Pattern(source).search, TEXTS)) for source in PATTERNS}
    assert ours == dict(zip(PATTERNS, json.loads(output), strict=True))
