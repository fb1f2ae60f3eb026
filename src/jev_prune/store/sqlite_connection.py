"""One connection to SQLite, and the ways to get one: to a new, an old or an unwritable archive."""

import contextlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jev_prune.errors import StoreError
from jev_prune.store.database import (
    FORMAT,
    SCHEMA,
    WAIT_SECONDS,
    DiskFull,
    new_secret,
    refuse_unknown_format,
)

_TYPES = {"key": "INTEGER PRIMARY KEY AUTOINCREMENT", "bytes": "BLOB", "compact": "WITHOUT ROWID"}
_CANNOT_WRITE = ("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR")
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")


class Connection:
    """A `Transaction`, for one thread at a time."""

    def __init__(self, target: Path | str, is_uri: bool = False) -> None:
        self._raw = sqlite3.connect(
            target, WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=is_uri
        )
        self.is_stand_in = False
        """It shows an archive that cannot be written now, as it was when this was opened."""

    def run(self, statement: str, *values: Any) -> list[Any]:
        statement = statement.replace("= ANY(?)", "IN (SELECT value FROM json_each(?))")
        bound = [json.dumps(value) if isinstance(value, list) else value for value in values]
        return self._raw.execute(statement, bound).fetchall()

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        self._raw.executemany(statement, rows)

    def insert(self, statement: str, *values: Any) -> int:
        return self._raw.execute(statement, values).lastrowid or 0

    def pragma(self, name: str) -> Any:
        return self.run(f"PRAGMA {name}")[0][0]

    @contextlib.contextmanager
    def transaction(self, begin: str = "BEGIN IMMEDIATE") -> Iterator[None]:
        self._raw.execute(begin)
        with self._raw:
            yield

    @contextlib.contextmanager
    def without_waiting(self) -> Iterator[None]:
        waited = self.pragma("busy_timeout")
        self.run("PRAGMA busy_timeout = 0")
        try:
            yield
        finally:
            self.run(f"PRAGMA busy_timeout = {waited}")

    def empty_journal(self) -> bool:
        """False if another connection is in the way."""
        return not self.pragma("wal_checkpoint(TRUNCATE)")

    def release_pages(self, count: int) -> None:
        # `execute` would stop after the first page.
        self._raw.executescript(f"PRAGMA incremental_vacuum({count})")

    def rebuild(self) -> None:
        """Write the file anew. It needs room for two more copies."""
        self.run("PRAGMA auto_vacuum = INCREMENTAL")
        self.run("VACUUM")

    def close(self) -> None:
        self._raw.close()


@contextlib.contextmanager
def translated_errors(location: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        kind = DiskFull if _code(error) in _NO_ROOM else StoreError
        raise kind(f"cannot use the archive {location}: {cause}") from error


def journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def create_private(path: Path) -> None:
    """SQLite gives its journal files the mode of the database."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Never open a file that exists: closing it would drop this process's SQLite locks on it.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def open_in_memory() -> Connection:
    connection = Connection(":memory:")
    _create(connection)
    return connection


def open_for_writing(path: Path) -> Connection:
    """Creates the archive, or brings it to the current format, if need be."""
    create_private(path)
    connection = Connection(path)
    with _closed_on_failure(connection):
        connection.run("PRAGMA synchronous = FULL")
        connection.run("PRAGMA fullfsync = ON")  # On macOS, fsync stops at the drive's cache.
        # Zeroing whole freed pages would need room in the journal. `scrub` removes them instead.
        connection.run("PRAGMA secure_delete = FAST")
        if connection.pragma("user_version") < FORMAT:
            _upgrade(connection)
        refuse_unknown_format(connection.pragma("user_version"), str(path))
    return connection


def open_for_reading(path: Path) -> Connection:
    """On a read-only or full disk, this is a stand-in."""
    try:
        return open_for_writing(path)
    except sqlite3.OperationalError as error:
        if not _code(error).startswith(_CANNOT_WRITE):
            raise
    journal = journal_of(path)
    # Even a reader needs to write beside the file, unless it is told that the file has everything.
    is_whole = not journal.exists() or journal.stat().st_size == 0
    connection = Connection(f"{path.as_uri()}?{'immutable=1' if is_whole else 'mode=ro'}", True)
    connection.is_stand_in = True
    with _closed_on_failure(connection):
        found = connection.pragma("user_version")
        if found < FORMAT:
            _upgrade_in_memory(connection, found)
        else:
            refuse_unknown_format(found, str(path))
    return connection


def _upgrade(connection: Connection) -> None:
    tables, version = connection.run(
        "SELECT (SELECT count(*) FROM sqlite_master), user_version FROM pragma_user_version"
    )[0]
    if version == 0 and tables:
        raise sqlite3.DatabaseError("it is another program's database")
    if version == 0:
        connection.run("PRAGMA auto_vacuum = INCREMENTAL")
        _enter_wal(connection)
    with connection.transaction():
        found = connection.pragma("user_version")  # Another process may have got here first.
        if found == 0:
            _create(connection)
        elif found == 1:
            from jev_prune.store import migration

            migration.set_aside(connection)
            _create_tables(connection)
            migration.convert(connection, migration.SET_ASIDE)
            migration.drop_old(connection)
        if found < FORMAT:
            connection.run(f"PRAGMA user_version = {FORMAT}")
    if found == 1:
        # The archive is whole without this. If there is no room for it, `forget` tries again.
        with contextlib.suppress(sqlite3.OperationalError):
            connection.rebuild()
    with contextlib.suppress(sqlite3.OperationalError), connection.without_waiting():
        connection.empty_journal()


def _upgrade_in_memory(connection: Connection, found: int) -> None:
    """Temporary tables hide the file's own from every statement that does not ask for `main`."""
    from jev_prune.store import migration

    connection.run("PRAGMA temp_store = MEMORY")
    with connection.transaction("BEGIN"):
        if found == 0:
            _create(connection, "TEMP TABLE")
        else:
            _create_tables(connection, "TEMP TABLE")
            migration.convert(connection, "main.")


def _create(connection: Connection, table: str = "TABLE") -> None:
    _create_tables(connection, table)
    connection.run("INSERT INTO meta VALUES (?)", new_secret())


def _create_tables(connection: Connection, table: str = "TABLE") -> None:
    for statement in SCHEMA:
        connection.run(statement.format(**_TYPES).replace("CREATE TABLE", f"CREATE {table}"))


def _enter_wal(connection: Connection) -> None:
    # SQLite does not wait for this lock as it does for the others.
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            connection.run("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if "BUSY" not in _code(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _code(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")


@contextlib.contextmanager
def _closed_on_failure(connection: Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection.close()
        raise
