"""`schemaward release`."""

import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from schemaward_inspect.text import shown

from ..api.answers import Servers
from ..api.calls import server_of, servers_meant
from ..api.errors import RefusedError
from ..api.routes import Target
from ..client.blocking import Client, Connections
from ..client.discovery import running_socket

_TIMEOUT_S = 30


def run(options: Namespace) -> int:
    path = running_socket(options.socket)
    try:
        with Client(path) as client:
            report = client.release(_server_meant(options.server, path), options.tool)
    except RefusedError as error:
        advice = {
            "unknown_server": f"no one server is named {options.server}; `schemaward status` shows their names",
            "unknown_tool": f"{options.server} has no such tool; `schemaward status` shows those in quarantine",
        }
        print(f"schemaward: {advice.get(error.decision.verdict, error)}", file=sys.stderr)
        return 1
    findings = [each for tool in report.tools if tool.name == options.tool for each in tool.findings]
    print(f"{options.server}: {shown(options.tool)} is {'still unavailable' if findings else 'released'}")
    for each in findings:
        print(f"  {each.code}{each.pointer and ' at '}{each.pointer}: {each.message}")
    return 1 if findings else 0


def _server_meant(given: str, path: Path) -> str:
    with closing(Connections(path, _TIMEOUT_S)) as service:
        answer = service.ask(Target("servers"))
    known = {server_of(each.server) for each in answer.servers} if isinstance(answer, Servers) else set()
    return fitting[0] if len(fitting := servers_meant(given, known)) == 1 else given
