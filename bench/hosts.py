"""Runs the explosion suite on the official SDKs' clients and on agent frameworks, with and without the proxy."""

import tempfile
from pathlib import Path

from tqdm import tqdm

from tests.frameworks.environments import ARE_INSTALLED
from tests.frameworks.running import PROVIDERS, Framework
from tests.support.schemas import ECOSYSTEM, tool
from tests.support.sdk_hosts import HOSTS, HUNG, SdkHost

from .families import AGAINST_FRAMEWORKS, AGAINST_HOSTS, FAMILIES

SETTINGS = "[limits]\nkills_before_backoff = 1000\n"
PORTABLE = SETTINGS + '[policy]\nshown_schemas = "portable"\n'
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


def through_framework(name, cases, settings, cpu_s=_THROUGH_PROXY_S):
    """The same for an agent, whose model calls the tool. The framework's last adapter does the most to a schema."""
    outcomes = {}
    with tempfile.TemporaryDirectory() as folder, Framework(name, Path(folder), settings) as agent:
        for number, (family, size) in enumerate(tqdm(cases, name, disable=None)):
            case = FAMILIES[family].make(size)
            listed = tool(f"t{number}", case.schema, case.schema, description=family)
            outcomes[family, size] = agent.run(PROVIDERS[name][-1], [listed], [(f"t{number}", {})], case.value, cpu_s)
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
    cases = [(name, family.sizes[-1]) for name, family in (AGAINST_HOSTS | AGAINST_FRAMEWORKS).items()]
    for name in PROVIDERS if ARE_INSTALLED else ():
        direct, proxied = through_framework(name, cases, None, _DIRECT_S), through_framework(name, cases, PORTABLE)
        rows.append((name, len(cases), *(sum("error" in each for each in ran.values()) for ran in (direct, proxied))))
        failed += failures(name, proxied)
    return rows, failed
