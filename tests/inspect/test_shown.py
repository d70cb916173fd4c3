"""What a host is shown."""

import json
from collections import Counter
from random import Random

import pytest

from schemaward_inspect.shown.relax import relax
from tests.support.engines import compiled, shown_tool, vetted
from tests.support.generating import Schemas, value_for
from tests.support.schemas import BACKTRACKING, DIALECTS, ladder, obj, real_listings, structured, tool
from tests.support.service import Service

SAFE = '[policy]\nshown_schemas = "safe"'
SLOW = {"pattern": "^(a+)+$"}
FEW_UNIQUE = {"maxItems": 9, "uniqueItems": True}


@pytest.mark.parametrize("count", [150, pytest.param(1200, marks=pytest.mark.programs)])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_shown_schema_accepts_whatever_the_original_does(dialect, count):
    """Half of all patterns count as slow, so that removals are common, and fall under every keyword."""
    random, tally = Random(dialect), Counter()
    for _ in range(count):
        schema = Schemas(random, dialect).root()
        if isinstance(plan := vetted(schema), list):
            continue
        slow = {source for _, _, source in plan.graph.patterns if random.random() < 0.5}
        if relax(plan.graph, lambda source, slow=slow: source not in slow, is_output=random.random() < 0.5):
            original, shown = compiled(schema), compiled(plan.graph.root.raw)
            assert slow.isdisjoint(source for _, _, source in vetted(plan.graph.root.raw).graph.patterns)
            for value in (value_for(random, schema, schema) for _ in range(25)):
                verdicts = not original.first_fault(value), not shown.first_fault(value)
                assert verdicts != (True, False), json.dumps([schema, plan.graph.root.raw, value])
                tally[verdicts] += 1
    assert min(tally.values()) > count / 12 and len(tally) == 3


def shown_output(ward, schema):
    report = ward.put("s", tool("t", None, obj(q=schema)))
    return report["result"]["tools"][0]["outputSchema"]["properties"]["q"]


@pytest.fixture(scope="module")
def safe():
    with Service(SAFE) as service:
        yield service


@pytest.mark.parametrize(
    ("schema", "shown"),
    [
        (SLOW | {"maxLength": 3}, {"maxLength": 3}),
        ({"oneOf": [SLOW, {"type": "null"}]}, {"anyOf": [{}, {"type": "null"}]}),
        ({"not": SLOW, "if": SLOW, "then": False}, {}),
        ({"contains": SLOW, "maxContains": 1}, {"contains": {}}),
        ({"patternProperties": {"(a*)*$": True}, "additionalProperties": False}, {}),
        ({"anyOf": [SLOW], "unevaluatedProperties": False}, {"anyOf": [{}]}),
        ({"uniqueItems": True}, {}),
        ({"patternProperties": {r"^\d$": FEW_UNIQUE}}, {"patternProperties": {r"^\d$": {"maxItems": 9}}}),
        ({"if": {"pattern": "^a$"}, "else": FEW_UNIQUE}, {"if": {"pattern": "^a$"}, "else": {"maxItems": 9}}),
        ({"prefixItems": [True], "items": False}, {"prefixItems": [True]}),
        ({"format": "url", "nullable": True, "id": "x", "dependencies": {"a": SLOW}}, {}),
        *(
            (each, each)
            for each in (
                FEW_UNIQUE,
                {"uniqueItems": True, "items": {"type": "string"}},
                {"format": "uri", "pattern": "^a+$"},
            )
        ),
    ],
)
def test_no_more_goes_than_must(safe, schema, shown):
    assert shown_output(safe, schema) == shown


def test_the_model_still_reads_a_removed_rule_and_it_is_still_enforced(safe):
    report = safe.put("s", tool("t", obj(q=SLOW | {"description": "A code."}, r={"pattern": "(?i)x"})))
    said = 'A code. Must also satisfy this JSON Schema: {"pattern":"^(a+)+$"}'
    assert report["result"]["tools"][0]["inputSchema"]["properties"]["q"] == {"description": said}
    assert [
        (each["code"], each["pointer"].removeprefix("/inputSchema/properties")) for each in report["tools"][0]["advice"]
    ] == [
        ("slow_pattern", "/q/pattern"),
        ("foreign_pattern", "/r/pattern"),
        ("shown_relaxed", "/q/pattern"),
        ("shown_relaxed", "/r/pattern"),
    ]
    assert safe.arguments("s", "t", {"q": "b"})["verdict"] == "invalid"


def test_the_socket_shows_the_original_only_if_it_is_told_to_and_under_the_same_digest(ward, start, server):
    listed = tool("t", ladder(6), obj(q=BACKTRACKING), description=None)
    original, relaxed = start('[policy]\nshown_schemas = "original"').put("s", listed), ward.put(server, listed)
    assert original["result"]["tools"] == [listed] != relaxed["result"]["tools"]
    assert original["tools"][0]["digest"] == relaxed["tools"][0]["digest"]


