"""No false claim, and few unknowns. The judge of every claim is jsonschema-rs, on the schemas as they were written."""

import json
from collections import Counter
from random import Random

import jsonschema_rs
import pytest

from schemaward_worker.jobs.comparing import includes
from tests.support.edits import edited, rearranged
from tests.support.engines import vetted
from tests.support.generating import Schemas, value_for
from tests.support.schemas import DIALECTS, obj, real_schemas

TEXT = {"type": "string"}


def compared(old, new, **options):
    """None if the inspector refuses either."""
    plans = [vetted(each, ignore_ids=True, **options) for each in (new, old)]
    return None if any(isinstance(each, list) for each in plans) else includes(*plans, is_arguments=False)


def judge(schema):
    return jsonschema_rs.validator_for(schema, validate_formats=False).is_valid


def tree(**more):
    return obj(children={"type": "array", "items": {"$ref": "#"}}, **more)


def tagged(**kinds):
    return {"oneOf": [obj(["kind"], kind={"const": kind}, value=schema) for kind, schema in kinds.items()]}


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (obj(a=TEXT), obj(a=TEXT, b=TEXT) | {"additionalProperties": False}, "compatible"),
        (obj(a=TEXT, b=TEXT), obj(a=TEXT) | {"additionalProperties": False}, "breaking"),
        ({"type": "object"}, obj(b=TEXT), "breaking"),
        ({"enum": ["a", "b"]}, {"enum": ["a", "b", "c"]}, "compatible"),
        ({"enum": ["a", "b"]}, {"enum": ["a"]}, "breaking"),
        ({"type": ["string", "null"]}, {"anyOf": [TEXT, {"type": "null"}]}, "compatible"),
        (tree(n={"type": "integer"}), tree(n={"type": "number"}), "compatible"),
        (tree(n={"type": "number"}), tree(n={"type": "integer"}), "breaking"),
        (tagged(a=TEXT, b=TEXT), tagged(b=TEXT, a={}, c=TEXT), "compatible"),
        (tagged(a=TEXT, b=TEXT), tagged(a=TEXT, b=TEXT | {"maxLength": 9}), "breaking"),
        (TEXT | {"pattern": r"^[A-Z]{2}-\d{3,5}$"}, TEXT | {"maxLength": 8}, "compatible"),
        (TEXT | {"pattern": r"^[A-Z]{2}-\d{3,5}$"}, TEXT | {"maxLength": 7}, "breaking"),
        (TEXT | {"pattern": "^[a-f0-9]+$"}, TEXT | {"pattern": "^[a-f]+$"}, "breaking"),
        (TEXT | {"pattern": "^[a-f]+$"}, TEXT | {"pattern": "^[a-z]+$"}, "unknown"),
        (
            {"$schema": DIALECTS["draft4"], "minimum": 0, "exclusiveMinimum": True},
            {"exclusiveMinimum": 0},
            "compatible",
        ),
        ({"type": "integer"}, {"$schema": DIALECTS["draft4"], "type": "integer"}, "breaking"),
    ],
)
def test_verdicts(old, new, verdict):
    assert compared(old, new).verdict == verdict


def test_an_asserted_format_is_kept_to_in_an_example():
    old = obj(["at"], at=TEXT | {"format": "date-time"}, n={"type": "number"})
    found = compared(old, old | {"required": ["at", "n"]}, assert_formats=True)
    assert (json.loads(found.example), found.pointer) == ({"at": "2020-01-02T03:04:05Z"}, "/required")


def declares_keys(schema):
    return any(
        f'"{key}":' in json.dumps(schema) for key in ("properties", "required", "dependentRequired", "dependencies")
    )


def has_object(value):
    return "{" in json.dumps(value)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.programs
def test_no_claim_about_generated_pairs_is_false(dialect):
    random, counts = Random(dialect), Counter()
    for _ in range(500):
        old = Schemas(random, dialect).root()
        new = edited(random, old) if random.random() < 0.7 else Schemas(random, dialect).root()
        old, new = random.sample([old, new], 2)
        if (found := compared(old, new)) is None:
            continue
        counts[found.verdict] += 1
        takes_old, takes_new = judge(old), judge(new)
        if found.example:
            assert takes_old(example := json.loads(found.example)) and not takes_new(example), (old, new, example)
        for value in (
            value_for(random, each, each) for each in (old, new) for _ in range(20 * (found.verdict == "compatible"))
        ):
            # The next test has objects whose keys are known to be declared.
            if not (declares_keys(old) and has_object(value)):
                assert takes_new(value) or not takes_old(value), (old, new, value)
    assert min(counts["compatible"], counts["breaking"]) > 50


def declared_value(random, schema, root):
    """A value with only the keys that its own schema declares, where that is plain to see."""

    def trimmed(value, node):
        if not isinstance(node, dict) or not node.keys().isdisjoint(("$ref", "anyOf", "oneOf", "allOf")):
            return None if has_object(value) else value
        if isinstance(value, dict) and node.get("properties"):
            return {
                key: trimmed(each, node["properties"][key]) for key, each in value.items() if key in node["properties"]
            }
        if isinstance(value, list):
            return [trimmed(each, node.get("items", {})) for each in value]
        return {} if isinstance(value, dict) else value

    return trimmed(value_for(random, schema, root), schema)


@pytest.mark.programs
def test_edits_to_real_schemas_are_rightly_judged_and_seldom_unknown():
    random, counts = Random(1), Counter()
    for old in random.sample(real_schemas(), 1200):
        if (new := edited(random, old)) == old or (found := compared(old, new)) is None:
            continue
        counts[found.verdict] += 1
        takes_old, takes_new = judge(old), judge(new)
        if found.example:
            assert takes_old(example := json.loads(found.example)) and not takes_new(example), (old, new, example)
        for value in (declared_value(random, old, old) for _ in range(15 * (found.verdict == "compatible"))):
            assert takes_new(value) or not takes_old(value), (old, new, value)
    print(counts)
    assert counts["unknown"] <= 0.03 * counts.total() and min(counts["compatible"], counts["breaking"]) > 200


def test_a_schema_that_was_only_rearranged_is_compatible_both_ways():
    schemas = [each for each in Random(2).sample(real_schemas(), 400) if "#/properties" not in json.dumps(each)]
    found = [compared(*pair) for each in schemas for pair in ((each, rearranged(each)), (rearranged(each), each))]
    assert {each.verdict for each in found if each} == {"compatible"}
