"""Whatever passes also fits its schema as other servers read it: ignoring letter case, or with exact decimals."""

import json
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from random import Random

import jsonschema
import jsonschema_rs
import pytest

from schemaward_inspect.limits import SchemaLimits
from schemaward_worker.jobs.checks import Checker
from schemaward_worker.jobs.meter import Meter
from schemaward_worker.jobs.reading import LARGE_BYTES
from schemaward_worker.jsontext.decoding import UnreadableError
from schemaward_worker.protocol.budget import Budget
from schemaward_worker.protocol.frames import CheckArguments, CheckValue, Rules, Valid
from tests.support.engines import vetted
from tests.support.generating import value_for
from tests.support.schemas import obj, real_schemas

BUDGET, CHECKER = Budget(5000, 0, 5000, 5000), Checker(1 << 30)
INTEGER = {"type": "integer"}
# What makes each tier decide: nothing, a large value, or a keyword that the other two lack.
TIERS = {
    "fast": ({}, ""),
    "native": ({}, "x" * LARGE_BYTES),
    "reference": ({"unevaluatedProperties": True, "allOf": [obj(z={"multipleOf": 0.5})]}, ""),
}


def checked(schema, text, **options):
    job = CheckArguments(text.encode(), BUDGET, 64, vetted(schema).text, False, **options)
    return CHECKER.arguments(job, Meter(job, lambda frame: None, lambda seconds: None))


def literal_near(random):
    whole = random.choice(["0", "1", "-1", "3", "4503599627370496", "9007199254740993"])
    tail = random.choice(["0", "9", "5", "1"]) * random.choice([1, 14, 15, 16, 17, 25]) + random.choice(["", "1", "0"])
    return f"{whole}.{tail}{random.choice(['', '', '', 'e0', 'E+1', 'e-1', 'e-400'])}"


def readings(literal):
    """The exact number and the nearest double, unless it is one of that double's usual forms."""
    double = Fraction(repr(float(literal)))
    return {double} if Fraction(literal) == Fraction(f"{float(literal):.17g}") else {double, Fraction(literal)}


RULES = {
    "maximum": (1, lambda n: n <= 1),
    "minimum": (0.1, lambda n: n >= Fraction("0.1")),
    "exclusiveMinimum": (0, lambda n: n > 0),
    "exclusiveMaximum": (4, lambda n: n < 4),
    "multipleOf": (0.1, lambda n: (n * 10).denominator == 1),
    "type": ("integer", lambda n: n.denominator == 1),
    "enum": ([1, 0.5, 0], lambda n: n in (1, Fraction(1, 2), 0)),
    "not": ({"const": 1}, lambda n: n != 1),
}


@pytest.mark.parametrize("tier", TIERS)
def test_a_number_passes_exactly_if_it_does_as_written_and_as_a_double(tier):
    random, tally, (more, padding) = Random(tier), Counter(), TIERS[tier]
    for _ in range(1500):
        keyword, literal = random.choice(list(RULES)), literal_near(random)
        operand, holds = RULES[keyword]
        outcome = checked(obj(n={"items": {keyword: operand}}) | more, f'{{"pad":"{padding}","n":[{literal}]}}')
        assert isinstance(outcome, Valid) == all(map(holds, readings(literal))), (keyword, literal)
        tally.update([outcome.tier, type(outcome), len({*map(holds, readings(literal))})])
    assert min(tally[tier], tally[Valid], tally[2] * 4) > 200


def test_long_numbers_are_exact_in_uniqueness_and_on_their_own():
    distinct = obj(a={"uniqueItems": True})
    assert not isinstance(checked(distinct, '{"a":[1.00000000000000000001,1.000000000000000000010]}'), Valid)
    assert isinstance(checked(distinct, '{"a":[1.00000000000000000001,2.00000000000000000001]}'), Valid)
    job = CheckValue(b'{"schema":{"maximum":1},"instance":1.0000000000000000001}', BUDGET, 64, Rules(SchemaLimits()))
    outcome = CHECKER.value(job, Meter(job, lambda frame: None, lambda seconds: None))
    assert [each.message for each in outcome.violations] == ["expected a number of at most 1"]
    assert not isinstance(checked(obj(n={"multipleOf": 3}), '{"n":3e-999999999999}'), Valid)
    for literal in ("1e-" + "9" * 30, "0." + "1" * 5000):
        with pytest.raises(UnreadableError, match="send it as a string"):
            checked(obj(), f'{{"n":{literal}}}')


