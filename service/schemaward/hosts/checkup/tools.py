"""The changes that await review, and the tools that are unavailable, whether or not the shared service runs."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from schemaward_inspect.findings import QUARANTINE_CODES
from schemaward_inspect.text import shown

from ...api.answers import Servers
from ...api.calls import server_of
from ...api.errors import SchemawardError
from ...api.routes import Target
from ...client.blocking import Connections
from ...config.locations import shared_settings_file, shared_socket
from ...config.policy import Policies
from ...config.settings import Settings, table_name
from ...store import overview
from .problem import Problem, command

_TIMEOUT_S = 10
# After this, a server that is in none of the files is taken to have been removed.
_RECENT = timedelta(days=7)
_IS_WANTED = re.compile(rb'"(listing|tool_refused|unmatched_settings)"').search
# The code of each refused tool, by server.
_Refusals = dict[str, dict[str, str]]


def problems(settings: Settings, log: Path, names: Mapping[str, Path]) -> Iterator[Problem]:
    """`names` has each guarded server's file. Raises StateError if the store cannot be read."""
    stored = overview.read(settings)
    for server, changes in stored.pending.items():
        message = f"changes that await review: {len(changes)}"
        message += f". Its entry is in {shown(str(names[server]), 300)}" if server in names else ""
        yield Problem("pending", server, message, command("review", *["--"] * server.startswith("-"), server))
    for server, tools in stored.quarantined.items():
        for tool in tools:
            step = f"wait for it to end, or while its host runs: {command('release', '--', server, tool)}"
            yield Problem("unavailable", server, f"{shown(tool, 200)} is in quarantine", step)
    policies = Policies(settings, {})
    refusals, unmatched = _logged(log, names)
    for server, tools in unmatched.items():
        for tool in sorted(set(tools).intersection(settings.servers.get(server, {}).get("tools", {}))):
            step = f"correct the tool's name, or remove the table, in {shown(str(shared_settings_file()), 300)}"
            yield Problem("settings", shown(table_name(server, tool), 400), "its server lists no such tool", step)
    for server, refused in (refusals | _live()).items():
        for tool, code in refused.items():
            policy = policies.of(server, tool)
            # What is held or in quarantine has been told of, and what is blocked is as the user wants it.
            is_told = code in QUARANTINE_CODES or (code == "not_approved" and not policy.digest)
            if not is_told and not policy.blocked:
                step = f"while its host runs, {command('status')} says why; then update the server, or block the tool"
                yield Problem("unavailable", shown(server, 200), shown(f"{tool} is refused: {code}", 300), step)


def _live() -> _Refusals:
    found: _Refusals = {}
    with suppress(SchemawardError), closing(Connections(shared_socket(), _TIMEOUT_S)) as service:
        answer = service.ask(Target("servers"))
        for each in answer.servers if isinstance(answer, Servers) else ():
            found.setdefault(server_of(each.server), {}).update({why.tool: why.code for why in each.reasons})
    return found


def _logged(log: Path, names: Collection[str]) -> tuple[_Refusals, dict[str, list[str]]]:
    """As of each server's last listing: its refusals, and the tools that the settings name in vain."""
    found: _Refusals = {}
    unmatched: dict[str, list[str]] = {}
    for line in _lines(log):
        # A line may be cut short, or be the last words of a service that did not start.
        with suppress(ValueError, LookupError, TypeError):
            event = json.loads(line)
            server = server_of(event["server"])
            if event["event"] == "listing":
                if server in names or datetime.now(UTC) - datetime.fromisoformat(event["time"]) < _RECENT:
                    found[server], unmatched[server] = {}, []
            elif event["event"] == "tool_refused":
                found[server][event["tool"] or ""] = event["codes"][0]
            elif event["event"] == "unmatched_settings":
                unmatched[server] += event["tools"]
    return found, unmatched


def _lines(log: Path) -> Iterator[bytes]:
    for path in (Path(f"{log}.1"), log):
        with suppress(OSError), path.open("rb") as lines:
            yield from filter(_IS_WANTED, lines)
