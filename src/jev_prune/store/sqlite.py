"""The default `Database`: a SQLite file that any number of processes on one machine can share."""

import contextlib
import os
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from jev_prune.errors import StoreError
from jev_prune.store import index
from jev_prune.store.sqlite_connection import (
    Connection,
    journal_of,
    open_in_memory,
    translated_errors,
)
from jev_prune.store.sqlite_pool import Pool

_RESERVE_PAGES = 48
"""Enough for the journal of the smallest step that `forget` takes."""
_PAGES_AT_ONCE = 8


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self.index_path: Path | None = _beside(path, "index")
        self._path = path
        self._reserve = _beside(path, "reserve")
        self._tally = _beside(path, "recalls")
        self._pool = Pool(path)
        with translated_errors(self.location), self._pool.lend():
            pass

    @property
    def secret(self) -> bytes:
        return self._pool.secret

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        with (
            translated_errors(self.location),
            self._pool.lend() as connection,
            connection.transaction("BEGIN"),
        ):
            yield connection

    @contextlib.contextmanager
    def write(self, session: str | None = None, wait: bool = True) -> Iterator[Connection]:
        with self._writer(wait) as connection:
            patience = contextlib.nullcontext() if wait else connection.without_waiting()
            with patience, connection.transaction():
                yield connection
            if session is not None:
                self._keep_reserve(connection)

    def count_recall(self) -> None:
        """A byte for each, in a file of its own: a write to the archive would wait for the disk."""
        with contextlib.suppress(OSError), open(self._tally, "ab", opener=_private) as file:
            file.write(b".")

    def recalls(self) -> int:
        return _size(self._tally)

    def size(self) -> int:
        files = self._path, journal_of(self._path), self._reserve, _beside(self._path, "index")
        return sum(map(_size, files))

    def verify(self) -> None:
        with self.read() as connection:
            verdict = connection.pragma("quick_check(1)")
        if verdict != "ok":
            raise StoreError(f"the archive {self.location} is damaged: {verdict}")

    def make_room(self) -> None:
        with translated_errors(self.location):
            self._reserve.unlink(missing_ok=True)
            index.remove(self.index_path)

    def shrink(self) -> None:
        with self._writer() as connection:
            pages = _PAGES_AT_ONCE
            while free := connection.pragma("freelist_count"):
                connection.release_pages(pages)
                connection.empty_journal()
                if connection.pragma("freelist_count") >= free:
                    return  # Only a rebuild can shrink a file that was never rebuilt.
                pages += pages // 4  # Each step makes room for a larger one.

    def scrub(self) -> None:
        self.shrink()
        with self._writer() as connection:
            # A page in use can still hold a stale copy of a row. Only a rebuild is sure.
            pages = connection.pragma("page_count") - connection.pragma("freelist_count")
            needed = 2 * pages * connection.pragma("page_size")
            if shutil.disk_usage(self._path.parent).free > needed:
                with contextlib.suppress(sqlite3.OperationalError):
                    connection.rebuild()
            if not connection.empty_journal():
                raise _left_behind("another process is reading it", "that process is idle")
            if connection.pragma("freelist_count"):
                raise _left_behind("the disk is too full to rebuild it", "there is room")
            self._keep_reserve(connection)

    def close(self) -> None:
        self._pool.close()

    @contextlib.contextmanager
    def _writer(self, wait: bool = True) -> Iterator[Connection]:
        with translated_errors(self.location), self._pool.lend(True, wait) as connection:
            try:
                yield connection
            finally:
                # Between writes the one file is then the whole archive, to back up or to restore.
                with contextlib.suppress(sqlite3.OperationalError), connection.without_waiting():
                    connection.empty_journal()
                self._pool.accept_own_write()

    def _keep_reserve(self, connection: Connection) -> None:
        size = _RESERVE_PAGES * connection.pragma("page_size")
        if _size(self._reserve) < size:
            with contextlib.suppress(OSError), open(self._reserve, "wb", opener=_private) as file:
                file.write(os.urandom(size))  # A file system may store zeros in no room at all.


class SqliteInMemory:
    def __init__(self) -> None:
        self.location = "in memory"
        self.index_path: Path | None = None
        self._connection = open_in_memory()
        self.secret: bytes = self._connection.run("SELECT secret FROM meta")[0][0]
        self._lock = threading.RLock()
        self._recalls = 0

    @contextlib.contextmanager
    def read(self) -> Iterator[Connection]:
        with self._lock, translated_errors(self.location), self._connection.transaction():
            yield self._connection

    def write(
        self, session: str | None = None, wait: bool = True
    ) -> contextlib.AbstractContextManager[Connection]:
        return self.read()

    def count_recall(self) -> None:
        self._recalls += 1

    def recalls(self) -> int:
        return self._recalls

    def size(self) -> int:
        return 0

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _nothing_on_disk(self) -> None:
        pass

    verify = make_room = shrink = scrub = _nothing_on_disk


def _left_behind(cause: str, remedy: str) -> StoreError:
    return StoreError(
        f"the outputs can no longer be recalled, but their bytes may remain in the archive because "
        f"{cause}; run the command again with --yes once {remedy}"
    )


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}.{suffix}")


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
