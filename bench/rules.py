"""Times a small call with three rules on its arguments, beside the same call with none."""

import json
from functools import partial

from tests.support.schemas import tool
from tests.support.service import Service

from .figures import Figure
from .load import Wire, call, side_by_side
from .workloads import SMALL_SCHEMA, SMALL_VALUE

SETTINGS = """
[servers.s.tools.ruled]
rules = [
  { argument = "/path", under = ["/srv/notes"] },
  { argument = "/url", hosts = ["*.example.org"] },
  { argument = "/limit", schema = { type = "integer", maximum = 50 } },
]
"""
_MORE = {"path": "/srv/notes/2026/plan.md", "url": "https://docs.example.org/guide?page=2"}


def run():
    schema = SMALL_SCHEMA | {"properties": SMALL_SCHEMA["properties"] | {key: {"type": "string"} for key in _MORE}}
    body = json.dumps(SMALL_VALUE | _MORE).encode()
    with Service(SETTINGS) as ward:
        ward.put("s", tool("ruled", schema), tool("plain", schema))
        if ward.arguments("s", "ruled", SMALL_VALUE | _MORE | {"limit": 51})["verdict"] != "denied":
            raise RuntimeError("the rules are not in force")
        wire = Wire(ward.socket)
        works = {name: partial(wire.ok, call("s", name, body)) for name in ("ruled", "plain")}
        us = {name: each * 1e6 for name, each in side_by_side("rules", works, 40, 300).items()}
    return [Figure("A small call with three rules", "with none", us["ruled"], us["plain"], "µs", at_most=1.2)]
