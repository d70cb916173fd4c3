"""A guarded entry's confinement: the flags that say it, and what they come to."""

import os
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from schemaward_inspect.text import shown

from ..confine.confinement import NO_LANDLOCK
from ..confine.grants import CannotConfineError, Grants, Wanted
from ..confine.kernel import abi
from ..confine.paths import holds, is_within
from .entries import VARIABLE, Entry, common_form, expanded, hosts_form, proxy_words, variables_of
from .known import Host
from .places import host_file_within

_WITH_VALUE = ("--keep-env", "--allow", "--allow-read")


def is_local(entry: Entry, host: Host) -> bool:
    return "--" in common_form(entry, host)["args"]


def is_confined(entry: Entry, host: Host) -> bool:
    return "--confine" in proxy_words(common_form(entry, host))


def confined(entry: Entry, host: Host, variables: set[str], more: tuple[str, ...] = ()) -> Entry:
    """It keeps what it is allowed already. `variables` are those that other files add to the entry."""
    plain = common_form(entry, host)
    flags = proxy_words(plain)
    kept = sorted({*_values(flags, "--keep-env"), *variables, *variables_of(plain)})
    grants = [each for flag in _WITH_VALUE[1:] for value in _values(flags, flag) for each in (flag, value)]
    words = ["--confine", *["--no-network"] * ("--no-network" in flags), *(e for n in kept for e in ("--keep-env", n))]
    is_new = not any(each == more for each in pairwise(grants))
    return _with_flags(plain, host, [*words, *grants, *(more if is_new else ())])


def unconfined(entry: Entry, host: Host) -> Entry:
    return _with_flags(common_form(entry, host), host, [])


def grants_of(entry: Entry, host: Host, name: str, project: Path | None) -> Grants:
    """As far as can be told outside the host. Raises CannotConfineError."""
    entry = common_form(entry, host)
    if not abi():
        raise CannotConfineError(NO_LANDLOCK)
    if entry.get("envFile"):
        raise CannotConfineError("the variables in its envFile cannot be told from the host's; move them to env")
    flags, folder = proxy_words(entry), str(project or Path.home())

    def filled(text: object) -> str:
        text = expanded(str(text).replace("${workspaceFolder}", folder).replace("${userHome}", str(Path.home())))
        return "" if VARIABLE.match(text) else text

    allow, allow_read = ([*filter(None, map(filled, _values(flags, flag)))] for flag in _WITH_VALUE[1:])
    wanted = Wanted(name, allow, allow_read, _values(flags, "--keep-env"))
    environment = dict(os.environ) | {key: filled(each) for key, each in (entry.get("env") or {}).items()}
    words = entry["args"][entry["args"].index("--") + 1 :]
    if not project and not entry.get("cwd") and any(each in (".", "./", "${workspaceFolder}") for each in words):
        raise CannotConfineError(
            "it is given whichever folder its host is in, which may be your whole home; "
            "name a folder, or move the entry to a project's file"
        )
    start = os.path.realpath(Path(folder, filled(entry.get("cwd") or ".")))
    grants = Grants([*map(filled, words)], environment, wanted, start)
    grants.notes += (
        f"if its host makes a path of {each}, it writes there too" for each in words if each and not filled(each)
    )
    return grants


def described(grants: Grants) -> list[str]:
    read = [each for each in dict.fromkeys(grants.read) if each not in grants.write and not each.startswith("/usr/")]
    write = [each for each in grants.named.values() if holds(each, grants.write)]
    lines = [f"writes: {', '.join(['its private home', *write])}", f"reads: {', '.join(['the system', *read])}"]
    warnings = [f"warning: {way}"] if (way := way_out(grants)) else []
    return [shown(each, 2000) for each in (*lines, *grants.notes)] + warnings


def way_out(grants: Grants, host_files: Iterable[Path] = ()) -> str | None:
    """Safe for a terminal."""
    named = (each for each in host_files if is_within(str(each.resolve()), grants.write))
    file = next(named, None) or host_file_within(grants.write)
    return f"it can write {shown(str(file), 300)}, and so have a host start it unconfined" if file else None


def _values(flags: list[str], wanted: str) -> list[str]:
    return [value for flag, value in pairwise(flags) if flag == wanted]


def _with_flags(entry: Entry, host: Host, flags: list[str]) -> Entry:
    words, end = entry["args"], entry["args"].index("--")
    others = [
        word
        for before, word in pairwise(["", *words[:end]])
        if word not in ("--confine", "--no-network", *_WITH_VALUE) and before not in _WITH_VALUE
    ]
    return hosts_form(entry | {"args": [*others, *flags, *words[end:]]}, host)
