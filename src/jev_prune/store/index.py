"""A trigram index of a SQLite archive, in a file of its own.

It only narrows a search's candidates, so it may lag, be deleted, or be impossible to make: on a
full or read-only disk, or with a SQLite that lacks the tokenizer. Search is then slower, no more.
"""

import contextlib
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from jev_prune.store.database import Transaction
from jev_prune.store.sqlite_connection import Connection, create_private

Backlog = Callable[[int], Iterable[tuple[int, str, str]]]
"""The number, id and casefolded text of each output after the given number, in order."""

TOKENIZER = "trigram case_sensitive 1"
_UNINDEXABLE = re.compile("[\x00\ud800-\udfff]")


def narrow(path: Path | None, tx: Transaction, words: list[str]) -> tuple[int, list[int]]:
    """The last output that the index covers, and which up to there may hold the words."""
    usable = [word for word in words if not _UNINDEXABLE.search(word)]
    trigrams = {word[i : i + 3] for word in usable for i in range(len(word) - 2)}
    if path is None or not trigrams or not path.exists():
        return 0, []
    terms = " ".join('"{}"'.format(trigram.replace('"', '""')) for trigram in trigrams)
    with _best_effort(path), _opened(path) as index, index.transaction("BEGIN"):
        if covered := _covered(index, tx):
            found = index.run("SELECT rowid FROM trigrams(?) ORDER BY rowid DESC", terms)
            return covered, [n for (n,) in found]
    return 0, []


def extend(path: Path | None, tx: Transaction, backlog: Backlog, seconds: float) -> None:
    """Index for about this long."""
    if path is None:
        return
    deadline = time.monotonic() + seconds
    with contextlib.suppress(OSError):
        create_private(path)
    with _best_effort(path), _opened(path) as index, index.transaction():
        index.run("CREATE TABLE IF NOT EXISTS last (n INTEGER, id TEXT)")
        index.run(
            "CREATE VIRTUAL TABLE IF NOT EXISTS trigrams USING"
            f" fts5(text, content='', detail=none, columnsize=0, tokenize='{TOKENIZER}')"
        )
        covered = _covered(index, tx)
        if not covered:
            index.run("INSERT INTO trigrams (trigrams) VALUES ('delete-all')")
        last = None
        for n, recall_id, text in backlog(covered):
            add = "INSERT INTO trigrams (rowid, text) VALUES (?, ?)"
            index.run(add, n, _UNINDEXABLE.sub(" ", text))
            last = n, recall_id
            if time.monotonic() > deadline:
                break
        if last:
            index.run("DELETE FROM last")
            index.run("INSERT INTO last VALUES (?, ?)", *last)


def remove(path: Path | None) -> None:
    if path is not None:
        path.unlink(missing_ok=True)
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


def _covered(index: Connection, tx: Transaction) -> int:
    """0 if the index was made for another archive, such as the one that a backup replaced."""
    for n, recall_id in index.run("SELECT n, id FROM last"):
        if tx.run("SELECT 1 FROM outputs WHERE n = ? AND id = ?", n, recall_id):
            return int(n)
    return 0


@contextlib.contextmanager
def _best_effort(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError:
        pass  # Busy, unwritable or without the tokenizer.
    except sqlite3.DatabaseError:
        with contextlib.suppress(OSError):
            remove(path)  # Damaged.


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Connection]:
    with contextlib.closing(Connection(f"{path.as_uri()}?mode=rw", is_uri=True)) as index:
        index.run("PRAGMA busy_timeout = 0")
        index.run("PRAGMA page_size = 16384")
        yield index
