"""The SQLite file, its format, and the one way into it."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from schemaward_inspect.text import shown

from ..api.errors import SchemawardError

FORMAT = 1
FILE_NAME = "state.sqlite3"
_APPLICATION = int.from_bytes(b"ward")
_PAGE_BYTES, _MOST_BYTES = 4096, 1 << 30
_WAIT_S = 10
# Tools' names are BLOBs of UTF-8, since one may hold a lone surrogate.
_TABLES = f"""
PRAGMA page_size = {_PAGE_BYTES};
PRAGMA auto_vacuum = FULL;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
BEGIN;
CREATE TABLE first_used (server TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE texts (server TEXT, digest TEXT, text BLOB NOT NULL, PRIMARY KEY (server, digest));
CREATE TABLE seen (server TEXT, digest TEXT, tool BLOB NOT NULL, mode TEXT NOT NULL, PRIMARY KEY (server, digest));
CREATE TABLE approved (server TEXT, digest TEXT, tool BLOB NOT NULL, by_operator INT, PRIMARY KEY (server, digest));
CREATE TABLE reviewed (server TEXT, digest TEXT, tool BLOB, PRIMARY KEY (server, tool, digest));
CREATE TABLE quarantines (
    holder TEXT, tool BLOB, constraints BLOB, origin BLOB, since REAL, repeats INT,
    code TEXT, pointer TEXT, message TEXT,
    PRIMARY KEY (holder, tool, constraints)
);
COMMIT;
"""
_RESTART = "restart the service (the shared one ends if you remove ~/.schemaward/shared.sock)"
_ADVICE = {
    "SQLITE_FULL": "it or its disk is full; free some space",
    "SQLITE_CORRUPT": f"it is damaged; restore it from a backup, or move it away to start afresh, and {_RESTART}",
    "SQLITE_BUSY": f"another process has held it for over {_WAIT_S} s",
}
_ADVICE["SQLITE_IOERR_WRITE"] = "it cannot be written; its disk may be full"
_ADVICE["SQLITE_NOTADB"] = _ADVICE["SQLITE_CORRUPT"]


class StateError(SchemawardError):
    pass


def name_bytes(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def name_text(name: bytes) -> str:
    return name.decode(errors="surrogatepass")


class Database:
    """For one thread at a time."""

    def __init__(self, folder: Path, *, create: bool) -> None:
        self._path = path = folder.absolute() / FILE_NAME
        with self._explained():
            if not path.exists():
                if not create:
                    raise self.error("nothing has been recorded yet; start the host, or check state_dir")
                _create(path)
            self._connection = sqlite3.connect(
                f"{path.as_uri()}?mode=rw", _WAIT_S, isolation_level=None, check_same_thread=False, uri=True
            )
            self._opened = path.stat()
            self._connection.execute(f"PRAGMA max_page_count = {_MOST_BYTES // _PAGE_BYTES}")
        with self.transaction(writes=False) as rows:
            if rows.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise self.error(_ADVICE["SQLITE_CORRUPT"])

    def close(self) -> None:
        self._connection.close()

    def error(self, reason: str) -> StateError:
        return StateError(f"the store {shown(str(self._path), 300)}: {reason}")

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        """The format is checked each time, as a newer version may have migrated the file meanwhile."""
        with self._explained(), self._connection as rows:
            # Starting afresh by itself would give every server a first use, perhaps in the middle of a restore.
            if not self._path.exists() or not os.path.samestat(self._path.stat(), self._opened):
                raise self.error(f"it has been moved or replaced; {_RESTART}")
            rows.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            application, version = (rows.execute(f"PRAGMA {key}").fetchone()[0] for key in _MARKS)
            if application != _APPLICATION or version < 1:
                raise self.error(_ADVICE["SQLITE_CORRUPT"])
            if version > FORMAT:
                raise self.error(f"a newer Schemaward wrote it (format {version}; this one reads {FORMAT}); upgrade")
            yield rows

    def revision(self) -> int:
        """It changes whenever another process writes."""
        with self.transaction(writes=False) as rows:
            return int(rows.execute("PRAGMA data_version").fetchone()[0])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self.error(_ADVICE.get(getattr(error, "sqlite_errorname", ""), shown(str(error), 200))) from None
        except UnicodeDecodeError:
            raise self.error(_ADVICE["SQLITE_CORRUPT"]) from None
        except OSError as error:
            raise self.error(error.strerror or str(error)) from None


_MARKS = ("application_id", "user_version")


def _create(path: Path) -> None:
    """The file appears whole or not at all, so an empty one is damage and never a fresh start."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".new-") as draft:
        with closing(sqlite3.connect(draft.name)) as connection:
            connection.executescript(_TABLES)
        with suppress(FileExistsError):
            os.link(draft.name, path)
