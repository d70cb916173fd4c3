"""No schema hangs an official client, and no definition costs it its other tools."""

import pytest

from bench import hosts
from bench.families import AGAINST_HOSTS, FAMILIES
from tests.support.schemas import DIALECTS, needs_node, obj, tool
from tests.support.sdk_hosts import HOSTS, HUNG, SdkHost

pytestmark = [pytest.mark.programs, needs_node, pytest.mark.parametrize("name", HOSTS)]
ODD = [
    *(
        {"outputSchema": each}
        for each in (True, {"type": "array"}, {}, obj(a=True, b=False), obj(a={"pattern": r"^\-\_$"}))
    ),
    *(
        {member: None}
        for member in ("description", "title", "annotations", "outputSchema", "icons", "_meta", "execution")
    ),
    *({"annotations": each} for each in ({"readOnlyHint": "yes"}, {"title": None}, {"openWorldHint": None})),
    *({"icons": each} for each in ([1], [{"src": "a", "sizes": "1x1"}], [{"src": "a", "theme": "x"}])),
    *({"execution": each} for each in (5, {"taskSupport": True}, {"taskSupport": []})),
    {"inputSchema": obj(a=True)},
    {"description": "half an emoji \ud83d"},
    *(
        {"outputSchema": obj(a=each, b=each) | {"$defs": {"a b%": {}}}}
        for each in (
            *({"pattern": source} for source in ("(?i)a", r"\p{L}", "(?P<n>a)", "(?<n>a)", "[^]")),
            *(
                {"nullable": True},
                {"id": "a"},
                {"$async": True},
                {"enum": []},
                {"formatMinimum": "1"},
                {"$anchor": "a"},
            ),
            *(
                {"x-meta": {"$id": "a"}},
                {"$ref": "#/$defs/a b%"},
                {"additionalItems": 5},
                {"dependencies": {"a": ["b"]}},
            ),
        )
    ),
    {"outputSchema": obj(a={"minimum": 0, "exclusiveMinimum": True}) | {"$schema": DIALECTS["draft4"]}},
    {"outputSchema": obj(a={"prefixItems": [{"$ref": "elsewhere"}]}) | {"$schema": DIALECTS["draft7"]}},
    {"outputSchema": obj(a={"contentSchema": {"$anchor": "1 x"}}) | {"$schema": DIALECTS["draft7"]}},
]
# Each result is valid, and Ajv reading draft 7 would refuse it.
MISREAD = [
    (obj(q={"prefixItems": [{"type": "string"}], "items": {"type": "integer"}}), ["a", 1]),
    (obj(q={"contains": {"type": "string"}, "minContains": 0}), [1]),
    (obj(q={"oneOf": [{"prefixItems": [{"const": n}]} for n in (1, 2)]}), [1]),
    (obj(q={"not": {"dependentRequired": {"a": ["b"]}}}), {"a": 1}),
    (obj(q={"oneOf": [{"type": "string", "nullable": True}, {"type": "null"}]}), None),
    (
        obj(q={"$ref": "#/definitions/a", "maxLength": 1}) | {"$schema": DIALECTS["draft7"], "definitions": {"a": {}}},
        "long",
    ),
]


def test_odd_definitions_are_mended_or_left_out(name, tmp_path):
    with SdkHost(name, tmp_path, "") as host:
        for odd in ODD:
            is_invalid = odd.get("outputSchema") == {"type": "array"}
            outcome = host.turn([tool("plain"), tool("odd", **odd)], {})
            assert outcome == {"listed": ["plain", "odd"], "failed": is_invalid}, odd
        assert host.turn([tool("plain"), tool("odd", obj(q={"const": "\ud83d"}))], {})["listed"] == ["plain"]


def test_a_valid_result_passes_whichever_dialect_the_host_reads(name, tmp_path):
    with SdkHost(name, tmp_path, "") as host:
        for schema, value in MISREAD:
            assert host.turn([tool("t", None, schema)], {"q": value}) == {"listed": ["t"], "failed": False}, schema


def test_every_family_finishes_through_the_proxy(name):
    cases = [(family, FAMILIES[family].sizes[-1 if family in AGAINST_HOSTS else 1]) for family in FAMILIES]
    outcomes = hosts.through(name, cases, hosts.SETTINGS + "budget_max_ms = 2000")
    assert hosts.failures(name, outcomes) == []
    assert {outcomes[case].get("failed") for case in cases if case[0] in AGAINST_HOSTS} == {False}


def test_without_the_proxy_a_valid_result_hangs_it(name):
    case = ("host: skipped branch", 60)
    assert hosts.through(name, [case], None, cap_s=2) == {case: HUNG}
