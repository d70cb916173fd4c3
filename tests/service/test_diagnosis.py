"""What the log and `status` say of a refusal."""

import json
import re
import subprocess

import pytest

from tests.support.schemas import BACKTRACKING, DIALECTS, FUSE, ladder, obj, structured, tool
from tests.support.service import SCHEMAWARD, eventually

SHORT = {"maxLength": 1}
REF = {"$ref": "#/$defs/a~1b"}


def status(ward):
    return subprocess.run([*SCHEMAWARD, "status", "--socket", ward.socket], capture_output=True, text=True).stdout


def test_a_quarantine_says_when_where_how_large_and_why(start):
    ward = start()
    schema = obj(a={"pattern": "^(a+)+$"}, b={"pattern": "(?<=a)b"}, q=BACKTRACKING)
    ward.put("s", tool("t", output=schema), tool("ladder", ladder(18)))
    (why,) = ward.result("s", "t", body := structured(FUSE))["findings"]
    assert why["pointer"] == "/outputSchema/properties/q/pattern"
    assert re.search(
        rf"at 20[-\dT:]+Z, on {len(json.dumps(body))} bytes of result; .* pattern \"\^\(\[0-9", why["message"]
    )
    (death,) = eventually(lambda: ward.events("worker_ended"))
    (line,) = ward.events("quarantine")
    assert (death["server"], death["tool"], line["route"], line["place"]) == ("s", "t", "result", why["pointer"])
    assert why["message"] in status(ward) and "s: ladder: too_costly" in status(ward)


@pytest.mark.parametrize(
    ("schema", "value", "place"),
    [
        ({"additionalProperties": SHORT}, "secret", "/additionalProperties/maxLength"),
        ({"patternProperties": {"^s": {"items": SHORT}}}, ["secret"], "/patternProperties/^s/items/maxLength"),
        ({"additionalProperties": REF, "$defs": {"a/b": SHORT}}, "secret", "/$defs/a~1b/maxLength"),
        (
            {"additionalProperties": {"anyOf": [{"type": "null"}, SHORT]}},
            "secret",
            "/additionalProperties/anyOf/1/maxLength",
        ),
        (
            {"$schema": DIALECTS["draft7"], "additionalProperties": {"items": [SHORT]}},
            ["secret"],
            "/additionalProperties/items/0/maxLength",
        ),
        ({"additionalProperties": False}, "secret", "/additionalProperties"),
    ],
)
def test_a_line_has_the_place_in_the_schema_and_nothing_of_the_value(ward, server, schema, value, place):
    ward.put(server, tool("t", {"type": "object"} | schema))
    for decision, root in (
        (ward.arguments(server, "t", {"secret": value}), "/inputSchema"),
        (ward.validate(schema, {"secret": value}), "/schema"),
    ):
        (line,) = eventually(lambda d=decision: [each for each in ward.events("decision") if each["id"] == d["id"]])
        assert (line["places"], "secret" in json.dumps(line)) == ([root + place], False)


def test_status_sums_up_report_mode(start):
    ward = start('[policy]\narguments = "report"')
    ward.put("s:view", tool("t", obj(["n"], n={"type": "integer"})))
    for arguments in ({"n": "a"}, {"n": "b"}, {}, {"n": 1}):
        assert ward.arguments("s:view", "t", arguments)["allow"]
    ward.ask("DELETE", "/v1/servers/s:view")
    assert "s: t: 3 (arguments)\n      2 at /inputSchema/properties/n/type\n      1 at /inputSchema/required" in status(
        ward
    )
