"""`schemaward status`."""

import json
from argparse import Namespace
from contextlib import closing

import msgspec

from schemaward_inspect.text import shown

from ..api.answers import Health, Servers
from ..api.calls import server_of
from ..api.errors import SchemawardError
from ..api.routes import Target
from ..client.blocking import Connections
from ..client.discovery import running_socket
from ..config.locations import shared_socket
from .tables import columns

_TIMEOUT_S = 30


def run(options: Namespace) -> int:
    path = running_socket(options.socket)
    with closing(Connections(path, _TIMEOUT_S)) as service:
        health, servers = service.ask(Target("health")), service.ask(Target("servers"))
    if not isinstance(health, Health) or not isinstance(servers, Servers):
        raise SchemawardError("the service refused to give its status")
    if options.json:
        print(json.dumps({"health": msgspec.to_builtins(health)} | msgspec.to_builtins(servers)))
    else:
        print("\n".join(_lines(health, servers)))
        if path == shared_socket():
            print("\nFor unguarded servers, logins, and servers that are not running: schemaward doctor")
    return 0 if health.ok and not servers.store_failure else 1


def _lines(health: Health, servers: Servers) -> list[str]:
    lines = columns(
        [
            ("status:", "ready" if health.ok else "cannot decide"),
            ("workers:", f"{health.workers} of {health.workers_wanted}"),
            ("protections:", ", ".join(health.protections)),
            ("report modes:", ", ".join(health.report_modes) or "none"),
            *([("store:", servers.store_failure)] if servers.store_failure else []),
        ]
    )
    rows = [
        (
            each.server + (" (backed off)" if each.backed_off else ""),
            str(each.tools),
            str(each.available),
            ", ".join(shown(name, 128) for name in each.quarantined) or "-",
        )
        for each in servers.servers
        if each.tools or each.quarantined or not each.pending  # the rest are known only from the store
    ]
    return [
        *lines,
        "",
        *(
            columns([("SERVER", "TOOLS", "AVAILABLE", "QUARANTINED"), *rows])
            if rows
            else ["no servers: each appears here while its host runs"]
        ),
        *_pending(servers),
        *_unavailable(servers),
        *_reported(servers),
    ]


def _pending(servers: Servers) -> list[str]:
    counts = {server_of(each.server): each.pending for each in servers.servers if each.pending}
    lines = [f"  {server}: {count} pending" for server, count in counts.items()]
    return ["", "Changes that await `schemaward review`:", *lines] if lines else []


def _unavailable(servers: Servers) -> list[str]:
    """Views of one NAME mostly agree, and are told of once."""
    lines = dict.fromkeys(
        f"  {server_of(each.server)}: {why.tool}: {why.code}{why.pointer and ' at '}{why.pointer}\n      {why.message}"
        for each in servers.servers
        for why in each.reasons
    )
    return ["", "Unavailable:", *lines] if lines else []


def _reported(servers: Servers) -> list[str]:
    lines = []
    for each in servers.reported:
        lines.append(f"  {each.server}: {each.tool}: {each.values} ({each.route})")
        lines += [f"      {count} at {place}" for place, count in each.places.items()]
    return ["", "Let through by report mode, since the service started:", *lines] if lines else []
