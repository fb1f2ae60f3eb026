"""The schema, and the little that the rest of the store asks of SQLite or PostgreSQL.

Statements are written once, in the SQL that both share: `?` stands for a value, and `= ANY(?)`
takes a list of numbers or of printable strings.
"""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from jev_prune.errors import StoreError

FORMAT = 2
WAIT_SECONDS = 30

# Text from outside is stored as UTF-8 in {bytes} columns, because neither database's own text
# holds NUL or lone surrogates. Tables refer to each other by `n`.
SCHEMA = (
    "CREATE TABLE meta (secret {bytes} NOT NULL)",
    # Several blobs, compressed together.
    "CREATE TABLE packs (n {key}, data {bytes} NOT NULL)",
    """CREATE TABLE blobs (
        n {key}, digest TEXT NOT NULL,
        pack BIGINT NOT NULL, start BIGINT NOT NULL, size BIGINT NOT NULL)""",
    "CREATE INDEX blobs_by_digest ON blobs (digest)",
    "CREATE INDEX blobs_by_pack ON blobs (pack)",
    # A name can be longer than PostgreSQL will index, so it is found by its digest.
    """CREATE TABLE sessions (
        n {key}, digest TEXT NOT NULL UNIQUE, name {bytes} NOT NULL,
        used DOUBLE PRECISION NOT NULL, project {bytes}, notes {bytes})""",
    # A forgotten output keeps its id, origin and dates, so that recall can say what became of it.
    """CREATE TABLE outputs (
        n {key}, id TEXT NOT NULL UNIQUE, origin BIGINT NOT NULL,
        created DOUBLE PRECISION NOT NULL, forgotten DOUBLE PRECISION,
        kind TEXT, call_id {bytes}, label {bytes}, text_blob BIGINT, attachments_blob BIGINT)""",
    "CREATE INDEX outputs_by_text ON outputs (text_blob)",
    """CREATE INDEX outputs_by_attachments ON outputs (attachments_blob)
        WHERE attachments_blob IS NOT NULL""",
    # A session's lineage: the outputs that it archived or inherited.
    "CREATE TABLE holds (session BIGINT, output BIGINT, PRIMARY KEY (session, output)) {compact}",
    "CREATE INDEX holds_by_output ON holds (output)",
    """CREATE TABLE prunes (
        n {key}, id TEXT NOT NULL UNIQUE, parent TEXT NOT NULL,
        tip {bytes} NOT NULL, body {bytes} NOT NULL)""",
    # The prunes that a session made or inherited.
    "CREATE TABLE heads (session BIGINT, prune BIGINT, PRIMARY KEY (session, prune)) {compact}",
    "CREATE INDEX heads_by_prune ON heads (prune)",
    """CREATE TABLE events (
        n {key}, session BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL,
        trigger {bytes} NOT NULL, scorer {bytes} NOT NULL, project {bytes},
        tokens_before BIGINT NOT NULL, tokens_after BIGINT NOT NULL, outputs BIGINT NOT NULL,
        thinking_dropped BIGINT NOT NULL, steps_folded BIGINT NOT NULL,
        summary_avoided INTEGER NOT NULL)""",
    "CREATE INDEX log_by_session ON events (session)",
)


class DiskFull(StoreError):
    """A smaller write may still succeed."""


class Transaction(Protocol):
    def run(self, statement: str, *values: Any) -> list[Any]: ...

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None: ...

    def insert(self, statement: str, *values: Any) -> int:
        """Add one row, and return its `n`."""


class Database(Protocol):
    """Safe to share between threads. Every failure is a `StoreError`. Transactions do not nest."""

    location: str
    """Where it is, fit to print."""
    index_path: Path | None
    """Where a search index may be kept, if anywhere."""

    @property
    def secret(self) -> bytes: ...

    def read(self) -> AbstractContextManager[Transaction]:
        """A consistent view, which waits for no writer."""

    def write(
        self, session: str | None = None, wait: bool = True
    ) -> AbstractContextManager[Transaction]:
        """Everything inside is durable when it ends, or none of it is.

        It shuts out other writers for the same session, and with no session all other writers.
        """

    def count_recall(self) -> None:
        """Quick, and never fails."""

    def recalls(self) -> int: ...

    def size(self) -> int:
        """Bytes on disk."""

    def verify(self) -> None:
        """Raise if it is damaged."""

    def make_room(self) -> None:
        """Give up what can be made again, so that even on a full disk a small write succeeds."""

    def shrink(self) -> None:
        """Hand freed space back to the disk, needing next to none to do it."""

    def scrub(self) -> None:
        """Remove what is left of deleted rows, as far as it allows. This may go over all of it."""

    def close(self) -> None: ...


def new_secret() -> bytes:
    return os.urandom(32)


def refuse_unknown_format(found: int, location: str) -> None:
    if found != FORMAT:
        raise StoreError(f"{location} has format {found}: it needs a newer jev-prune")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes | None) -> str:
    return data.decode("utf-8", "surrogatepass") if data else ""