def as_go_reads(value, schema):
    """A key that matches no field exactly is matched ignoring case, and the last one wins."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, list):
        return [as_go_reads(each, schema.get("items")) for each in value]
    if not isinstance(value, dict):
        return value
    fields = schema.get("properties", {})
    by_fold = {name.casefold(): name for name in fields}
    named = ((key if key in fields else by_fold.get(key.casefold(), key), each) for key, each in value.items())
    return {key: as_go_reads(each, fields.get(key)) for key, each in named}


def disguised(value, random):
    if isinstance(value, list):
        return [disguised(each, random) for each in value]
    if not isinstance(value, dict):
        return value
    twins = {random.choice([str.upper, str.title])(key): [[]] for key in value if random.random() < 0.1}
    return {key: disguised(each, random) for key, each in value.items()} | twins


def quoted(value, random):
    if isinstance(value, dict):
        value = {key: quoted(each, random) for key, each in value.items()}
    return json.dumps(value, indent=1) if not isinstance(value, str) and random.random() < 0.3 else value


def real_cases(seed, count):
    random, schemas = Random(seed), real_schemas()
    for schema in random.sample(schemas, count):
        if not isinstance(vetted(schema), list):
            oracle = jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)
            values = (value_for(random, schema, schema) for _ in range(6))
            yield from ((random, schema, oracle.is_valid, each) for each in values if isinstance(each, dict))


def test_what_passes_a_real_tool_also_does_when_case_is_ignored():
    tally = Counter()
    for random, schema, is_valid, value in real_cases(1, 500):
        value = disguised(value, random)
        passes = isinstance(checked(schema, json.dumps(value)), Valid)
        assert not passes or is_valid(as_go_reads(value, schema)), (schema, value)
        tally[passes, is_valid(value)] += 1
    assert min(tally[True, True], tally[False, True]) > 50


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize(
    ("schema", "value", "is_valid"),
    [
        ({"items": obj(path={})}, [{"path": 1}, {"PATH": 1}], False),
        ({"prefixItems": [{}, obj(path={})]}, [{"PATH": 1}, {"path": 1}], True),
        ({"anyOf": [obj(a={}), {"$ref": "#/$defs/d"}]}, {"Path": 1}, False),
        ({"additionalProperties": obj(path={})}, {"any": {"Path": 1}}, False),
        ({"patternProperties": {"^x": obj(path={})}}, {"x": {"path": 1}, "y": {"Path": 1}}, True),
        (obj(path={}) | {"patternProperties": {"": {}}}, {"Path": 1}, False),
        ({"not": {"required": ["force"]}}, {"Force": True}, False),
        ({"allOf": [obj(id={}), obj(ID={})]}, {"id": 1, "ID": 2}, True),
        (obj(task={}), {"ta\u017f\u212a": 1}, False),
    ],
)
def test_a_key_in_another_case_is_found_wherever_a_schema_declares_it(tier, schema, value, is_valid):
    more, padding = TIERS[tier]
    outcome = checked(obj(v=schema) | {"$defs": {"d": obj(path={})}} | more, json.dumps({"v": value, "pad": padding}))
    assert (isinstance(outcome, Valid), outcome.tier) == (is_valid, tier)
    assert is_valid or outcome.violations[0].keyword == "letter_case"


def test_a_repair_is_valid_and_leaves_valid_arguments_alone():
    repairs = 0
    for random, schema, is_valid, value in real_cases(2, 500):
        sent = {key: quoted(each, random) for key, each in value.items()}
        if isinstance(outcome := checked(schema, json.dumps(sent), repairs=True), Valid):
            assert (outcome.replacement is None) == is_valid(sent)
            assert is_valid(json.loads(outcome.replacement or json.dumps(sent)))
            repairs += outcome.replacement is not None
    assert repairs > 100


@pytest.mark.parametrize(
    ("schema", "sent", "becomes"),
    [
        (INTEGER, '" 5 "', "5"),
        ({"anyOf": [INTEGER, {"type": "null"}]}, '"5"', "5"),
        ({"type": "array", "items": INTEGER}, json.dumps('[1,\n"2"]'), "[1,2]"),
        ({"items": INTEGER}, json.dumps(["1"] * 50), json.dumps([1] * 50, separators=(",", ":"))),
        (obj(a=INTEGER), '{"a":"5","b":1.50000000000000000001}', '{"a":5,"b":1.50000000000000000001}'),
        (INTEGER, '"5.5"', "expected integer, got string"),
        (INTEGER, '"05"', "expected integer, got string"),
        ({"type": "boolean"}, '"True"', "expected boolean, got string"),
        ({"type": "number"}, '"NaN"', "expected number, got string"),
        ({"type": "string"}, "5", "expected string, got integer"),
        ({"type": "object"}, json.dumps('{"a":1,"a":2}'), "expected object, got string"),
        ({"type": "number", "maximum": 1}, '"1.0000000000000000001"', "expected a number of at most 1"),
        (obj(path={}), json.dumps('{"Path":1}'), 'the key "Path" is "path" in another letter case; spell it "path"'),
        ({"enum": [5]}, '"5"', "expected 5"),
    ],
)
def test_only_a_string_that_spells_the_wanted_type_is_repaired(schema, sent, becomes):
    outcome = checked(obj(v=schema), f'{{"v":{sent}}}', repairs=True)
    if isinstance(outcome, Valid):
        assert outcome.replacement.decode() == f'{{"v":{becomes}}}'
        jsonschema.validate(json.loads(becomes, parse_float=Decimal), schema)
    else:
        assert outcome.violations[0].message == becomes


def test_a_tenant_is_checked_as_the_server_will_get_it():
    bound = {claim: json.dumps([["/org", claim]]).encode() for claim in (7, "7")}
    outcomes = [checked(obj(org=INTEGER), '{"org":"7"}', repairs=True, bound=each) for each in bound.values()]
    assert [type(each).__name__ for each in outcomes] == ["Valid", "OtherTenant"]
