"""Starts the server at once, and hands the session to a service."""

import os
import signal
import sys
from collections.abc import Callable
from functools import partial

from ..api.errors import UnreachableError
from ..client.shared_service import settings_mentioning
from ..config.variables import is_for_reaching
from .child import Child, running
from .link import connect
from .pump import Pump, on_interruption

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

# The options that say how to reach a remote server.
_REMOTE = (
    "name",
    "shared",
    "url",
    "url_env",
    "header_env",
    "skip_empty_headers",
    "bearer_env",
    "ca_file",
    "allow_http",
)


def launch(
    options: "Namespace", name: str, environment: dict[str, str], bridge: Callable[[], Callable[[], int]]
) -> int:
    """The exit status. `bridge` gives what a child runs to reach a remote server. It raises only before any reading."""
    path = None
    if not options.shared:
        from ..config.locations import socket_path

        path = str(socket_path(options.socket))
    hello: dict[str, object] = {"name": name}
    child = link = None
    on_interruption(signal.default_int_handler)
    signal.signal(signal.SIGHUP, lambda *_: None)
    if options.server_command:
        confined = None
        if options.confine:
            from ..confine.confinement import Confinement, wanted_by

            confined = Confinement(options.server_command, environment, wanted_by(options, name))
        child = running(options.server_command, environment, confined)
    # Only on Linux can the service tell that it has our network.
    elif options.shared and _has_shared_settings(options) and sys.platform == "linux":
        hello["remote"] = _how_to_reach(options, name)
        try:
            link = connect(None, hello, None)
        except UnreachableError:
            del hello["remote"]
    if not child and not link:
        child, hello["is_bridged"] = Child(bridge()), True
    return Pump(partial(connect, path), hello, child, link).run()


def _has_shared_settings(options: "Namespace") -> bool:
    from ..config.locations import shared_settings_file  # a local server's start does without pathlib

    return options.config in (None, shared_settings_file())


def _how_to_reach(options: "Namespace", label: str) -> dict[str, object]:
    """Of the environment only what this server needs, since the rest may hold other servers' secrets."""
    from ..config.locations import logins_folder, shared_settings_file

    named = {options.url_env, options.bearer_env, *(variable for _, variable in options.header_env)}
    if (settings := settings_mentioning(b"_env")) and (table := settings.connections().get(label.partition(":")[0])):
        named |= {*table.headers_env.values(), table.login and table.login.client_secret_env}
    return {
        "options": {key: getattr(options, key) for key in _REMOTE},
        "environment": {key: value for key, value in os.environ.items() if key in named or is_for_reaching(key)},
        "folder": os.getcwd(),
        "settings_file": str(shared_settings_file()),
        "logins_folder": str(logins_folder()),
    }
