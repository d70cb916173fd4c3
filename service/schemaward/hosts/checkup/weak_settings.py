"""The shared service's settings that guard less than `protect` would have them."""

import sys
from collections.abc import Collection, Iterator

from schemaward_inspect.text import shown

from ...api.calls import servers_meant
from ...config.locations import shared_settings_file
from ...config.settings import KINDS, Settings, table_name
from .problem import Problem, command

_WEAK = {
    ("arguments", "report"): "invalid arguments reach the server",
    ("results", "report"): "invalid results reach the model",
    ("approval", "off"): "a tool that changes is not noticed",
    ("approval", "watch"): "a changed description reaches the model before anyone has reviewed it",
    ("shown_schemas", "original"): "a host may be shown a schema that stalls it",
}


def problems(settings: Settings, names: Collection[str], protect: str | None) -> Iterator[Problem]:
    """`names` are the guarded servers', and `protect` is the command for a file that has one."""
    file = shown(str(shared_settings_file()), 300)
    for key, harm in _weak(settings):
        step = f"remove or change it in {file}"
        if key.startswith("policy.approval") and set(KINDS[:3]) <= set(settings.policy.get("approval_covers", KINDS)):
            mode = settings.policy.get("approval")
            step = command("protect", "--approval", mode if mode in ("first_use", "required") else "freeze")
        yield Problem("settings", shown(key, 300), harm, step)
    if protect and "notice" not in settings.policy:
        yield Problem(
            "settings", "policy.notice", "it is not set, so a tool that is held just vanishes from the host", protect
        )
    for name in settings.servers:
        if name not in names and (meant := servers_meant(name, set(names))):
            step = f"rename the table to {shown(' or '.join(map(table_name, meant)), 600)} in {file}"
            yield Problem("settings", table_name(name), "it does not apply to a NAME that has a hash", step)


def _weak(settings: Settings) -> Iterator[tuple[str, str]]:
    if settings.sandbox == "process" and sys.platform == "linux":
        yield 'sandbox = "process"', "the workers have no system call filter"
    if int(settings.socket_mode, 8) & 0o077:
        yield f'socket_mode = "{settings.socket_mode}"', "others who reach the socket can release your quarantines"
    for where, table in settings.tables().items():
        yield from (
            (f'{where}.{key} = "{value}"', harm) for (key, value), harm in _WEAK.items() if table.get(key) == value
        )
        if left := [kind for kind in KINDS if kind not in table.get("approval_covers", KINDS)]:
            yield f"{where}.approval_covers", f"changed {' and '.join(left)} are not noticed"
