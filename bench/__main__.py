"""Runs the benchmarks against real services, and writes a table, JSON and a plot to bench/results.

It fails on a wrong verdict, a case that outlives its budget, or a refused honest call. A missed speed target is marked.
"""

import argparse
import json
import os
import platform
import sys
from pathlib import Path

from . import (
    churn,
    comparing,
    explosion,
    fairness,
    floods,
    gateway,
    guard,
    hosts,
    proxy,
    report,
    rules,
    scaling,
    shared,
    speed,
    throughput,
)

TIMED = {
    "speed": speed.run,
    "rules": rules.run,
    "comparing": comparing.run,
    "proxy": proxy.run,
    "shared": shared.run,
    "guard": guard.run,
    "gateway": gateway.run,
    "throughput": throughput.run,
    "floods": floods.run,
    "churn": churn.run,
    "fairness": fairness.run,
    "scaling": scaling.run,
}
PARTS = ["explosion", "hosts", *TIMED]


def main():
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--no-peers", action="store_true", help="leave the stock validators out of the explosion suite")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("results"))
    options = parser.parse_args()
    # An installed Schemaward has its bytecode, so a start must not be timed without it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    options.out.mkdir(parents=True, exist_ok=True)
    figures = [figure for name, run in TIMED.items() if name in options.only for figure in run()]
    rows = explosion.run(not options.no_peers) if "explosion" in options.only else []
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n"
    tables = [machine, *([report.figures_table(figures)] if figures else [])]
    if rows:
        tables += [report.cases_table(rows), report.summary_table(rows)]
        report.plot(rows, options.out / "ladder.png")
    hangs, failed = hosts.run() if "hosts" in options.only else ([], [])
    tables += [report.hosts_table(hangs)] if hangs else []
    listed = [each._asdict() | {"ratio": each.ratio, "missed": each.missed} for each in figures]
    (options.out / "results.json").write_text(
        json.dumps({"figures": listed, "explosion": rows, "hosts": hangs}, indent=1)
    )
    (options.out / "results.md").write_text("\n".join(tables))
    print("\n".join(tables), f"Written to {options.out}", sep="\n")
    sys.exit("\n".join(explosion.failures(rows) + failed) or None)


if __name__ == "__main__":
    main()
