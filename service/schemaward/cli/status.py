"""`schemaward status`."""

import json
from argparse import Namespace
from contextlib import closing

import msgspec

from schemaward_inspect.text import shown

from ..api.answers import Health, Servers
from ..api.calls import Call
from ..api.errors import SchemawardError
from ..client.blocking import Connections
from ..config.locations import socket_path
from .tables import columns

_TIMEOUT_S = 30


def run(options: Namespace) -> int:
    with closing(Connections(socket_path(options.socket), _TIMEOUT_S)) as service:
        health, servers = service.ask(Call("health")), service.ask(Call("servers"))
    if not isinstance(health, Health) or not isinstance(servers, Servers):
        raise SchemawardError("the service refused to give its status")
    if options.json:
        print(json.dumps({"health": msgspec.to_builtins(health)} | msgspec.to_builtins(servers)))
    else:
        print("\n".join(_lines(health, servers)))
    return 0 if health.ok else 1


def _lines(health: Health, servers: Servers) -> list[str]:
    lines = columns(
        [
            ("status:", "ready" if health.ok else "cannot decide"),
            ("workers:", f"{health.workers} of {health.workers_wanted}"),
            ("protections:", ", ".join(health.protections)),
            ("report modes:", ", ".join(health.report_modes) or "none"),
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
    ]
    return [
        *lines,
        "",
        *(columns([("SERVER", "TOOLS", "AVAILABLE", "QUARANTINED"), *rows]) if rows else ["no servers"]),
    ]
