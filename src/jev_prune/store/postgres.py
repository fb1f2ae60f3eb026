"""The `Database` for several machines: a PostgreSQL server, through psycopg and its pool."""

import contextlib
import hashlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from jev_prune.errors import StoreError
from jev_prune.store.database import (
    FORMAT,
    SCHEMA,
    WAIT_SECONDS,
    encode,
    new_secret,
    refuse_unknown_format,
)

_TYPES = {"key": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "bytes": "BYTEA", "compact": ""}
SILENCE_SECONDS = WAIT_SECONDS + 15
_CONNECTIONS = 8
_WRITERS = 6
"""Writers that wait for a lock must leave some connections to readers."""
_POLL_SECONDS = 0.05
# Without these, a server that has dropped off the network would hold a caller for many minutes.
_DEFAULTS = {
    "application_name": "jev-prune",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "20000",
}
_SETUP = f"""
    SET search_path = jev_prune;
    SET lock_timeout = '{WAIT_SECONDS}s';
    SET idle_in_transaction_session_timeout = '{2 * WAIT_SECONDS}s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'
"""
_ARCHIVE_LOCK = int.from_bytes(b"jevprune")

# The caller is told of each failure. Without a handler, the pool would print it as well.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())

_Connection = psycopg.Connection[tuple[Any, ...]]


class _Transaction:
    def __init__(self, connection: _Connection) -> None:
        self._cursor = connection.cursor(binary=True)

    def run(self, statement: str, *values: Any) -> list[Any]:
        self._cursor.execute(statement.replace("?", "%s"), values)
        return self._cursor.fetchall() if self._cursor.description else []

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self._cursor.executemany(statement.replace("?", "%s"), rows)

    def insert(self, statement: str, *values: Any) -> int:
        return int(self.run(f"{statement} RETURNING n", *values)[0][0])


class Postgres:
    """The tables are in the schema `jev_prune`, which the first caller creates."""

    def __init__(self, url: str) -> None:
        self._options = _DEFAULTS | _parsed(url)
        self.location = _printable(self._options)
        self.index_path: Path | None = None
        self.secret = b""
        self._pool: ConnectionPool[_Connection] | None = None
        self._guard = threading.Lock()
        self._writers = threading.Semaphore(_WRITERS)
        self._failures = 0
        self._failure = ""
        """Why the pool last failed to connect, which its own errors leave out."""
        try:
            with self._connection():
                pass
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def read(self) -> Iterator[_Transaction]:
        with self._connection("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY") as connection:
            yield _Transaction(connection)

    @contextlib.contextmanager
    def write(self, session: str | None = None, wait: bool = True) -> Iterator[_Transaction]:
        with self._turn_to_write(wait), self._connection("BEGIN") as connection:
            tx = _Transaction(connection)
            if session is None:
                tx.run("SELECT 1 FROM pg_advisory_xact_lock(?)", _ARCHIVE_LOCK)
            else:
                if not wait:
                    tx.run("SET LOCAL lock_timeout = '1ms'")
                tx.run("SELECT 1 FROM pg_advisory_xact_lock_shared(?)", _ARCHIVE_LOCK)
                tx.run("SELECT 1 FROM pg_advisory_xact_lock(?)", _lock_for(session))
            yield tx

    def count_recall(self) -> None:
        """A sequence takes no lock that another recall or a commit would wait for."""
        with contextlib.suppress(StoreError), self._connection() as connection:
            connection.execute("SELECT nextval('recalls')")

    def recalls(self) -> int:
        return self._number("SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM recalls")

    def size(self) -> int:
        return self._number(
            "SELECT sum(pg_total_relation_size(oid)) FROM pg_class"
            " WHERE relnamespace = 'jev_prune'::regnamespace AND relkind = 'r'"
        )

    def scrub(self) -> None:
        with self._connection() as connection:
            connection.execute("VACUUM packs, blobs, outputs, holds, prunes, heads, sessions")

    def _left_to_the_server(self) -> None:
        pass

    verify = make_room = shrink = _left_to_the_server

    def close(self) -> None:
        with self._guard:
            pool, self._pool = self._pool, None
        if pool is not None:
            pool.close(timeout=0.5)  # An attempt to connect need not be waited for.

    def _number(self, query: str) -> int:
        with self.read() as tx:
            return int(tx.run(query)[0][0])

    @contextlib.contextmanager
    def _turn_to_write(self, wait: bool) -> Iterator[None]:
        if not self._writers.acquire(timeout=WAIT_SECONDS if wait else 0):
            raise self._error("too many writes are waiting")
        try:
            yield
        finally:
            self._writers.release()

    @contextlib.contextmanager
    def _connection(self, begin: str = "") -> Iterator[_Connection]:
        try:
            pool, connection = self._begin(begin)
            try:
                yield connection
                connection.commit()
            finally:
                with contextlib.suppress(psycopg.Error):
                    connection.rollback()
                pool.putconn(connection)
        except psycopg.Error as error:
            # The error itself is left out of the chain: it carries the connection's password.
            raise self._error(str(error)) from None

    def _begin(self, begin: str) -> tuple[ConnectionPool[_Connection], _Connection]:
        """A connection that has just answered. After a restart, those in the pool are all dead."""
        deadline, failures = time.monotonic() + WAIT_SECONDS, self._failures
        while time.monotonic() < deadline:
            pool = self._open_pool()
            try:
                connection = pool.getconn(_POLL_SECONDS)
            except (PoolTimeout, PoolClosed):
                if self._failures > failures:
                    raise self._error(self._failure) from None
                continue
            try:
                connection.execute(begin)
            except BaseException as error:
                connection.close()
                pool.putconn(connection)
                if not isinstance(error, psycopg.Error):
                    raise
            else:
                return pool, connection
        raise self._error(f"no connection came free in {WAIT_SECONDS} seconds")

    def _open_pool(self) -> ConnectionPool[_Connection]:
        with self._guard:
            if self._pool is None:
                self._pool = ConnectionPool(
                    connection_class=self._connection_class(),
                    kwargs={**self._options, "autocommit": True},
                    min_size=1,
                    max_size=_CONNECTIONS,
                    num_workers=1,
                    # The next caller tries again, and so never waits out a growing delay.
                    reconnect_timeout=0,
                    open=True,
                )
            return self._pool

    def _connection_class(self) -> type[_Connection]:
        database = self

        class Prepared(psycopg.Connection[tuple[Any, ...]]):
            @classmethod
            def connect(cls, *arguments: Any, **options: Any) -> Self:
                try:
                    with contextlib.ExitStack() as on_failure:
                        connection = super().connect(*arguments, **options)
                        on_failure.callback(connection.close)
                        database.secret = _prepare(connection, database.location)
                        on_failure.pop_all()
                except (psycopg.Error, StoreError) as error:
                    database._failure = str(error)
                    database._failures += 1
                    raise
                return connection

            def wait(self, gen: PQGen[RV], *arguments: Any, **options: Any) -> RV:
                return super().wait(_until_silent(gen, self), *arguments, **options)

        return Prepared

    def _error(self, cause: str) -> StoreError:
        first_line = " ".join(cause.partition("\n")[0].split())
        return StoreError(f"cannot use the archive {self.location}: {first_line}")


