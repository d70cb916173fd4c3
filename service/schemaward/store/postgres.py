"""The store in a PostgreSQL database. It connects at first use, and again after a loss."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from itertools import islice
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from schemaward_inspect.text import shown

from ..config.kinds import SettingsError
from .database import FORMAT, Database, NoStoreError, Result, StoreDownError, Transaction
from .tables import format_2, upgrade

_CONNECT_S, _ANSWER_S = 3, 5
# Rows that are sent together must all be answered within the one wait.
_BATCH = 500
_NOW = "date_part('epoch', statement_timestamp())"
# A replica that freezes while it has the writers' turn must not keep it.
_TIMEOUTS = "SET LOCAL idle_in_transaction_session_timeout = '4s'; SET LOCAL statement_timeout = '5s'"
_BEGIN_WRITING = f"BEGIN ISOLATION LEVEL READ COMMITTED; {_TIMEOUTS}"
_BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_HEAD = "SELECT format, identity, revision, :now FROM store"
_IS_OLD = "SELECT 1 FROM store WHERE format < ?"
_CREATION_LOCK = int.from_bytes(b"ward")
_REPLACED = "it has been emptied or replaced; restore it, or restart the service to start afresh"
# Errors name these parts. One that has another form may have swallowed some of the password.
_PARTS = {"host": "[^@=]*", "port": "[0-9,]*", "dbname": "[^@=]*", "user": "[^:=]*"}
_SECRET_PARTS = ("password", "sslpassword")


class _NoAnswerError(psycopg.OperationalError):
    pass


class _Connection(psycopg.Connection[Any]):
    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        """No setting of libpq's ends the wait for a server that is frozen but still connected."""
        try:
            return super().wait(gen, interval, timeout or _ANSWER_S)
        except psycopg.errors._WaitTimeout:
            raise _NoAnswerError(f"no answer within {_ANSWER_S} s") from None


def _translated(statement: str) -> str:
    return statement.replace("?", "%s").replace(":now", _NOW)


class _Transaction(Transaction):
    def __init__(self, connection: _Connection) -> None:
        self._connection = connection

    def execute(self, statement: str, *values: object) -> Result:
        return self._connection.execute(_translated(statement), values or None, binary=bool(values))

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        rest = iter(rows)
        while batch := list(islice(rest, _BATCH)):
            self._connection.cursor().executemany(_translated(statement), batch)


class Postgres(Database):
    def __init__(self, url: str, *, create: bool) -> None:
        given = _parsed(url)
        self._options = {"connect_timeout": _CONNECT_S, "application_name": "schemaward", **given}
        self._options["client_encoding"] = "UTF8"  # or a SQL_ASCII database would give text as bytes
        self.name = shown(f"postgresql://{given.get('host', '')}:{given.get('port', 5432)}/{given.get('dbname', '')}")
        self._may_create = create
        self._identity: str | None = None
        self._connection: _Connection | None = None

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Transaction]:
        with self._explained():
            self.statement(_BEGIN_WRITING if writes else _BEGIN_READING)
            assert self._connection
            rows = _Transaction(self._connection)
            rows.revision, rows.now = self._checked(rows.first(_HEAD + " FOR UPDATE" * writes))
            yield rows
            rows.execute("COMMIT")

    def statement(self, statement: str, *values: object) -> Result:
        with self._explained():
            if self._connection:
                try:
                    return _Transaction(self._connection).execute(statement, *values)
                except psycopg.Error:
                    if not self._connection.closed:
                        raise
            # The server may have restarted since the connection was last used.
            return self._connect().execute(statement, *values)

    def revision(self) -> int:
        return self._checked(next(iter(self.statement(_HEAD)), None))[0]

    def another(self) -> Database:
        other = copy(self)
        other._connection, other._may_create = None, False
        return other

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _connect(self) -> _Transaction:
        self.close()
        self._connection = _Connection.connect(autocommit=True, prepare_threshold=None, **self._options)
        self.role, self.has_reconnected = self._connection.info.user, True
        rows = _Transaction(self._connection)
        has_tables = self._identity is not None or _has_tables(rows)
        if not has_tables and not self._may_create:
            raise self.error("nothing has been recorded yet; start the service, or check the URL", NoStoreError)
        if not has_tables or rows.first(_IS_OLD, FORMAT):
            rows.execute(f"{_BEGIN_WRITING}; SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
            if not _has_tables(rows):  # another replica may have come first
                rows.execute(";".join(format_2("BYTEA")))
            if rows.first(f"{_IS_OLD} FOR UPDATE", FORMAT):
                upgrade(rows)
            rows.execute("COMMIT")
        self._checked(rows.first(_HEAD))
        return rows

    def _checked(self, head: tuple[int, str, int, float] | None) -> tuple[int, float]:
        # Going on with another store would give every server a first use, perhaps in the middle of a restore.
        if head is None or self._identity not in (None, head[1]):
            raise self.error(_REPLACED)
        self.check_format(head[0])
        self._identity = head[1]
        return head[2:]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Closing also rolls back."""
        try:
            yield
        except BaseException as error:
            is_lost = self._connection is None or self._connection.closed
            self.close()
            if not isinstance(error, psycopg.Error):
                raise
            reason = shown(str(error).partition("\n")[0], 300)
            if is_lost or isinstance(error, _NoAnswerError | psycopg.errors.QueryCanceled):
                raise self.error(f"it cannot be reached ({reason})", StoreDownError) from None
            raise self.error(_REPLACED if isinstance(error, psycopg.errors.UndefinedTable) else reason) from None


def _parsed(url: str) -> dict[str, Any]:
    """libpq's own error may quote the password, and one wrong mark makes it take that for another part."""
    with suppress(psycopg.Error, UnicodeError):
        given = conninfo_to_dict(url)
        shown_parts = {key: str(value) for key, value in given.items() if key not in _SECRET_PARTS}
        if all(re.fullmatch(_PARTS.get(key, "(?!.*password=).*"), value) for key, value in shown_parts.items()):
            return given
    raise SettingsError(
        "state_url_env: its variable must hold a URL like postgresql://USER:PASSWORD@HOST/NAME, "
        "with any @, / or % in the password percent-encoded, and only libpq's own parameters"
    )


def _has_tables(rows: Transaction) -> bool:
    # Unlike to_regclass, this reads no cache, which may be stale after a wait for the lock.
    return bool(rows.first("SELECT 1 FROM pg_tables WHERE tablename = 'store' AND schemaname = current_schema()"))
