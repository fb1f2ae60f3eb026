"""The deletions that `forget` is made of. `leaving` is the sessions that give up their claims."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from jev_prune.store import blobs
from jev_prune.store.database import Database, DiskFull, Transaction

_Item = TypeVar("_Item")


def in_steps(
    database: Database, items: Sequence[_Item], work: Callable[[Transaction, Sequence[_Item]], None]
) -> None:
    """Even deleting needs room for its journal. On a full disk, each step makes it for the next."""
    done, step = 0, len(items)
    while done < len(items):
        try:
            with database.write() as tx:
                work(tx, items[done : done + step])
        except DiskFull:
            if step == 1:
                raise
            step = max(1, step // 4)
        else:
            database.shrink()
            done += step
            step *= 2


def outputs(tx: Transaction, numbers: list[int], leaving: list[int] | None) -> None:
    if leaving is not None:
        spared = held_by_others(tx, numbers, leaving)
        numbers = [n for n in numbers if n not in spared]
    contents = tx.run("SELECT text_blob, attachments_blob FROM outputs WHERE n = ANY(?)", numbers)
    tx.run(
        "UPDATE outputs SET forgotten = ?, kind = NULL, call_id = NULL, label = NULL,"
        " text_blob = NULL, attachments_blob = NULL WHERE n = ANY(?)",
        time.time(),
        numbers,
    )
    tx.run("DELETE FROM holds WHERE output = ANY(?)", numbers)
    blobs.erase_unused(tx, [blob for pair in contents for blob in pair if blob])


def prunes(tx: Transaction, leaving: list[int], oldest: int) -> None:
    theirs = "FROM heads WHERE session = ANY(?) AND prune >= ?"
    numbers = [n for (n,) in tx.run(f"SELECT prune {theirs}", leaving, oldest)]
    tx.run(f"DELETE {theirs}", leaving, oldest)
    tx.run(
        "DELETE FROM prunes WHERE n = ANY(?)"
        " AND NOT EXISTS (SELECT 1 FROM heads WHERE prune = prunes.n)",
        numbers,
    )


def sessions(tx: Transaction, leaving: list[int]) -> None:
    """Whatever they have committed since the choice goes too. Names and the log's figures stay."""
    held = [n for (n,) in tx.run("SELECT output FROM holds WHERE session = ANY(?)", leaving)]
    outputs(tx, held, leaving)
    prunes(tx, leaving, 0)
    tx.run("DELETE FROM holds WHERE session = ANY(?)", leaving)
    tx.run("UPDATE sessions SET project = NULL, notes = NULL WHERE n = ANY(?)", leaving)
    tx.run("UPDATE events SET project = NULL WHERE session = ANY(?)", leaving)


def held_by_others(tx: Transaction, numbers: list[int], leaving: list[int]) -> set[int]:
    query = "SELECT output FROM holds WHERE output = ANY(?) AND NOT (session = ANY(?))"
    return {n for (n,) in tx.run(query, numbers, leaving)}
