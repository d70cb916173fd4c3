"""The store as one SQLite file."""

import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from copy import copy
from pathlib import Path
from time import time
from typing import Any

from schemaward_inspect.text import shown

from .database import FORMAT, RESTART, Database, NoStoreError, Result, StateError, StoreDownError, Transaction
from .tables import format_2, upgrade

FILE_NAME = "state.sqlite3"
_APPLICATION = int.from_bytes(b"ward")
_PAGE_BYTES, _MOST_BYTES = 4096, 1 << 30
_WAIT_S = 10
_DAMAGED = f"it is damaged; restore it from a backup, or move it away and review every server again, and {RESTART}"
_ADVICE = {
    "SQLITE_FULL": "it or its disk is full; free some space",
    "SQLITE_IOERR_WRITE": "it cannot be written; its disk may be full",
    "SQLITE_CORRUPT": _DAMAGED,
    "SQLITE_NOTADB": _DAMAGED,
    "SQLITE_BUSY": f"another process has held it for over {_WAIT_S} s",
}
# Format 1 knew only tools, and one review for each server. It could not tell a tool that was removed from one that
# only an absent caller sees, so approving such a removal revokes nothing.
_FROM_FORMAT_1 = {
    "first_used": "SELECT server, 'tools', 0 FROM old_first_used",
    "texts": "SELECT * FROM old_texts",
    "seen": "SELECT server, 'tools', digest, tool, mode, '', "
    "coalesce((SELECT length(text) FROM old_texts t WHERE t.server = s.server AND t.digest = s.digest), 0), 0 "
    "FROM old_seen s",
    "approved": "SELECT server, 'tools', digest, tool, by_operator, "
    "CASE WHEN (server, tool) IN (SELECT server, tool FROM old_seen) THEN '' ELSE 'unsure' END FROM old_approved",
    "reviewed": "SELECT server, '', 'tools', tool, coalesce(nullif(digest, ''), '?'), NULL FROM old_reviewed",
    "quarantines": "SELECT * FROM old_quarantines",
}


class _Rows(list[Any]):
    rowcount = 0


class _Transaction(Transaction):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self.now = connection, time()
        (self.revision,) = self.first("SELECT revision FROM store")

    def execute(self, statement: str, *values: object) -> Result:
        cursor = self._connection.execute(statement.replace(":now", "now()"), values)
        rows = _Rows(cursor)
        rows.rowcount = cursor.rowcount
        return rows

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(statement, rows)


class Sqlite(Database):
    def __init__(self, folder: Path, *, create: bool) -> None:
        self._path = path = folder.absolute() / FILE_NAME
        self.name = shown(str(path), 300)
        self._connection: sqlite3.Connection | None = None
        with self._explained():
            if not path.exists():
                if not create:
                    raise self.error("nothing has been recorded yet; start the host, or check state_dir", NoStoreError)
                _create(path)
            self._opened = path.stat()
        with self._begun("BEGIN") as (connection, version):
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise self.error(_DAMAGED)
        if version < FORMAT:
            with self._begun("BEGIN IMMEDIATE") as (connection, version):
                if version < FORMAT:  # another process may have come first
                    _migrate(connection, version)

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Transaction]:
        with self._begun("BEGIN IMMEDIATE" if writes else "BEGIN") as (connection, _):
            yield _Transaction(connection)

    def statement(self, statement: str, *values: object) -> Result:
        with self.transaction(writes=not statement.startswith("SELECT")) as rows:
            return rows.execute(statement, *values)

    def revision(self) -> int:
        with self.transaction(writes=False) as rows:
            return rows.revision

    def another(self) -> Database:
        other = copy(self)
        other._connection = None
        return other

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @contextmanager
    def _begun(self, begin: str) -> Iterator[tuple[sqlite3.Connection, int]]:
        with self._explained():
            # Starting afresh by itself would give every server a first use, perhaps in the middle of a restore.
            if not self._path.exists() or not os.path.samestat(self._path.stat(), self._opened):
                raise self.error(f"it has been moved or replaced; {RESTART}")
            self._connection = self._connection or self._connect(f"{self._path.as_uri()}?mode=rw")
            with self._connection as connection:
                connection.execute(begin)
                application, version = (
                    connection.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version")
                )
                if application != _APPLICATION or version < 1:
                    raise self.error(_DAMAGED)
                self.check_format(version)
                yield connection, version

    def _connect(self, address: str) -> sqlite3.Connection:
        connection = sqlite3.connect(address, _WAIT_S, isolation_level=None, check_same_thread=False, uri=True)
        connection.create_function("now", 0, time)
        connection.execute(f"PRAGMA max_page_count = {_MOST_BYTES // _PAGE_BYTES}")
        return connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorname", "")
            reason = _ADVICE.get(code, shown(str(error), 200))
            raise self.error(reason, StoreDownError if code == "SQLITE_BUSY" else StateError) from None
        except UnicodeDecodeError:
            raise self.error(_DAMAGED) from None
        except OSError as error:
            raise self.error(error.strerror or str(error)) from None


def _create(path: Path) -> None:
    """The file appears whole or not at all, so an empty one is damage and never a fresh start."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    marks = {"page_size": _PAGE_BYTES, "auto_vacuum": "FULL", "application_id": _APPLICATION}
    script = [*(f"PRAGMA {key} = {value}" for key, value in marks.items()), "BEGIN", *format_2("BLOB")]
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".new-") as draft:
        with closing(sqlite3.connect(draft.name, isolation_level=None)) as connection:
            connection.executescript(";".join(script))
            _migrate(connection, 2)
            connection.execute("COMMIT")
        with suppress(FileExistsError):
            os.link(draft.name, path)


def _migrate(connection: sqlite3.Connection, version: int) -> None:
    from_format_1 = (
        *(f"ALTER TABLE {table} RENAME TO old_{table}" for table in _FROM_FORMAT_1),
        *format_2("BLOB"),
        *(f"INSERT INTO {table} {rows}" for table, rows in _FROM_FORMAT_1.items()),
        "INSERT INTO reviews SELECT DISTINCT server, '', '', 0 FROM reviewed",
        *(f"DROP TABLE old_{table}" for table in _FROM_FORMAT_1),
    )
    for statement in from_format_1 if version == 1 else ():
        connection.execute(statement)
    upgrade(_Transaction(connection))
    connection.execute(f"PRAGMA user_version = {FORMAT}")
