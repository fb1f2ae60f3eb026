"""Removing outputs for good. Choosing them and erasing them are separate steps."""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass

from jev_prune.errors import InputError, StoreError
from jev_prune.store import Store
from jev_prune.store.database import decode
from jev_prune.store.search import matching


@dataclass(frozen=True, slots=True)
class Entry:
    recall_id: str
    session: str
    created: float
    label: str
    size: int


@dataclass(frozen=True, slots=True)
class Chosen:
    entries: list[Entry]
    spared: int
    """Old enough, but a session that was used since then still points at them."""


def choose(store: Store, session: str | None, before: float | None, text: str | None) -> Chosen:
    """The outputs that meet every condition given."""
    rows = store.db.run(
        "SELECT id, session, created, label, length(text) + length(attachments) - 2"
        " FROM outputs WHERE forgotten IS NULL ORDER BY n"
    )
    entries = [Entry(key, origin, at, decode(label), size) for key, origin, at, label, size in rows]
    if session is not None:
        held = _ids(store, "SELECT id FROM holds WHERE session = ?", _resolve(store, session))
        entries = [entry for entry in entries if entry.recall_id in held]
    if text is not None:
        if not text.strip():
            raise InputError("the text to match is empty")
        found = {row[0] for row in matching(store, [text.casefold()])}
        entries = [entry for entry in entries if entry.recall_id in found]
    if before is None:
        return Chosen(entries, 0)
    recent = "SELECT id FROM holds JOIN sessions ON name = session WHERE used >= ?"
    in_use = _ids(store, recent, before)
    old = [entry for entry in entries if entry.created < before]
    unused = [entry for entry in old if entry.recall_id not in in_use]
    return Chosen(unused, len(old) - len(unused))


def erase(store: Store, recall_ids: Collection[str]) -> None:
    """Remove these outputs' bytes from the database, its index, its free pages and its journal."""
    run = store.db.run
    run("PRAGMA secure_delete = ON")
    with store.db.transaction():
        run(
            "UPDATE outputs SET forgotten = ?, call_id = NULL, label = NULL, text = NULL,"
            " attachments = NULL WHERE id IN (SELECT value FROM json_each(?))",
            [time.time(), json.dumps(list(recall_ids))],
        )
        # Deleting rows from the index would leave their trigrams in it. Later searches rebuild it.
        run("INSERT INTO trigrams (trigrams) VALUES ('delete-all')")
        run("UPDATE meta SET indexed = 0")
    scrub(store)


def scrub(store: Store) -> None:
    store.db.run("VACUUM")
    if store.db.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
        raise StoreError(
            "the outputs can no longer be recalled, but another process is reading the archive and "
            "their bytes may remain in it; run the command again once that process is idle"
        )


def _ids(store: Store, query: str, parameter: object) -> set[str]:
    return {row[0] for row in store.db.run(query, [parameter])}


def _resolve(store: Store, session: str) -> str:
    """A session's full name, from that or from the host's own id for it."""
    names = [row[0] for row in store.db.run("SELECT name FROM sessions")]
    found = [name for name in names if session in (name, name.partition(":")[2])]
    if not found:
        raise InputError(f"no session is named {session!r}; `jev-prune log` lists them")
    if len(found) > 1:
        raise InputError(f"{session!r} could be any of {', '.join(found)}")
    return str(found[0])
