"""Runs the official conformance suite, and prints each scenario's outcome as JSON.

python -m tests.conformance.run (direct | stdio | http | client) (REVISION | tasks) [SCENARIO...]

`tasks` stands for the scenarios of the tasks extension, which have a server of their own.
The suite's mocks bind every interface, so run it in a network namespace that has only loopback.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.support.gateway import FIXTURE, TASKS_SERVER, Gateway, http_server
from tests.support.schemas import ECOSYSTEM, NODE_22

PACKAGE = ECOSYSTEM / "node_modules/@modelcontextprotocol/conformance"
TASKS_REVISION = "2026-07-28"
UNSCORED = {
    ("server", "2025-11-25"): ["server-session-lifecycle"],
    ("server", "2026-07-28"): ["http-header-validation", "http-custom-header-server-validation"],
    ("client", "2025-11-25"): ["auth/client-credentials-basic", "json-schema-2020-12-preservation"],
    ("client", "2026-07-28"): [],
}


def scenarios(side, group):
    if group == "tasks":
        listed = (each["scenario"] for each in requirements(TASKS_REVISION)["not_scored"])
        return [name for name in listed if name.startswith("tasks-")]
    return requirements(group)[side] + UNSCORED[side, group]


def requirements(revision):
    return yaml.safe_load((PACKAGE / f"requirements/{revision}.yaml").read_text())


def outcome_of(scenario, revision, *words):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--scenario", scenario, "--spec-version", revision, "--force", "-o", folder]
        ran = subprocess.run([NODE_22, PACKAGE / "dist/index.js", *words, *options], capture_output=True, text=True)
        checks = [each for file in Path(folder).rglob("checks.json") for each in json.loads(file.read_text())]
    faults = [
        f"{each['id']}: {each.get('errorMessage') or each['description']}"
        for each in checks
        if each["status"] in ("FAILURE", "WARNING")
    ]
    return {
        "passed": [each["id"] for each in checks if each["status"] == "SUCCESS"],
        "faults": faults or ([] if checks and not ran.returncode else [(ran.stdout + ran.stderr)[-1500:]]),
    }


def main(way, group, *chosen):
    server, revision = (TASKS_SERVER, TASKS_REVISION) if group == "tasks" else (FIXTURE, group)
    with ExitStack() as stack:
        if way == "client":
            host = f"{sys.executable} -m tests.conformance.scenario_host"
            words = ["client", "--command", host, "--timeout", "60000"]
        else:
            url = None if way == "stdio" else stack.enter_context(http_server(server))
            if way != "direct":
                url = stack.enter_context(Gateway({"url": url} if url else {"command": server})).url
            words = ["server", "--url", url]
        names = chosen or scenarios(words[0], group)
        with ThreadPoolExecutor(2 if way == "client" else 1) as threads:
            outcomes = threads.map(lambda name: outcome_of(name, revision, *words), names)
            print(json.dumps(dict(zip(names, outcomes, strict=True))))


if __name__ == "__main__":
    main(*sys.argv[1:])
