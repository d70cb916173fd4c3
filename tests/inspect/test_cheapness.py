"""Tries to prove that something shown is costly: to stock jsonschema, to a framework that inlines, or to `re`."""

import itertools
import json
import re
from collections import Counter
from random import Random

import pytest
from jsonschema import Draft202012Validator, ValidationError

from bench.families import AGAINST_FRAMEWORKS
from schemaward_inspect.canonical import compact
from schemaward_inspect.shown.inlining import MOST_EXCESS, MOST_EXCESS_IN_LIST
from schemaward_worker.engines.patterns import speed
from tests.support.engines import compiled, shown_tool
from tests.support.schemas import SHOWN_CASES, nested, obj, structured, tool
from tests.support.service import Service

SELF = {"$ref": "#/$defs/n"}
LONG = "a" * 20_000
# For each value in a result, and for each of its bytes.
MOST_STEPS, MOST_QUOTED = 300, 70


class OverError(Exception):
    pass


@pytest.fixture(scope="module")
def modes():
    with Service("".join(f'[servers.{mode}]\nshown_schemas = "{mode}"\n' for mode in ("safe", "portable"))) as service:
        yield service


@pytest.fixture
def is_cheap(monkeypatch):
    """Counts the sub-schemas that jsonschema evaluates and the bytes of the failures that it words, up to a limit."""
    left = Counter()

    def counted(method, what, amount):
        def counting(self, *arguments, **options):
            left[what] -= amount(*arguments)
            if left[what] < 0:
                raise OverError
            return method(self, *arguments, **options)

        return counting

    def judge(schema, value):
        text = json.dumps(value)
        left["steps"], left["quoted"] = MOST_STEPS * len(re.findall("[,[{]", text)), MOST_QUOTED * len(text)
        with monkeypatch.context() as patch:
            patch.setattr(Draft202012Validator, "descend", counted(Draft202012Validator.descend, "steps", lambda *_: 1))
            patch.setattr(ValidationError, "__init__", counted(ValidationError.__init__, "quoted", len))
            try:
                return not list(Draft202012Validator(schema).iter_errors(value))
            except OverError:
                return False

    return judge


def inlined_bytes(schema, most):
    """Writes references out as LangChain does, and stops once that takes over `most` bytes."""
    size, waiting = 0, [(schema, ())]
    while waiting and size <= most:
        value, followed = waiting.pop()
        if type(value) is dict:
            size += 2 + sum(len(key) + 4 for key in value)
            waiting += [(held, followed) for key, held in value.items() if key != "$defs"]
            if type(ref := value.get("$ref")) is str and ref.startswith("#/") and ref not in followed:
                target = schema
                for step in re.sub("%(..)", lambda match: chr(int(match[1], 16)), ref).split("/")[1:]:
                    target = target[int(step) if type(target) is list else step]
                waiting.append((target, (*followed, ref)))
        elif type(value) is list:
            waiting += [(each, followed) for each in value]
        else:
            size += len(str(value))
    return size


@pytest.mark.parametrize("case", SHOWN_CASES, ids=lambda case: case["why"])
def test_a_harmful_tool_is_shown_otherwise_and_still_enforced(modes, case):
    member = "outputSchema" if "outputSchema" in case["tool"] else "inputSchema"
    for mode in {case["needs"], "portable"}:
        report = modes.put(mode, case["tool"])
        shown = report["result"]["tools"][0][member]
        assert shown != case["tool"][member]
        assert not compiled(shown).first_fault(case["valid"])
        expected = "shown_relaxed" if case["needs"] == "safe" else "not_portable"
        assert expected in [each["code"] for each in report["tools"][0]["advice"]]
        for value, verdict in ((case["valid"], "valid"), (case["invalid"], "invalid")):
            route, body = ("result", structured(value)) if member == "outputSchema" else ("arguments", value)
            assert modes.post(mode, route, "odd", body)["verdict"] == verdict


def wasteful(random, depth):
    """A schema that takes nested arrays and strings, by way of as many failures as it can."""
    if not depth:
        return random.choice([SELF, SELF, {}])
    inner = wasteful(random, depth - 1)
    failing = [
        {"type": "null"},
        {"enum": [1], "maxLength": 0, "maxItems": 0},
        False,
        {"not": {}},
        {"allOf": [inner, False]},
    ]
    misses = [random.choice(failing[:4])] * random.choice([0, 1, 3, 20, 200]) + [random.choice(failing)]
    return random.choice(
        [
            *[{"items": inner}] * 4,
            {"anyOf": [*misses, inner]},
            {"anyOf": [inner, {"type": "null"}]},
            {"oneOf": [inner, *misses]},
            {"allOf": [inner, inner]},
            {"not": {"anyOf": misses}, "items": inner},
            {"if": {"allOf": misses}, "else": inner},
            {"contains": {"anyOf": misses}, "minContains": 0, "prefixItems": [inner]},
            {"anyOf": [{"items": inner}], "unevaluatedItems": False},
        ]
    )


