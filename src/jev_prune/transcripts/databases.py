"""Read-only access to hosts' SQLite stores. `STORE#ID` names one session in a store."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from jev_prune.errors import InputError


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False  # Looking into a pipe would use it up.
    try:
        with path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False


def address(store: Path, session: str) -> Path:
    return Path(f"{store}#{session}")


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view of the store, even while its host is writing."""
    try:
        uri = f"{path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.row_factory = sqlite3.Row
            connection.execute("BEGIN")
            yield connection
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read as a session store: {error}") from None
