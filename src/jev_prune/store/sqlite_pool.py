"""Connections to one SQLite file, lent to a thread at a time, and always to the file there now."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jev_prune.errors import StoreError
from jev_prune.store.database import WAIT_SECONDS
from jev_prune.store.sqlite_connection import (
    Connection,
    journal_of,
    open_for_reading,
    open_for_writing,
)


class _Files(NamedTuple):
    inodes: tuple[int, int]
    """The archive's and its journal's, or 0 for one that is missing."""
    stamp: tuple[int, int]
    """The archive's size and time, which change too when a backup is copied over it."""


class Pool:
    """An open connection would go on using a deleted file, or its cache of an overwritten one.

    Markers made that way could never be recalled, so every loan starts with a look at the files.
    """

    def __init__(self, path: Path) -> None:
        self.secret = b""
        self._path, self._journal = path, journal_of(path)
        self._idle: list[Connection] = []
        self._lent: set[Connection] = set()
        self._outdated: set[Connection] = set()
        self._seen = _Files((0, 0), (0, 0))
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def lend(self, for_writing: bool = False, wait: bool = True) -> Iterator[Connection]:
        with self._changed:
            self._retire_if_files_changed()
            connection = self._take(for_writing, wait)
            self._lent.add(connection)
        try:
            yield connection
        finally:
            with self._changed:
                self._lent.remove(connection)
                if connection in self._outdated:
                    self._outdated.remove(connection)
                    connection.close()
                else:
                    self._idle.append(connection)
                self._changed.notify_all()

    def accept_own_write(self) -> None:
        """Spares the connections from being opened anew after each commit."""
        with self._changed:
            self._seen = self._seen._replace(stamp=self._look().stamp)

    def close(self) -> None:
        """Those that are lent are closed when they come back."""
        with self._changed:
            self._outdated |= self._lent
            while self._idle:
                self._idle.pop().close()

    def _retire_if_files_changed(self) -> None:
        now = self._look()
        if now == self._seen:
            return
        self.close()
        if now.inodes != self._seen.inodes:
            # A process's connections share one map of the journal, which must go with the old file.
            self._changed.wait_for(lambda: not self._outdated, WAIT_SECONDS)

    def _take(self, for_writing: bool, wait: bool) -> Connection:
        for connection in reversed(self._idle):
            if not (for_writing and connection.is_stand_in):
                self._idle.remove(connection)
                return connection
        if self._idle and not wait:
            raise StoreError(f"the archive {self._path} cannot be written now")
        stamp = self._look().stamp
        connection = open_for_writing(self._path) if for_writing else open_for_reading(self._path)
        if not connection.is_stand_in:
            self._close_stand_ins()
        self._seen = _Files(self._look().inodes, stamp)
        self.secret = connection.run("SELECT secret FROM meta")[0][0]
        return connection

    def _close_stand_ins(self) -> None:
        if any(each.is_stand_in for each in (*self._idle, *self._lent)):
            self.close()

    def _look(self) -> _Files:
        try:
            journal = self._journal.stat().st_ino
        except OSError:
            journal = 0
        try:
            status = self._path.stat()
        except OSError:
            return _Files((0, journal), (0, 0))
        return _Files((status.st_ino, journal), (status.st_size, status.st_mtime_ns))