def _until_silent(steps: PQGen[RV], connection: _Connection) -> PQGen[RV]:
    """A frozen server, or a proxy with nothing behind it, keeps its socket open for ever.

    psycopg resumes an exchange several times a second, with a false value if nothing has arrived.
    """
    heard = time.monotonic()
    try:
        wanted = next(steps)
        while True:
            if ready := (yield wanted):
                heard = time.monotonic()
            elif time.monotonic() - heard > SILENCE_SECONDS:
                connection.pgconn.finish()
                raise psycopg.OperationalError(f"no answer in {SILENCE_SECONDS} seconds")
            wanted = steps.send(ready)
    except StopIteration as finished:
        result: RV = finished.value
        return result


def _prepare(connection: _Connection, location: str) -> bytes:
    """Set a new connection up, creating the tables if there are none. Returns the secret."""
    connection.execute(_SETUP)
    tx = _Transaction(connection)
    has_tables = "SELECT 1 FROM pg_tables WHERE schemaname = 'jev_prune' AND tablename = 'meta'"
    if not tx.run(has_tables):
        with connection.transaction():
            tx.run("SELECT 1 FROM pg_advisory_xact_lock(?)", _ARCHIVE_LOCK)
            if not tx.run(has_tables):  # Another process may have got here first.
                _create(tx)
    refuse_unknown_format(tx.run("SELECT number FROM format")[0][0], location)
    return bytes(tx.run("SELECT secret FROM meta")[0][0])


def _create(tx: _Transaction) -> None:
    # An administrator may have made the schema for a role that could not.
    if not tx.run("SELECT 1 FROM pg_namespace WHERE nspname = 'jev_prune'"):
        tx.run("CREATE SCHEMA jev_prune")
    for statement in SCHEMA:
        tx.run(statement.format(**_TYPES))
    tx.run("CREATE SEQUENCE recalls")
    tx.run(f"CREATE TABLE format AS SELECT {FORMAT} AS number")
    tx.run("INSERT INTO meta VALUES (?)", new_secret())


def _lock_for(session: str) -> int:
    return int.from_bytes(hashlib.sha256(encode(session)).digest()[:8], signed=True)


def _parsed(url: str) -> dict[str, str]:
    """Messages name the host, port, user and database, so none may hold a piece of a password."""
    with contextlib.suppress(psycopg.Error, ValueError):
        options = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        place = "".join(options.get(key, "") for key in ("host", "port", "dbname"))
        if not set(place) & set("@=") and "=" not in options.get("user", ""):
            return options
    raise StoreError(
        "the store's URL cannot be read; write postgresql://user:password@host/database,"
        " with any @, /, % or space in the password percent-encoded"
    )


def _printable(options: dict[str, str]) -> str:
    user = f"{options['user']}@" if "user" in options else ""
    port = f":{options['port']}" if "port" in options else ""
    return f"postgresql://{user}{options.get('host', '')}{port}/{options.get('dbname', '')}"
