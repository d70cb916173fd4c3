"""Gives the proxy time to start, in a host whose first turn leaves out the servers that are not ready."""

from typing import Any

from .entries import guarded_name
from .files import HostFile
from .known import Host
from .places import entries_in

# The host waits only while a server is still starting.
GRACE_MS = 10_000


def has_guarded(file: HostFile, host: Host) -> bool:
    return any(guarded_name(entry, host) for entry in entries_in(file, host).values())


def is_too_short(file: HostFile, host: Host, below: list[HostFile]) -> bool:
    """0 means that the host waits for as long as a server may take."""
    if not host.grace_key or not has_guarded(file, host):
        return False
    values = [each.document[host.grace_key] for each in (*below, file) if host.grace_key in each.document]
    return not values or (isinstance(values[-1], int) and 0 < values[-1] < GRACE_MS)


def with_grace(file: HostFile, host: Host, value: Any) -> HostFile:
    """None takes the setting out."""
    if not host.grace_key or file.document.get(host.grace_key) == value:
        return file
    wanted = {key: each for key, each in (file.document | {host.grace_key: value}).items() if each is not None}
    return file.changed({(): wanted})


def original_grace(file: HostFile, host: Host, earlier: list[HostFile]) -> Any:
    """A value is the user's own unless it is ours and stands beside a guarded entry."""
    for version in (file, *earlier) if host.grace_key else ():
        if (value := version.document.get(host.grace_key)) != GRACE_MS or not has_guarded(version, host):
            return value
    return None
