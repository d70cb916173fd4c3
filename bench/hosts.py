"""Runs the explosion suite on the official SDKs' clients, with their own validation on, with and without the proxy."""

import tempfile
from pathlib import Path

from tqdm import tqdm

from tests.support.schemas import ECOSYSTEM, tool
from tests.support.sdk_hosts import HOSTS, HUNG, SdkHost

from .families import FAMILIES

SETTINGS = "[limits]\nkills_before_backoff = 1000\n"
# The proxy's own budgets may take 12 s of this.
_THROUGH_PROXY_S, _DIRECT_S = 30, 3


def through(name, cases, settings, cap_s=_THROUGH_PROXY_S):
    """Each case's schema is both the input and the output schema. The host validates the value by both."""
    outcomes = {}
    with tempfile.TemporaryDirectory() as folder, SdkHost(name, Path(folder), settings) as host:
        for number, (family, size) in enumerate(tqdm(cases, name, disable=None)):
            case = FAMILIES[family].make(size)
            outcomes[family, size] = host.turn([tool(f"t{number}", case.schema, case.schema)], case.value, cap_s)
    return outcomes


def failures(name, outcomes):
    """Through the proxy, the only error is the proxy's own word that the tool is unavailable."""
    return [
        f"{name}, {family} at {size}: {outcome['error']}"
        for (family, size), outcome in outcomes.items()
        if "error" in outcome and "is unavailable" not in outcome["error"]
    ]


def run():
    """A row for each host, and the failures."""
    cases = [(name, size) for name, family in FAMILIES.items() for size in family.sizes]
    rows, failed = [], []
    for name in HOSTS if (ECOSYSTEM / "node_modules").exists() else ():
        direct, proxied = through(name, cases, None, _DIRECT_S), through(name, cases, SETTINGS)
        rows.append((name, len(cases), *([*each.values()].count(HUNG) for each in (direct, proxied))))
        failed += failures(name, proxied)
    return rows, failed
