"""From format 1, which jev-prune 0.1.0 wrote, to the current format. It runs in one transaction.

No statement of 0.1.0's that stores or returns an output fits the new tables, so a 0.1.0 process
that is still running fails before it can send a marker.
"""

import hashlib
import itertools
import json
import logging
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import replace

from jev_prune.model.conversation import Output, Range
from jev_prune.pruning import prunes
from jev_prune.pruning.excerpt import Cut, shortened
from jev_prune.pruning.keys import fingerprint
from jev_prune.pruning.projection import Projection, Shown
from jev_prune.store import outputs, sessions
from jev_prune.store.database import Transaction, decode, encode
from jev_prune.store.records import Archived, Event, StoredPrune

SET_ASIDE = "old_"
QUIET_SECONDS = 1.0
_TABLES = ("meta", "outputs", "sessions", "holds", "events")
_BATCH = 256


def set_aside(tx: Transaction) -> None:
    # Pages that are freed first are used again, so the file grows less.
    try:
        tx.run("DROP TABLE trigrams")
    except sqlite3.OperationalError as error:
        if "no such" not in str(error):
            raise
        # This SQLite lacks the tokenizer, and so cannot drop the index. It can empty it.
        tx.run("DELETE FROM trigrams_data")
        tx.run("DELETE FROM trigrams_idx")
    for table in _TABLES:
        tx.run(f"ALTER TABLE {table} RENAME TO {SET_ASIDE}{table}")


def drop_old(tx: Transaction) -> None:
    for table in _TABLES:
        tx.run(f"DROP TABLE {SET_ASIDE}{table}")


def convert(tx: Transaction, old: str) -> None:
    """Fill the new, empty tables from the old ones, whose names start with `old`."""
    [(secret,)] = tx.run(f"SELECT secret FROM {old}meta")
    tx.run("INSERT INTO meta VALUES (?)", secret)
    used = tx.run(f"SELECT name, used FROM {old}sessions ORDER BY rowid")
    numbers = {name: sessions.use(tx, name, when) for name, when in used}
    last = tx.run(f"SELECT coalesce(max(n), 0) FROM {old}outputs")[0][0]
    undoable = tx.run(f"SELECT count(*) FROM {old}events WHERE previous IS NOT NULL")[0][0]
    progress = _Progress(last // _BATCH + 1 + undoable + len(numbers))
    for start in range(0, last + 1, _BATCH):
        outputs.add(tx, secret, list(_outputs(tx, old, start, numbers)))
        progress.step()
    for name, number in numbers.items():
        held = tx.run(f"SELECT id FROM {old}holds WHERE session = ?", name)
        outputs.hold(tx, number, [key for (key,) in held])
        for prune in _prunes(tx, old, name, secret):
            sessions.add_prune(tx, number, prune)
            progress.step()
        progress.step()
    for row in tx.run(
        "SELECT session, time, trigger, scorer, tokens_before, tokens_after, outputs,"
        f" thinking_dropped FROM {old}events ORDER BY n"
    ):
        sessions.add_event(tx, numbers[row[0]], Event(*row))


def _outputs(
    tx: Transaction, old: str, start: int, numbers: dict[str, int]
) -> Iterator[outputs.Row]:
    for recall_id, session, created, forgotten, call_id, label, text, attached in tx.run(
        "SELECT id, session, created, forgotten, call_id, label, text, attachments"
        f" FROM {old}outputs WHERE n >= ? AND n < ? ORDER BY n",
        start,
        start + _BATCH,
    ):
        archived = None
        if forgotten is None:
            output = Output(decode(call_id), decode(text), outputs.attachments_from(attached))
            archived = Archived(output, decode(label))
        yield outputs.Row(recall_id, numbers[session], created, archived, forgotten)


def _prunes(tx: Transaction, old: str, session: str, secret: bytes) -> Iterator[StoredPrune]:
    """Format 1 kept the present projection, and the whole of the one before each prune in force.

    It did not record which history they were for, so their tips are empty.
    """
    [(present, anchor)] = tx.run(
        f"SELECT projection, anchor FROM {old}sessions WHERE name = ?", session
    )
    in_force = tx.run(
        f"SELECT n FROM {old}events WHERE session = ? AND previous IS NOT NULL ORDER BY n", session
    )
    earlier = f"SELECT previous FROM {old}events WHERE n = ?"
    states = itertools.chain((tx.run(earlier, n)[0][0] for (n,) in in_force), [present])
    counted = json.loads(anchor or "{}")
    parent = prunes.NONE
    made: dict[str, Shown] = {}
    for number, state in enumerate(states):
        projection = _projection(tx, state, made)
        # The first state came with the session, as a fork's does. No undo takes it back.
        is_first = number == 0
        if is_first and not projection.cuts:
            continue
        # The same at every attempt, since a read-only archive is converted anew each time.
        name = hashlib.sha256(secret + encode(f"{number}:{session}")).hexdigest()[:24]
        prune = prunes.Prune(name, parent.id, projection, undoable="" if is_first else name)
        if number == len(in_force):
            prune = replace(prune, usage=counted.get("usage", ""), freed=counted.get("freed", 0))
        yield StoredPrune(name, parent.id, "", prunes.body_of(prune, parent))
        parent = prune


def _projection(tx: Transaction, stored: str, made: dict[str, Shown]) -> Projection:
    """`made` keeps the cuts converted so far, since each projection repeats most of the last."""
    data = json.loads(stored or "{}")
    cuts = data.get("cuts", {})
    new = {cut[0]: cut for cut in cuts.values() if cut and repr(cut) not in made}
    for row in outputs.read(tx, new):
        if row.archived:
            original, stored_cut = row.archived.output, new[row.recall_id]
            cut = Cut(row.recall_id, tuple(_pieces(original, *stored_cut)))
            made[repr(stored_cut)] = Shown(cut, fingerprint(shortened(original, cut)))
    # Of several identical outputs, only the first was cut. One that was forgotten is cut no more.
    slots = {f"{key}:0": made.get(repr(cut)) for key, cut in cuts.items()}
    return Projection(slots, dropped=frozenset(data.get("dropped", ())))


def _pieces(
    original: Output, recall_id: str, kept: list[list[int]], via: str
) -> Iterator[Range | str]:
    """Format 1 stored only what was kept. The markers must stay as 0.1.0 worded them."""
    text, way = original.text, f": {via} {recall_id}"
    position, line = 0, 1
    for start, end in [*kept, [len(text), len(text)]]:
        if position < start:
            starts_line = position == 0 or text[position - 1] == "\n"
            ends_line = start == len(text) or text[start - 1] == "\n"
            if starts_line and ends_line:
                last_line = line + text.count("\n", position, start - 1)
                yield f"[lines {line}-{last_line} pruned{way}]"
            else:
                yield f"[chars {position + 1}-{start} pruned{way}]"
            way = ""
        if start < end:
            yield start, end
        line += text.count("\n", position, end)
        position = end
    if count := len(original.attachments):
        yield f"[{count} {'attachment' if count == 1 else 'attachments'} pruned{way}]"


class _Progress:
    """Silent for an archive that takes no time. Unless logging is set up, it goes to stderr."""

    def __init__(self, steps: int) -> None:
        self._steps, self._done = steps, 0
        self._spoke = time.monotonic()

    def step(self) -> None:
        self._done += 1
        if time.monotonic() - self._spoke >= QUIET_SECONDS:
            self._spoke = time.monotonic()
            percent = min(99, 100 * self._done // self._steps)
            logging.getLogger("jev_prune").warning("Upgrading the archive: %d%%", percent)
