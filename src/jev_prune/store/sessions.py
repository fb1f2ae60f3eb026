"""Sessions, with their prunes and their log."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from jev_prune.store import blobs
from jev_prune.store.database import Transaction, decode, encode
from jev_prune.store.outputs import usable_ids
from jev_prune.store.records import Event, Head, StoredPrune


class Row(NamedTuple):
    n: int
    name: str
    used: float
    project: str
    notes: str


_COLUMNS = "SELECT n, name, used, project, notes FROM sessions"


def find(tx: Transaction, name: str) -> Row | None:
    return next(iter(_select(tx, f"{_COLUMNS} WHERE digest = ?", _digest(name))), None)


def numbered(tx: Transaction, n: int) -> Row:
    return _select(tx, f"{_COLUMNS} WHERE n = ?", n)[0]


def every(tx: Transaction) -> list[Row]:
    return _select(tx, f"{_COLUMNS} ORDER BY n")


def use(tx: Transaction, name: str, when: float) -> int:
    """Mark a session as used, adding it if it is new. Returns its number."""
    if (found := find(tx, name)) is None:
        add = "INSERT INTO sessions (digest, name, used) VALUES (?, ?, ?)"
        return tx.insert(add, _digest(name), encode(name), when)
    tx.run("UPDATE sessions SET used = ? WHERE n = ?", max(when, found.used), found.n)
    return found.n


def set_project(tx: Transaction, session: int, project: str) -> None:
    tx.run("UPDATE sessions SET project = ? WHERE n = ?", encode(project), session)


def set_notes(tx: Transaction, session: int, notes: str) -> None:
    tx.run("UPDATE sessions SET notes = ? WHERE n = ?", encode(notes), session)


def inherit(tx: Transaction, session: int, ancestor: Row) -> None:
    # Prunes first: should the ancestor commit meanwhile, none is inherited without its outputs.
    for table, column in (("heads", "prune"), ("holds", "output")):
        tx.run(
            f"INSERT INTO {table} SELECT ?, {column} FROM {table} WHERE session = ?"
            " ON CONFLICT DO NOTHING",
            session,
            ancestor.n,
        )
    if ancestor.notes:
        set_notes(tx, session, ancestor.notes)
    if ancestor.project:
        set_project(tx, session, ancestor.project)


def heads(tx: Transaction, session: int) -> list[Head]:
    """Newest first."""
    rows = tx.run(
        "SELECT id, parent, tip FROM heads JOIN prunes ON n = prune"
        " WHERE session = ? ORDER BY prune DESC",
        session,
    )
    return [Head(key, parent, decode(tip)) for key, parent, tip in rows]


def bodies(tx: Transaction, prune_ids: Iterable[str]) -> dict[str, str]:
    rows = tx.run("SELECT id, body FROM prunes WHERE id = ANY(?)", usable_ids(prune_ids))
    return {key: decode(blobs.decompress(body)) for key, body in rows}


def add_prune(tx: Transaction, session: int, prune: StoredPrune) -> None:
    tx.run(
        "INSERT INTO prunes (id, parent, tip, body) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
        prune.id,
        prune.parent,
        encode(prune.tip),
        blobs.compress(encode(prune.body)),
    )
    tx.run(
        "INSERT INTO heads SELECT ?, n FROM prunes WHERE id = ? ON CONFLICT DO NOTHING",
        session,
        prune.id,
    )


def add_event(tx: Transaction, session: int, event: Event) -> None:
    tx.run(
        "INSERT INTO events (session, time, trigger, scorer, tokens_before, tokens_after, outputs,"
        " thinking_dropped, steps_folded, summary_avoided, project)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        session,
        event.time,
        encode(event.trigger),
        encode(event.scorer),
        event.tokens_before,
        event.tokens_after,
        event.outputs,
        event.thinking_dropped,
        event.steps_folded,
        int(event.summary_avoided),
        encode(event.project),
    )


def events(tx: Transaction, limit: int) -> list[Event]:
    """The latest, newest first."""
    rows = tx.run(
        "SELECT name, time, trigger, scorer, tokens_before, tokens_after, outputs,"
        " thinking_dropped, steps_folded, summary_avoided, events.project"
        " FROM events JOIN sessions ON sessions.n = session"
        " ORDER BY time DESC, events.n DESC LIMIT ?",
        min(limit, 2**62),
    )
    return [_event(*row) for row in rows]


def _event(name: bytes, time: float, trigger: bytes, scorer: bytes, *rest: Any) -> Event:
    before, after, outputs, thinking, steps, avoided, project = rest
    names = decode(name), time, decode(trigger), decode(scorer)
    return Event(*names, before, after, outputs, thinking, steps, bool(avoided), decode(project))


def _digest(name: str) -> str:
    return blobs.digest(encode(name))


def _select(tx: Transaction, query: str, *values: object) -> list[Row]:
    return [
        Row(n, decode(name), used, decode(project), decode(notes))
        for n, name, used, project, notes in tx.run(query, *values)
    ]