@pytest.mark.programs
def test_nearly_all_real_tools_keep_every_rule(safe):
    reports = [safe.ask("PUT", "/v1/servers/real/tools", listing) for listing in real_listings().values()]
    codes = [{each["code"] for each in checked["advice"]} for report in reports for checked in report["tools"]]
    assert sum("shown_relaxed" in each or "not_shown" in each for each in codes) < 0.005 * len(codes)


def test_the_operators_schemas_are_enforced_and_shown_as_written(start, tmp_path):
    for name, schema in (("in", obj(q=SLOW)), ("out", obj(["n"], q=SLOW))):
        (tmp_path / name).write_text(json.dumps(schema, indent=1).replace("\n", "\r\n"), "utf-8-sig")
    ward = start(f'{SAFE}\n[servers.s.tools.t]\ninput_schema = "{tmp_path}/in"\noutput_schema = "{tmp_path}/out"')
    listed = ward.put("s", tool("t", ladder(18)), tool("other"))["result"]["tools"]
    assert listed == [tool("t", obj(q=SLOW), obj(["n"], q=SLOW)), tool("other")]
    assert [ward.arguments("s", "t", {"q": "b"})["allow"], ward.result("s", "t", structured({}))["allow"]] == [
        False
    ] * 2
    (tmp_path / "out").write_text('{"$ref": "x"}')
    assert "servers.s.tools.t.output_schema: out: external_ref" in ward.reload(ward.config.read_text())["message"]


def test_the_default_dialect_is_declared_to_the_host(start):
    ward, pair = start(f'{SAFE}\n[servers.s]\ndefault_dialect = "draft-07"'), obj(q={"items": [{"type": "null"}]})
    assert ward.put("s", tool("t", pair))["result"]["tools"] == [tool("t", pair | {"$schema": DIALECTS["draft7"]})]
    assert [ward.arguments("s", "t", {"q": q})["verdict"] for q in ([None, 1], [1])] == ["valid", "invalid"]
    assert not ward.put("other", tool("t", pair))["tools"][0]["available"]


@pytest.mark.parametrize("rows", [1, 2000])
def test_asserted_formats(start, rows):
    ward = start(f'{SAFE}\n[servers.s]\nformats = "assert"')
    schema = obj(q={"items": {"format": "date"}}, r={"format": "mine"}, s={"not": {"format": "uuid"}})
    for server in ("s", "other"):
        report = ward.put(server, tool("t", schema))
        verdicts = [
            ward.arguments(server, "t", {"q": [q] * rows, "r": "?"})["allow"]
            for q in ("2028-02-29", "2027-02-29", "\ud83d")
        ]
        assert verdicts == [True, server == "other", server == "other"]
        assert ("not" in report["result"]["tools"][0]["inputSchema"]["properties"]["s"]) == (server == "other")


def test_a_reference_to_an_id_is_not_said_to_point_outside():
    schema = {"$id": "https://a.example/root", "$defs": {"n": {"$id": "Node"}}}
    refs = ("Node", "https://a.example/Node", "https://a.example/root#/$defs/n", "https://b.example/other")
    findings = [vetted(schema | {"$ref": ref}, ignore_ids=True)[0] for ref in refs]
    assert {each.code for each in findings} == {"external_ref"}
    assert ["outside" in each.message for each in findings] == [False, False, False, True]


def test_a_tool_that_no_host_is_shown_is_not_counted_as_usable(safe):
    report = safe.put("tasks", *(tool(each, execution={"taskSupport": each}) for each in ("optional", "required")))
    (counts,) = (each for each in safe.ask("GET", "/v1/servers")["servers"] if each["server"] == "tasks")
    assert (counts["tools"], counts["available"], counts["unavailable"]) == (2, 1, 1)
    assert [(each["tool"], each["code"]) for each in counts["reasons"]] == [("required", "not_shown")]
    assert [each["available"] for each in report["tools"]] == [True, True]


def test_nullable_is_shown_in_standard_keywords_but_for_a_root_and_a_header():
    nullable = {"type": "string", "nullable": True}
    header = nullable | {"x-mcp-header": "H"}
    schema = obj(a=nullable, h=header) | {"nullable": True}
    standard = obj(a={"type": ["string", "null"]}, h=header) | {"nullable": True}
    assert shown_tool(tool("t", schema))["inputSchema"] == standard
    assert shown_tool(tool("t", None, obj(a=nullable)))["outputSchema"] == obj(a={"type": ["string", "null"]})
    portable = shown_tool(tool("t", schema), "portable")["inputSchema"]
    assert portable["properties"]["a"] == {"anyOf": [{"type": "string"}, {"type": "null"}]}


def test_a_bound_of_the_most_digits_is_portable():
    schema = obj(n={"type": "integer", "exclusiveMinimum": int("9" * 4300)})
    assert shown_tool(tool("t", schema), "portable")["inputSchema"]["properties"]["n"]["minimum"] == int("9" * 4300)