@pytest.mark.parametrize("count", [25, pytest.param(1000, marks=pytest.mark.programs)])
def test_no_generated_result_is_costly_by_the_shown_schema(is_cheap, count):
    random, tally = Random(count), Counter()
    for _ in range(count):
        schema = obj(q=SELF) | {"$defs": {"n": wasteful(random, random.randint(2, 7))}}
        value = {"q": nested(random.choice([4, 12, 40]), core=LONG)}
        if (listed := shown_tool(tool("t", None, schema))) and not compiled(schema).first_fault(value):
            assert is_cheap(listed["outputSchema"], value), json.dumps(schema)
            tally[is_cheap(schema, value)] += 1
    assert len(tally) == 2


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (nested(25, lambda inner: {"items": inner, "anyOf": [{"type": "null"}] * 9 + [{}]}, {}), nested(25, core=LONG)),
        ({"items": {"anyOf": [{"required": ["k" * 100_000]}, {}]}}, [{}] * 99),
    ],
    ids=["quoted at every level", "a long name quoted for each item"],
)
def test_failures_that_quote_much_are_not_shown(is_cheap, schema, value):
    shown = shown_tool(tool("t", None, obj(q=schema)))["outputSchema"]
    assert [is_cheap(each, {"q": value}) for each in (obj(q=schema), shown)] == [False, True]


def test_plain_recursion_is_shown_as_it_is():
    node = obj(name={"anyOf": [{"type": "string"}, {"type": "integer"}]}, kids={"type": "array", "items": SELF})
    node["properties"]["parent"] = {"anyOf": [SELF, {"type": "null"}]}
    listed = tool("t", *[obj(q=SELF) | {"$defs": {"n": node}}] * 2)
    assert shown_tool(listed) == listed


def test_a_result_schema_keeps_only_the_words_that_are_known():
    known = {"x-mine": {"a": 1}, "examples": [1], "format": "int32", "readOnly": True}
    listed = shown_tool(tool("t", *[obj(q=known | {"errorMessage": "no", "formatMinimum": "1"})] * 2))
    assert listed["outputSchema"] == obj(q=known) != listed["inputSchema"]
    shelved = obj(q={"$ref": "#/components/schemas/a"}) | {"components": {"schemas": {"a": {"type": "string"}}}}
    assert shown_tool(tool("t", None, shelved))["outputSchema"] == shelved


@pytest.mark.parametrize("family", AGAINST_FRAMEWORKS)
def test_references_are_cut_short_only_when_they_come_to_much(family):
    make, (small, large) = AGAINST_FRAMEWORKS[family]
    assert shown_tool(tool("t", make(small).schema)) == tool("t", make(small).schema)
    schema, value, _ = make(large)
    shown = shown_tool(tool("t", schema))["inputSchema"]
    assert b'"$ref":' not in compact(shown) and len(compact(shown)) <= max(3 * len(compact(schema)), 16 << 10)
    assert not compiled(shown).first_fault(value)


@pytest.mark.parametrize("mode", ["safe", pytest.param("portable", marks=pytest.mark.programs)])
def test_a_whole_list_is_bounded_too(modes, mode):
    schema = AGAINST_FRAMEWORKS["framework: ladder"].make(10).schema
    tools = [*(tool(f"t{number}", schema) for number in range(150)), tool("small", obj(q=SELF) | {"$defs": {"n": {}}})]
    report = modes.put(mode, *tools)
    shown = [each["inputSchema"] for each in report["result"]["tools"]]
    is_relaxed = [any(each["code"] == "shown_relaxed" for each in checked["advice"]) for checked in report["tools"]]
    assert [each != shown[0] for each in shown[:-1]] == is_relaxed[:-1] and 0 < sum(is_relaxed) < 150
    assert (
        sum(inlined_bytes(each, MOST_EXCESS) for each in shown)
        < MOST_EXCESS_IN_LIST / 4
        < 150 * inlined_bytes(schema, MOST_EXCESS)
    )
    assert not is_relaxed[-1]


def test_every_way_to_match_nothing_is_counted():
    """`re` would never finish one of these that the judge wrongly passed."""
    empties = ("^", "$", r"\b", r"\B", "", "(?=a)", "(?!b)", "(?<!b)", r"[^\s\S]?")
    shapes = ("{}$|a", "{}x", "^a{}x", "a$\n{}x", r"{}[^\s\S]", "(?!{}x)", "{}^b", "{}(?!)")
    passed = []
    for one, other, shape in itertools.product(empties, empties[:2], shapes):
        for repeated in (f"(?:{one}|{other}){{34}}", f"(?:{one}|{other})" * 40):
            if not speed(source := shape.format(repeated)).may_be_slow:
                passed += [re.search(source, text) for text in ("", "a", "a\n", "a a")]
    assert len(passed) > 20


@pytest.mark.parametrize("large", [{"description": LONG * 40}, {"enum": [LONG * 40]}, obj(**{LONG * 40: {}})])
def test_rewriting_copies_nothing_large_many_times(modes, large):
    """It would outgrow a worker, and cost the tool its place."""
    branches = {"anyOf": [SELF | {"minLength": number} for number in range(90)]}
    shared = large | {"type": ["string", "array", "object", "number"]}
    schema = obj(**{f"p{number}": {"$ref": "#/$defs/m"} for number in range(300)})
    assert modes.put("portable", tool("t", schema | {"$defs": {"n": shared, "m": branches}}))["tools"][0]["available"]
