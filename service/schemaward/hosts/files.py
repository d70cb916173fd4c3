"""A file that a person edits: read as they saved it, written back the same way, and never lost."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from tomlkit.exceptions import TOMLKitError

from schemaward_inspect.text import shown

from ..api.errors import SchemawardError
from ..config.locations import state_folder
from . import jsonc, toml
from .known import Where

# Each file has a folder of backups, with a link back to it.
_BACKUPS, _LINK = "backups-1", "file"


class HostFileError(SchemawardError):
    pass


class HostFile:
    """One version of a file. `text` has plain line ends if the file's were all CRLF."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        self.path = path
        self.is_toml = path.suffix.lower() == ".toml"
        self._format = toml if self.is_toml else jsonc
        with self._explained():
            self.data = path.read_bytes() if data is None else data
            self._encoding = json.detect_encoding(self.data)
            text = self.data.decode(self._encoding)
            self._newline = "\r\n" if text.count("\n") == text.count("\r\n") > 0 else "\n"
            self.text = text.replace(self._newline, "\n")
            self.document: Any = self._format.loads(self.text)

    def changed(self, changes: Mapping[Where, dict[str, Any]]) -> "HostFile":
        """The new text is read back, and must mean exactly what was asked."""
        if not changes:
            return self
        with self._explained():
            text = self._format.rewritten(self.text, changes)
            new = HostFile(self.path, text.replace("\n", self._newline).encode(self._encoding))
            expected = self._format.loads(self.text)
            for where, wanted in changes.items():
                table = reduce(getitem, where, expected)
                table.clear()
                table.update(wanted)
            if new.document != expected:
                raise ValueError("it is laid out in a way that cannot be edited safely")
        return new

    def replace_with(self, new: "HostFile") -> Path | None:
        """Returns the backup. The file keeps its links, mode, owner and access list."""
        target = self.path.resolve()
        with self._explained():
            status = target.stat() if self.data or target.exists() else None
            backup = self._back_up() if status else None
            target.parent.mkdir(0o700, parents=True, exist_ok=True)
            if status and target.read_bytes() != self.data:
                raise ValueError("something else has just changed it; close the host, and try again")
            if status and not _can_be_replaced(target, status):
                with target.open("r+b") as file:
                    file.truncate(file.write(new.data))
                return backup
            with _replacing(target, new.data) as draft:
                if status:
                    os.chown(draft, status.st_uid, status.st_gid)
                    draft.chmod(status.st_mode & 0o7777)
        return backup

    def is_tracked(self) -> bool:
        """By git. A repository's own settings must run nothing here."""
        words = ["git", "-c", "core.fsmonitor=false", "ls-files", "--error-unmatch", "--", self.path.resolve().name]
        with suppress(OSError):
            return not subprocess.run(
                words, cwd=self.path.resolve().parent, capture_output=True, check=False
            ).returncode
        return False

    def backups(self) -> list[Path]:
        """The oldest first. They are not beside the file, where a secret in one could be committed."""
        return sorted(self._backup_folder().glob("[0-9]*"))

    def _backup_folder(self) -> Path:
        return state_folder() / _BACKUPS / hashlib.sha256(bytes(self.path.resolve())).hexdigest()[:12]

    def _back_up(self) -> Path:
        state_folder().mkdir(0o700, parents=True, exist_ok=True)
        (folder := self._backup_folder()).mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (folder / _LINK).symlink_to(self.path.absolute())
        stamp = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{len(self.backups()):03}"
        with _replacing(backup := folder / f"{stamp}-{self.path.name[-100:]}", self.data):
            return backup

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, RecursionError, TOMLKitError) as error:
            raise HostFileError(f"{shown(str(self.path), 300)}: {shown(_why(error), 300)}") from None


def _can_be_replaced(target: Path, status: os.stat_result) -> bool:
    """A new file would lack its other names and its attributes, and would take its folder's access list."""
    is_ours = os.geteuid() == 0 or (status.st_uid == os.geteuid() and status.st_gid in (os.getegid(), *os.getgroups()))
    with suppress(OSError):
        if sys.platform == "linux" and any(
            set(os.listxattr(each)) - {"security.selinux"} for each in (target, target.parent)
        ):
            return False
    return is_ours and status.st_nlink == 1


def edited_before() -> list[Path]:
    links = (folder / _LINK for folder in (state_folder() / _BACKUPS).glob("*"))
    return sorted(each.readlink() for each in links if each.is_symlink())


def readable(paths: Iterable[Path]) -> dict[Path, HostFile]:
    """A host takes nothing from a file that it cannot read either."""
    files = {}
    for path in paths:
        with suppress(HostFileError):
            files[path] = HostFile(path)
    return files


def _why(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "not UTF-8; save it as UTF-8"
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON: {error}"
    return getattr(error, "strerror", None) or str(error)


@contextmanager
def _replacing(target: Path, data: bytes) -> Iterator[Path]:
    """Yields a private draft, which then takes the target's place in one step."""
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".schemaward-")
    try:
        with os.fdopen(descriptor, "wb") as draft:
            draft.write(data)
            draft.flush()
            os.fsync(descriptor)
        yield Path(name)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)
