"""Runs the explosion suite through a real service, with and without the inspector's limits, and on stock validators."""

import json
import time

from tqdm import tqdm

from schemaward.config.policy import Policies
from schemaward.config.settings import Settings
from schemaward_inspect.findings import QUARANTINE_CODES
from tests.support.schemas import structured, tool
from tests.support.service import Service, codes, eventually

from . import peers
from .families import FAMILIES, HEADLINE
from .memory import Peak

LIFTED = """[limits]
schema_bytes = 16_000_000
subschemas = 1_000_000
schema_depth = 100_000
cost = 9_000_000_000_000_000_000
"""
BUDGET = Policies(Settings(), {}).budget
SLACK = 1.2
# Explaining an invalid value may take three quarters of the budget more.
_WITH_EXPLAINING = 1.75
_ATTEMPTS = 3


def through_service(ward, server, case):
    """List the schema, compile it on a trivial value, then judge the value. Each step has its own budget."""
    eventually(ward.is_whole)
    listing, warm, real = (
        json.dumps(each, separators=(",", ":")).encode()
        for each in ({"tools": [tool(output=case.schema)]}, structured({}), structured(case.value))
    )
    compile_s = BUDGET.compile_ms / 1000
    steps = [
        (lambda: ward.ask("PUT", f"/v1/servers/{server}/tools", listing), compile_s + BUDGET.seconds(len(listing))),
        (lambda: ward.result(server, "t", warm), compile_s + BUDGET.seconds(0)),
        (lambda: ward.result(server, "t", real), BUDGET.seconds(len(real))),
    ]
    seconds, shares = [], []
    with Peak(worker.pid for worker in ward.workers()) as peak:
        for step, budget in steps:
            began = time.perf_counter()
            answer = step()
            seconds.append(time.perf_counter() - began)
            shares.append(seconds[-1] / budget / (_WITH_EXPLAINING if answer.get("verdict") == "invalid" else 1))
            if found := codes(answer["tools"][0] if "tools" in answer else answer):
                break
    ward.ask("DELETE", f"/v1/servers/{server}")
    layer = "verdict" if not found else "budget" if found[0] in QUARANTINE_CODES else "inspector"
    outcome = found[0] if found else answer["verdict"]
    return {
        "layer": layer,
        "outcome": outcome,
        "seconds": sum(seconds),
        "peak_mb": peak.mb,
        "share_of_budget": max(shares),
        "wrong": not found and outcome != {True: "valid", False: "invalid"}.get(case.valid),
    }


def _steadily(ward, number, case):
    """The clock also counts any pause of the machine, so a case that seems to overrun is tried again."""
    for attempt in range(_ATTEMPTS):
        ran = through_service(ward, f"case{number}-{attempt}", case)
        if ran["wrong"] or ran["share_of_budget"] <= SLACK:
            break
    return ran


def _cap_s(family, size):
    """The headline ladder gets long enough for stock jsonschema to finish at the depths that are usually quoted."""
    return 3 if family != HEADLINE else 120 if size <= 18 else 20


def run(with_peers=True, families=FAMILIES):
    rows, last_s = [], {}
    cases = [(name, size) for name, family in families.items() for size in family.sizes]
    with Service() as default, Service(LIFTED) as lifted:
        for number, (name, size) in enumerate(tqdm(cases, "explosion suite", disable=None)):
            case = families[name].make(size)
            row = {"family": name, "size": size, "schema_bytes": len(json.dumps(case.schema, separators=(",", ":")))}
            row |= {"default": _steadily(default, number, case), "lifted": _steadily(lifted, number, case), "peers": {}}
            for peer, command in peers.commands().items() if with_peers else ():
                if last_s.get((name, peer), 0) < _cap_s(name, size):
                    row["peers"][peer] = ran = peers.run(command, case, _cap_s(name, size))
                    last_s[name, peer] = ran["seconds"]
                else:
                    row["peers"][peer] = {"outcome": "skipped"}
            rows.append(row)
    return rows


def failures(rows):
    return [
        f"{row['family']} at {row['size']} ({limits} limits): "
        + (f"wrongly {ran['outcome']}" if ran["wrong"] else f"took {ran['share_of_budget']:.2f} of its budget")
        for row in rows
        for limits in ("default", "lifted")
        if (ran := row[limits])["wrong"] or ran["share_of_budget"] > SLACK
    ]
