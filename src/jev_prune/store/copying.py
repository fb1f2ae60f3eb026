"""Copying one archive into another, as when a machine's SQLite file moves to PostgreSQL."""

import sys
from collections.abc import Callable

from jev_prune.store import Store, outputs, sessions
from jev_prune.store.database import Database, Transaction
from jev_prune.store.records import StoredPrune

_BATCH = 256


def copy(source: Store, target: Store, progress: Callable[[int, int], None]) -> None:
    """Ids stay as they are, so old markers work. Whatever the target has or has forgotten stays so.

    A prune follows its outputs, so a copy that is cut short is sound, and the next one finishes it.
    """
    with source.database.read() as old:
        rows = sessions.every(old)
        numbers = {row.n: _copy_session(target.database, row) for row in rows}
        ids = [key for (key,) in old.run("SELECT id FROM outputs ORDER BY n")]
        for start in range(0, len(ids), _BATCH):
            _copy_outputs(old, target.database, ids[start : start + _BATCH], numbers)
            progress(min(start + _BATCH, len(ids)), len(ids))
        for row in rows:
            with target.database.write(row.name) as new:
                _copy_prunes(old, new, row.n, numbers[row.n])
        by_name = {row.name: numbers[row.n] for row in rows}
        with target.database.write() as new:
            logged = {(event.session, event.time) for event in sessions.events(new, sys.maxsize)}
            for event in reversed(sessions.events(old, sys.maxsize)):
                if (event.session, event.time) not in logged:
                    sessions.add_event(new, by_name[event.session], event)


def _copy_session(target: Database, row: sessions.Row) -> int:
    with target.write(row.name) as new:
        is_new = sessions.find(new, row.name) is None
        number = sessions.use(new, row.name, row.used)
        if is_new:
            sessions.set_project(new, number, row.project)
            sessions.set_notes(new, number, row.notes)
        return number


def _copy_outputs(
    old: Transaction, target: Database, ids: list[str], numbers: dict[int, int]
) -> None:
    with target.write() as new:
        known = {key for (key,) in new.run("SELECT id FROM outputs WHERE id = ANY(?)", ids)}
        found = outputs.read(old, [key for key in ids if key not in known])
        outputs.add(new, target.secret, [row._replace(origin=numbers[row.origin]) for row in found])


def _copy_prunes(old: Transaction, new: Transaction, old_number: int, number: int) -> None:
    held = old.run("SELECT id FROM holds JOIN outputs ON n = output WHERE session = ?", old_number)
    outputs.hold(new, number, [key for (key,) in held])
    heads = sessions.heads(old, old_number)
    bodies = sessions.bodies(old, [head.id for head in heads])
    for head in reversed(heads):
        sessions.add_prune(new, number, StoredPrune(*head, bodies[head.id]))
