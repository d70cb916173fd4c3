"""The shared service itself: whether it answers, and whether it can keep what it records."""

import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from schemaward_inspect.text import shown

from ...api.answers import Servers
from ...api.errors import SchemawardError
from ...api.routes import Target
from ...client.blocking import Connections
from ...client.probes import is_frozen
from ...client.shared_service import failed_start, other_settings
from ...config.locations import shared_settings_file, shared_socket, state_folder
from ...config.settings import Settings
from ...store.sqlite import FILE_NAME
from .problem import Problem, command

SUBJECT = "the shared service"
_TIMEOUT_S = 10


def examine(settings: Settings) -> tuple[list[Problem], Servers | None]:
    """Also what it says of its servers, if it runs."""
    found, live = list(_at_rest(settings)), None
    if is_frozen(shared_socket()):
        found.append(
            Problem(
                "broken", SUBJECT, "it takes connections and answers none", command("serve", "--shared", "--detach")
            )
        )
        return found, None
    with suppress(SchemawardError), closing(Connections(shared_socket(), _TIMEOUT_S)) as service:
        live = answer if isinstance(answer := service.ask(Target("servers")), Servers) else None
    if live and live.store_failure:
        found.append(Problem("broken", SUBJECT, shown(live.store_failure, 900), "correct that"))
    return found, live


def _at_rest(settings: Settings) -> Iterator[Problem]:
    if message := other_settings():
        step = f"remove {shown(str(shared_socket()), 300)}"
        yield Problem("settings", shown(str(shared_settings_file()), 300), f"it is not in force: {message}", step)
    if reason := failed_start():  # a host may give it another environment than this one
        yield Problem(
            "broken",
            SUBJECT,
            f"it did not start when it was last needed: {reason}",
            "correct that, and restart the host",
        )
    store = [Path(settings.state_dir), Path(settings.state_dir, FILE_NAME)] if settings.state_dir else []
    for path in dict.fromkeys((state_folder(), *store)):
        if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & stat.S_IWUSR):
            yield Problem(
                "broken",
                shown(str(path), 300),
                "it is read-only, so no change can be recorded or approved",
                "make it writable",
            )
