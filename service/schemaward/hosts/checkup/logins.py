"""The logins that guarded servers have asked for, and those that several of them share."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from schemaward_inspect.text import shown

from ...config.locations import logins_folder
from ...upstream.login_files import LoginFiles
from ..entries import expanded
from .problem import Problem, command


class Remote(NamedTuple):
    """`url` is as the entry has it."""

    url: str
    name: str
    has_credential: bool


def problems(remotes: Iterable[Remote]) -> Iterator[Problem]:
    for url, group in groupby(sorted(remotes), lambda each: each.url):
        files, entries = LoginFiles(logins_folder(), expanded(url)), list(group)
        # A query or a password is not for the screen.
        given = "ITS-URL" if "?" in url or "@" in url or expanded(url) != url else url
        sharing = files.sharing(each.name for each in entries if not each.has_credential)
        for _, name, _ in entries:
            login = command("login", "--url", given, "--name", name)
            if files.is_needed(name):
                yield Problem("login", shown(name, 200), "its server has asked for a login", login)
            elif name in sharing:
                others = shown(", ".join(each for each in sharing if each != name), 1000)
                yield Problem(
                    "login", shown(name, 200), f"it shares one login, and so one account, with {others}", login
                )
