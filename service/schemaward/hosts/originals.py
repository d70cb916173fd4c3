"""What a file held before it was guarded, as far as its backups tell."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from .entries import guarded_name, unguarded
from .files import HostFile, HostFileError
from .known import Host, Where
from .places import entries_in


class Originals:
    def __init__(self, file: HostFile, host: Host) -> None:
        self._file, self._host = file, host

    @cached_property
    def versions(self) -> list[HostFile]:
        """The newest first."""
        found = []
        for backup in reversed(self._file.backups()):
            with suppress(HostFileError, OSError):
                found.append(HostFile(self._file.path, backup.read_bytes()))
        return found

    @cached_property
    def _entries(self) -> dict[Where, Any]:
        """Each as it was when it was last without the proxy."""
        return {
            where: entry
            for version in reversed(self.versions)
            for where, entry in entries_in(version, self._host).items()
            if not guarded_name(entry, self._host)
        }

    def unguarded(self, where: Where, entry: Any) -> Any:
        return unguarded(entry, self._entries.get(where), self._host) if guarded_name(entry, self._host) else entry
