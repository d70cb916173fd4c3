"""Starts the server at once, and hands the session to the service."""

import os
import signal
import sys
from pathlib import Path

from ..api.errors import UnreachableError
from ..client.shared_service import settings_mentioning
from ..config.locations import logins_folder, shared_settings_file
from ..config.variables import is_for_reaching
from .child import Child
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


def launch(options: "Namespace", name: str, environment: dict[str, str]) -> int | Child | None:
    """The exit status. Otherwise nothing has been read or said, and the caller relays, with any server that runs."""
    hello: dict[str, object] = {"name": name}
    child = None
    on_interruption(signal.default_int_handler)
    signal.signal(signal.SIGHUP, lambda *_: None)
    try:
        if options.server_command:
            child = Child(options.server_command, environment)
        elif sys.platform == "linux":  # elsewhere the service cannot tell that it has our network
            hello["remote"] = {
                "options": {key: getattr(options, key) for key in _REMOTE},
                "environment": _needed_variables(options, name),
                "folder": str(Path.cwd()),
                "settings_file": str(shared_settings_file()),
                "logins_folder": str(logins_folder()),
            }
        else:
            return None
        pump = Pump(connect(hello, child), hello, child)
    except (OSError, UnreachableError):
        return child
    except KeyboardInterrupt:
        if child:
            child.stop(0)
        return child.wait() if child else 0
    return pump.run()


def _needed_variables(options: "Namespace", label: str) -> dict[str, str]:
    """What the service needs to reach this server. The rest of the environment may hold other servers' secrets."""
    named = {options.url_env, options.bearer_env, *(variable for _, variable in options.header_env)}
    if (settings := settings_mentioning(b"_env")) and (table := settings.connections().get(label.partition(":")[0])):
        named |= {*table.headers_env.values(), table.login and table.login.client_secret_env}
    wanted = (key for key in os.environ if key in named or is_for_reaching(key))
    return {key: os.environ[key] for key in wanted if _is_text(key + os.environ[key])}


def _is_text(text: str) -> bool:
    """Bytes that are not UTF-8 have become surrogates, which JSON cannot carry."""
    return text.isascii() or text.encode(errors="replace").decode() == text
