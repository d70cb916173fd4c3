"""Gives each entry its NAME. A NAME has settings, approvals, a login and a home, so it follows only a real move."""

import hashlib
import itertools
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..config.locations import state_folder
from .entries import common_form, guarded_name, identity
from .files import HostFile, HostFileError, edited_before, readable
from .known import Host, Where
from .originals import Originals
from .places import entries_in


class Owner(NamedTuple):
    """Where a NAME's entry is, a hash of what it starts, and whether its user has said no to confining it."""

    path: str
    where: list[str]
    server: str
    declined: bool = False


class Names:
    """It writes nothing until `save`."""

    def __init__(self) -> None:
        self.owners: dict[str, Owner] = {}
        self._folder = state_folder() / "names-1"

    def of(self, file: HostFile, host: Host, where: Where, entry: Any, original: Any) -> str:
        """It depends on the entry's place and not on its command, so approvals last through a server's upgrades."""
        here = Owner(str(file.path.resolve()), list(where), _hash(identity(common_form(original, host))))
        earlier = guarded_name(entry, host)
        owner = earlier and earlier != _name_at(here, 0) and (self.owner(earlier) or _in_backups(earlier, file, host))
        if (
            earlier
            and owner
            and (owner[:2] == here[:2] or (owner.server == here.server and not _is_there(earlier, owner, host)))
        ):
            name = earlier
        else:
            candidates = (_name_at(here, number) for number in itertools.count())
            name = next(each for each in candidates if (self.owner(each) or here)[:2] == here[:2])
        self.owners[name] = here._replace(declined=(self.owner(name) or here).declined)
        return name

    def owner(self, name: str) -> Owner | None:
        with suppress(OSError, ValueError, TypeError):
            return self.owners.get(name) or Owner(*json.loads((self._folder / name).read_bytes()))
        return None

    def save(self, name: str) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        (self._folder / name).write_text(json.dumps(self.owners[name]))


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()


def _name_at(place: Owner, number: int) -> str:
    title = re.sub(r"[^A-Za-z0-9_]+", "-", place.where[-1]).strip("-")[:60] or "server"
    return f"{title}-{_hash([place.path, place.where, *[number] * bool(number)])[:8]}"


def _is_there(name: str, owner: Owner, host: Host) -> bool:
    path = Path(owner.path)
    try:
        return path.exists() and guarded_name(entries_in(HostFile(path), host).get(tuple(owner.where)), host) == name
    except HostFileError:
        return True


def _in_backups(name: str, file: HostFile, host: Host) -> Owner | None:
    """For a NAME that has no record, since 0.2.0 kept none."""
    for path in edited_before():
        there = readable([path]).get(path) or HostFile(path, b"")
        for version in Originals(there, host).versions if there.is_toml == file.is_toml else ():
            for where, entry in entries_in(version, host).items():
                owner = Owner(str(path.resolve()), list(where), _hash(identity(common_form(entry, host))))
                if _name_at(owner, 0) == name and not guarded_name(entry, host):
                    return owner
    return None
