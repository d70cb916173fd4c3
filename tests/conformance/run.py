"""Runs the official conformance suite, and prints each scenario's outcome as JSON.

python -m tests.conformance.run (direct | stdio | http | client) REVISION [SCENARIO...]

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

from tests.support.gateway import FIXTURE, Gateway, http_server
from tests.support.schemas import ECOSYSTEM, NODE_22

PACKAGE = ECOSYSTEM / "node_modules/@modelcontextprotocol/conformance"
UNSCORED = {
    ("server", "2025-11-25"): ["server-session-lifecycle"],
    ("server", "2026-07-28"): ["http-header-validation", "http-custom-header-server-validation"],
    ("client", "2025-11-25"): ["auth/client-credentials-basic", "json-schema-2020-12-preservation"],
    ("client", "2026-07-28"): [],
}


def scenarios(side, revision):
    return yaml.safe_load((PACKAGE / f"requirements/{revision}.yaml").read_text())[side] + UNSCORED[side, revision]


def faults_in(scenario, revision, *words):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--scenario", scenario, "--spec-version", revision, "--force", "-o", folder]
        ran = subprocess.run([NODE_22, PACKAGE / "dist/index.js", *words, *options], capture_output=True, text=True)
        checks = [each for file in Path(folder).rglob("checks.json") for each in json.loads(file.read_text())]
    faults = [
        f"{each['id']}: {each.get('errorMessage') or each['description']}"
        for each in checks
        if each["status"] in ("FAILURE", "WARNING")
    ]
    return faults or ([] if checks and not ran.returncode else [(ran.stdout + ran.stderr)[-1500:]])


def main(way, revision, *chosen):
    with ExitStack() as stack:
        if way == "client":
            words = [
                "client",
                "--command",
                f"{sys.executable} -m tests.conformance.scenario_host",
                "--timeout",
                "60000",
            ]
        else:
            url = None if way == "stdio" else stack.enter_context(http_server(FIXTURE))
            url = (
                url
                if way == "direct"
                else stack.enter_context(Gateway({"url": url} if url else {"command": FIXTURE})).url
            )
            words = ["server", "--url", url]
        names = chosen or scenarios(words[0], revision)
        with ThreadPoolExecutor(2 if way == "client" else 1) as threads:
            print(
                json.dumps(
                    dict(zip(names, threads.map(lambda name: faults_in(name, revision, *words), names), strict=True))
                )
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
