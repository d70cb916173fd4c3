"""What has become of the servers and their tools, whether or not the shared service runs."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from schemaward_inspect.findings import QUARANTINE_CODES
from schemaward_inspect.text import shown

from ...api.answers import Servers
from ...api.calls import server_of
from ...config.locations import shared_settings_file
from ...config.policy import Policies
from ...config.settings import Settings, table_name
from ...store import overview
from .problem import Problem, command

# After this, a server that is in none of the files is taken to have been removed.
_RECENT = timedelta(days=7)
# A result that passes is not logged, so one that was withheld counts for this long.
_LATELY = timedelta(days=1)
_IS_WANTED = re.compile(rb'"(listing|tool_refused|text_refused|unmatched_settings|server_failed|result)"').search
_MOST_NAMED = 5
# The setting that cures a finding, where one does.
_CURES = {
    "schema_id": 'set schema_ids = "ignore" in [{server}]',
    "too_large": "raise schema_bytes or pattern_length in [limits]",
    "too_deep": "raise schema_depth in [limits]",
    "too_many_subschemas": "raise subschemas in [limits]",
    "too_costly": "raise cost in [limits]",
    "not_approved": "correct the digest in [{server}.tools.TOOL]",
}


@dataclass
class _Logged:
    """Since a server's last listing. `refused` has the code of each tool."""

    refused: dict[str, str] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)
    withheld: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    failure: str = ""


def problems(settings: Settings, log: Path, names: Mapping[str, Path], live: Servers | None) -> Iterator[Problem]:
    """`names` has each guarded server's file. Raises StateError if the store cannot be read."""
    stored, file = overview.read(settings), shown(str(shared_settings_file()), 300)
    for server, changes in stored.pending.items():
        message = f"changes that await review: {len(changes)}"
        message += f". Its entry is in {shown(str(names[server]), 300)}" if server in names else ""
        yield Problem("pending", server, message, _on(server, "review"))
    for server in stored.lost:
        step = (
            f"restore the store; or start its host, then {_on(server, 'review')}; or trust it: {_on(server, 'forget')}"
        )
        yield Problem(
            "pending", shown(server, 200), "a store that had it is gone, so all that it lists will be held", step
        )
    for server, tools in stored.quarantined.items():
        releases = " && ".join(command("release", "--", server, tool) for tool in tools[:_MOST_NAMED])
        step = f"wait for it to end, or: {command('serve', '--shared', '--detach')} && {releases}"
        yield Problem("unavailable", server, f"{_named(tools)} in quarantine", step)
    logged, policies = _logged(log, names), Policies(settings, {})
    for each in live.servers if live else ():
        logged[server_of(each.server)].refused = {}
    for each in live.servers if live else ():
        logged[server_of(each.server)].refused |= {why.tool: why.code for why in each.reasons}
    for server, found in logged.items():
        subject, table = shown(server, 200), shown(table_name(server), 300)
        if found.failure:
            yield Problem(
                "broken",
                subject,
                f"at its last start {shown(found.failure, 3000)}",
                "correct that, and restart the host",
            )
        if withheld := sorted(each for each in found.withheld if policies.of(server, each).results == "enforce"):
            step = f'update the server; or to let them through, set results = "report" in [{table}] of {file}'
            yield Problem(
                "unavailable",
                subject,
                f"{_named(withheld)} giving results that have been withheld in the last day",
                step,
            )
        if found.texts:
            why = "withheld in the last day, for hidden text or for files that lack their digests"
            yield Problem("unavailable", subject, f"{_named(sorted(found.texts))} {why}", "update the server")
        for tool in sorted(set(found.unmatched).intersection(settings.servers.get(server, {}).get("tools", {}))):
            step = f"correct the tool's name, or remove the table, in {file}"
            yield Problem("settings", shown(table_name(server, tool), 400), "its server lists no such tool", step)
        by_code = defaultdict(list)
        for tool, code in found.refused.items():
            policy = policies.of(server, tool)
            # What is held or in quarantine has been told of, and what is blocked is as the user wants it.
            is_told = code in QUARANTINE_CODES or (code == "not_approved" and not policy.digest)
            if not is_told and not policy.blocked and not (code == "schema_id" and policy.schema_ids == "ignore"):
                by_code[code].append(tool)
        for code, tools in by_code.items():
            cure = _CURES.get(code, "set blocked = true in [{server}.tools.TOOL]").format(server=table)
            step = f"update the server, or {cure} of {file}; `schemaward check -- ITS-COMMAND` says more"
            yield Problem("unavailable", subject, f"{_named(tools)} refused: {shown(code)}", step)


def _on(server: str, name: str) -> str:
    return command(name, *["--"] * server.startswith("-"), server)


def _named(tools: list[str]) -> str:
    more = f" and {len(tools) - _MOST_NAMED} more" if len(tools) > _MOST_NAMED else ""
    return f"{', '.join(shown(each, 100) for each in tools[:_MOST_NAMED])}{more} {'is' if len(tools) == 1 else 'are'}"


def _logged(log: Path, names: Collection[str]) -> dict[str, _Logged]:
    found: dict[str, _Logged] = defaultdict(_Logged)
    for line in _lines(log):
        # A line may be cut short, or be the last words of a service that did not start.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            event = json.loads(line)
            server = server_of(event["server"])
            age = datetime.now(UTC) - datetime.fromisoformat(event["time"])
            if server not in names and age > _RECENT:
                continue
            match event:
                case {"event": "listing"}:
                    found[server] = _Logged(withheld=found[server].withheld, texts=found[server].texts)
                case {"event": "text_refused"} if age < _LATELY:
                    found[server].texts.add(event["name"])
                case {"event": "tool_refused"}:
                    found[server].refused[event["tool"] or ""] = event["codes"][0]
                case {"event": "unmatched_settings"}:
                    found[server].unmatched += event["tools"]
                case {"event": "server_failed"} if server in names:
                    found[server].failure = event["message"]
                case {"event": "decision", "route": "result", "verdict": "invalid" | "malformed" | "too_large"}:
                    if age < _LATELY:
                        found[server].withheld.add(event["tool"] or "")
    return found


def _lines(log: Path) -> Iterator[bytes]:
    for path in (Path(f"{log}.1"), log):
        with suppress(OSError), path.open("rb") as lines:
            yield from filter(_IS_WANTED, lines)
