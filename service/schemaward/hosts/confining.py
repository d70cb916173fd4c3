"""A guarded entry's confinement: the flags that say it, and what they come to."""

import os
from itertools import pairwise
from pathlib import Path

from schemaward_inspect.text import shown

from ..confine.confinement import NO_LANDLOCK
from ..confine.grants import CannotConfineError, Grants, Wanted
from ..confine.kernel import abi
from .entries import VARIABLE, Entry, common_form, expanded, hosts_form, proxy_words, variables_of
from .known import Host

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
    command = [filled(each) for each in entry["args"][entry["args"].index("--") + 1 :]]
    return Grants(command, environment, wanted, os.path.realpath(Path(folder, filled(entry.get("cwd") or "."))))


def described(grants: Grants) -> list[str]:
    read = [each for each in dict.fromkeys(grants.read) if each not in grants.write and not each.startswith("/usr/")]
    lines = [f"writes: {', '.join(['its private home', *(e for e in grants.named.values() if e in grants.write)])}"]
    return [shown(each, 2000) for each in (*lines, f"reads: {', '.join(['the system', *read])}", *grants.notes)]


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
