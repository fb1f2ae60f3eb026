"""The SQLite file: its schema, its privacy, and transactions that several processes can share."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jev_prune.errors import StoreError

FORMAT = 1
WAIT_SECONDS = 30

# Text that came from a transcript is stored as UTF-8 in BLOBs, because SQLite's own text holds
# neither lone surrogates nor, dependably, NUL.
_SCHEMA = (
    # `indexed` is the last row of `outputs` that `trigrams` covers.
    "CREATE TABLE meta (secret BLOB NOT NULL, indexed INTEGER NOT NULL)",
    # A forgotten output keeps its row, with no text, so that recall can say what became of it.
    """CREATE TABLE outputs (
        n INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, session TEXT NOT NULL,
        created REAL NOT NULL, forgotten REAL,
        call_id BLOB, label BLOB, text BLOB, attachments TEXT, kind TEXT NOT NULL)""",
    """CREATE TABLE sessions (
        name TEXT PRIMARY KEY, used REAL NOT NULL, revision INTEGER NOT NULL DEFAULT 0,
        anchor TEXT NOT NULL DEFAULT '', projection TEXT NOT NULL DEFAULT '',
        notes TEXT NOT NULL DEFAULT '')""",
    "CREATE TABLE prunes (n INTEGER PRIMARY KEY, id TEXT UNIQUE, parent TEXT, tip TEXT, body TEXT)",
    "CREATE TABLE heads (session TEXT, id TEXT, PRIMARY KEY (session, id))",
    # A session's lineage: the outputs it archived or inherited.
    """CREATE TABLE holds (
        session TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (session, id)) WITHOUT ROWID""",
    "CREATE INDEX holders ON holds (id)",
    # `previous` is the projection that an undo returns to; NULL once there is nothing to undo.
    """CREATE TABLE events (
        n INTEGER PRIMARY KEY, session TEXT NOT NULL, time REAL NOT NULL, trigger TEXT NOT NULL,
        scorer TEXT NOT NULL, tokens_before INTEGER NOT NULL, tokens_after INTEGER NOT NULL,
        outputs INTEGER NOT NULL, thinking_dropped INTEGER NOT NULL, steps_folded INTEGER NOT NULL,
        summary_avoided INTEGER NOT NULL, project TEXT NOT NULL, previous TEXT)""",
    "CREATE INDEX events_by_session ON events (session)",
    """CREATE VIRTUAL TABLE trigrams USING fts5(
        text, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1')""",
)


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


class Database:
    def __init__(self, path: Path | None) -> None:
        """With no path, the database lives in memory."""
        self.path = path
        self._lock = threading.RLock()
        with self._errors():
            if path is not None:
                _create_private(path)
            self._connection = sqlite3.connect(
                path or ":memory:",
                timeout=WAIT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def run(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._lock, self._errors():
            return self._connection.execute(statement, parameters).fetchall()

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._lock, self._errors():
            self._connection.executemany(statement, rows)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything inside is on disk when it ends, or none of it is."""
        with self._lock, self._errors():
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    def _prepare(self) -> None:
        self.run("PRAGMA synchronous = FULL")
        if self._format() == 0:
            self.run("PRAGMA page_size = 16384")
            self._enter_wal()
            with self.transaction():
                if self._format() == 0:  # Another process may have got here first.
                    for statement in _SCHEMA:
                        self.run(statement)
                    self.run("INSERT INTO meta VALUES (?, 0)", [os.urandom(32)])
                    self.run(f"PRAGMA user_version = {FORMAT}")
        if (found := self._format()) != FORMAT:
            raise StoreError(f"{self.path} has format {found}: it needs a newer jev-prune")

    def _format(self) -> int:
        return int(self.run("PRAGMA user_version")[0][0])

    def _enter_wal(self) -> None:
        # SQLite does not wait for this lock as it does for the others.
        deadline = time.monotonic() + WAIT_SECONDS
        with self._errors():
            while True:
                try:
                    self._connection.execute("PRAGMA journal_mode = WAL")
                    return
                except sqlite3.OperationalError as error:
                    if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StoreError(f"cannot use the archive {self.path}: {cause}") from error


def _create_private(path: Path) -> None:
    """SQLite gives its journal files the mode of the database."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Never open a file that exists: closing it would drop this process's SQLite locks on it.
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
