"""`schemaward release`."""

import sys
from argparse import Namespace

from schemaward_inspect.text import shown

from ..api.errors import RefusedError
from ..client.blocking import Client
from ..client.discovery import running_socket


def run(options: Namespace) -> int:
    try:
        with Client(running_socket(options.socket)) as client:
            report = client.release(options.server, options.tool)
    except RefusedError as error:
        is_unknown = error.decision.verdict.startswith("unknown")
        advice = f"{options.server} has no such tool; `schemaward status` shows those in quarantine"
        print(f"schemaward: {advice if is_unknown else error}", file=sys.stderr)
        return 1
    findings = [each for tool in report.tools if tool.name == options.tool for each in tool.findings]
    print(f"{options.server}: {shown(options.tool)} is {'still unavailable' if findings else 'released'}")
    for each in findings:
        print(f"  {each.code}{each.pointer and ' at '}{each.pointer}: {each.message}")
    return 1 if findings else 0
