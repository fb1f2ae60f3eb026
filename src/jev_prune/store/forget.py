"""Removing outputs and prunes for good. Choosing them and erasing them are separate steps."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jev_prune.errors import InputError
from jev_prune.store import Store, deleting, search, sessions
from jev_prune.store.database import Transaction, decode

_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]){1,1000}')


@dataclass(frozen=True, slots=True)
class Entry:
    recall_id: str
    session: str
    created: float
    label: str
    size: int


@dataclass(frozen=True, slots=True)
class Leaving:
    """The sessions whose claim on an output does not save it."""

    numbers: list[int]
    before: float
    """One that has been used since then stays after all."""

    def now(self, tx: Transaction) -> list[int]:
        """A session may have been resumed while the user was reading the list."""
        query = "SELECT n FROM sessions WHERE n = ANY(?) AND used < ?"
        return [n for (n,) in tx.run(query, self.numbers, self.before)]


@dataclass(frozen=True, slots=True)
class Chosen:
    entries: list[Entry]
    spared: int
    """Outputs that meet the conditions, but that a session which stays still points at."""
    sessions: list[int]
    """Those whose prunes, lineage and notes go too."""
    leaving: Leaving | None
    """None if the outputs go whoever holds them."""


def choose(store: Store, session: str | None, before: float | None, text: str | None) -> Chosen:
    """What meets every condition given."""
    if text is not None and not text.strip():
        raise InputError("the text to match is empty")
    limit = math.inf if before is None else before
    with store.database.read() as tx:
        named = sessions.every(tx) if session is None else [_named(tx, session)]
        numbers = [row.n for row in named]
        entries = _entries(tx, None if session is None else numbers[0], limit)
        if text is not None:
            found = search.read(tx, entries)
            entries = {each.n: entries[each.n] for each in found if _holds_text(each, text)}
        if session is None and before is None:
            return Chosen(list(entries.values()), 0, [], None)
        leaving = Leaving(numbers, limit)
        idle = leaving.now(tx)
        spared = deleting.held_by_others(tx, list(entries), idle)
        going = [entry for n, entry in entries.items() if n not in spared]
        whole = _with_state(tx, idle) if text is None else []
    return Chosen(going, len(spared), whole, leaving)


def erase(store: Store, chosen: Chosen) -> None:
    _delete(store, chosen)
    store.database.scrub()


def session(store: Store, name: str) -> None:
    """Forget the session with exactly this name, if there is one.

    Its time depends on the session's size and not the archive's, so the last scrub is left out.
    """
    if store.knows(name):
        _delete(store, choose(store, name, None, None))


def _delete(store: Store, chosen: Chosen) -> None:
    """Each stage is one transaction, unless the disk is too full."""
    leaving = chosen.leaving

    def outputs(tx: Transaction, entries: Sequence[Entry]) -> None:
        ids = [entry.recall_id for entry in entries]
        numbers = [n for (n,) in tx.run("SELECT n FROM outputs WHERE id = ANY(?)", ids)]
        deleting.outputs(tx, numbers, leaving.now(tx) if leaving else None)

    store.database.make_room()
    deleting.in_steps(store.database, chosen.entries, outputs)
    if leaving and chosen.sessions:
        _delete_sessions(store, replace(leaving, numbers=chosen.sessions))
    store.database.make_room()  # A search may have indexed the outputs again meanwhile.


def _delete_sessions(store: Store, leaving: Leaving) -> None:
    def prunes(tx: Transaction, numbers: Sequence[int]) -> None:
        deleting.prunes(tx, leaving.now(tx), min(numbers))

    def rest(tx: Transaction, numbers: Sequence[int]) -> None:
        deleting.sessions(tx, Leaving(list(numbers), leaving.before).now(tx))

    with store.database.read() as tx:
        # Newest first, so that no prune is ever left without its parent.
        query = "SELECT DISTINCT prune FROM heads WHERE session = ANY(?) ORDER BY prune DESC"
        numbers = [n for (n,) in tx.run(query, leaving.numbers)]
    deleting.in_steps(store.database, numbers, prunes)
    deleting.in_steps(store.database, leaving.numbers, rest)


def _entries(tx: Transaction, session: int | None, before: float) -> dict[int, Entry]:
    query = (
        "SELECT outputs.n, id, name, created, label, t.size + coalesce(a.size, 0) FROM outputs"
        " JOIN sessions ON sessions.n = origin JOIN blobs t ON t.n = text_blob"
        " LEFT JOIN blobs a ON a.n = attachments_blob WHERE created < ?"
    )
    if session is None:
        rows = tx.run(query, before)
    else:
        held = "outputs.n IN (SELECT output FROM holds WHERE session = ?)"
        rows = tx.run(f"{query} AND {held}", before, session)
    return {
        n: Entry(recall_id, decode(name), created, decode(label), size)
        for n, recall_id, name, created, label, size in sorted(rows)
    }


def _with_state(tx: Transaction, numbers: list[int]) -> list[int]:
    rows = tx.run(
        "SELECT n FROM sessions WHERE n = ANY(?) AND (length(notes) > 0 OR length(project) > 0"
        " OR EXISTS (SELECT 1 FROM heads WHERE session = sessions.n)"
        " OR EXISTS (SELECT 1 FROM holds WHERE session = sessions.n))",
        numbers,
    )
    return [n for (n,) in rows]


def _holds_text(found: search.Searchable, text: str) -> bool:
    wanted = text.casefold()
    if wanted in found.folded():
        return True
    if found.kind == "output":
        return False
    # What a fold stores may be JSON, and a call's arguments may be JSON inside that.
    once = _unescaped(found.text)
    return wanted in once.casefold() or wanted in _unescaped(once).casefold()


def _unescaped(text: str) -> str:
    return _JSON_ESCAPES.sub(lambda found: str(json.loads(f'"{found[0]}"')), text)


def _named(tx: Transaction, session: str) -> sessions.Row:
    """By its full name, or else by the host's own id for it."""
    if exact := sessions.find(tx, session):
        return exact
    found = [row for row in sessions.every(tx) if row.name.partition(":")[2] == session]
    if not found:
        raise InputError(f"no session is named {session!r}; `jev-prune log` lists them")
    if len(found) > 1:
        raise InputError(f"{session!r} could be any of {', '.join(row.name for row in found)}")
    return found[0]
