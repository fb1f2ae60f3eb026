"""All that a history's folds have taken out, in order: what its record is made from.

Each fold archives its own entries and names the fold before it. A later record is built from those
entries and never from an earlier record, so nothing decays however many folds there are.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import takewhile
from typing import Literal, NamedTuple

from jev_prune.model.conversation import Item, Output, Text, last_compaction
from jev_prune.pruning.markers import ID_LENGTH
from jev_prune.pruning.units import Kind, Unit
from jev_prune.pruning.voices import Voice

Lookup = Callable[[str], Output | None]
"""From a recall id to what is archived under it, if anything is."""

HEADING = "[jev-prune record {}]"
_HEADING = re.compile(rf"\[jev-prune record ([a-z2-7]{{{ID_LENGTH}}})\]\n")


class Quote(NamedTuple):
    voice: Voice | Literal["assistant"]
    text: str
    attachments: int = 0


@dataclass(frozen=True, slots=True)
class Entry:
    """One unit that stood before a fold's edge."""

    number: int
    """Its place in the original history."""
    kind: Kind
    key: str
    fold: int
    """Which fold took it out, counting from 1. 0 while it is still in the conversation."""
    recall_id: str = ""
    line: str = ""
    """A step's calls and outcomes."""
    quotes: tuple[Quote, ...] = ()
    changed: tuple[str, ...] = ()
    """The files that a step edited."""
    has_user_words: bool = False
    """Whether a unit that stays holds a message of the user's, whose place the record marks."""


@dataclass(frozen=True, slots=True)
class Fold:
    """One fold, as it is archived."""

    previous: str
    entries: tuple[Entry, ...]
    """Those that it took out, and those that it left before its edge."""
    record: str
    tokens: int
    """Of what it took out, uncut and without thinking."""

    def to_json(self) -> str:
        return json.dumps(astuple(self), ensure_ascii=False, separators=(",", ":"))

    @staticmethod
    def from_json(text: str) -> "Fold":
        previous, rows, record, tokens = json.loads(text)
        return Fold(previous, tuple(_entry(*row) for row in rows), record, tokens)


def _entry(
    number: int,
    kind: Kind,
    key: str,
    fold: int,
    recall_id: str,
    line: str,
    quotes: list[tuple[Voice, str, int]],
    changed: list[str],
    has_user_words: bool,
) -> Entry:
    quoted = tuple(Quote(*quote) for quote in quotes)
    return Entry(number, kind, key, fold, recall_id, line, quoted, tuple(changed), has_user_words)


@dataclass(frozen=True, slots=True)
class Ledger:
    folds: dict[str, Fold]
    """By id, oldest first."""
    entries: list[Entry]

    @property
    def id(self) -> str:
        return next(reversed(self.folds), "")

    @property
    def record(self) -> str:
        return self.folds[self.id].record if self.folds else ""

    def count_until(self, fold_id: str) -> int:
        """How many folds there had been once this one was made."""
        return list(self.folds).index(fold_id) + 1 if fold_id else 0


EMPTY = Ledger({}, [])


def load(fold_id: str, lookup: Lookup) -> Ledger | None:
    """None if any of the folds has been forgotten."""
    newest_first: dict[str, Fold] = {}
    while fold_id:
        archived = lookup(fold_id)
        if archived is None or archived.call_id != "fold":
            return None
        newest_first[fold_id] = Fold.from_json(archived.text)
        fold_id = newest_first[fold_id].previous
    folds = dict(reversed(newest_first.items()))
    newest = next(iter(newest_first.values()), None)
    folded = (entry for fold in folds.values() for entry in fold.entries if entry.fold)
    kept = (entry for entry in (newest.entries if newest else ()) if not entry.fold)
    return Ledger(folds, in_order([*folded, *kept]))


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.number)


def after_compaction(items: Sequence[Item], units: Sequence[Unit]) -> list[Unit]:
    """The units that a fold deals with. System messages and the provider's own summary stay."""
    last = last_compaction(items)
    return [unit for unit in units if unit.positions.start > last and unit.kind != "system"]


def id_in(text: str) -> str:
    """The id in a record's heading. Empty for any other text."""
    heading = _HEADING.match(text)
    return heading[1] if heading else ""


def find_record(items: Sequence[Item], units: Sequence[Unit]) -> tuple[int, str] | None:
    """The index of the unit that claims to be the record, and the id in its heading.

    A record stands before the first reply, so nothing that is said later can pass for one.
    """
    found = None
    for number, unit in enumerate(takewhile(lambda unit: unit.kind == "prompt", units)):
        for item in items[unit.positions.start : unit.positions.stop]:
            if isinstance(item, Text) and (claimed := id_in(item.text)):
                found = number, claimed
                break
    return found


def align(entries: Iterable[Entry], units: Sequence[Unit]) -> Iterator[tuple[Entry, int]]:
    """Each entry that is among `units`, with its unit's index. Both are in the history's order.

    People and models repeat themselves ("continue", "Done."), so only a step may be looked for
    beyond the next step.
    """
    steps: dict[str, list[int]] = {}
    for number in reversed(range(len(units))):
        if units[number].kind == "step":
            steps.setdefault(units[number].key, []).append(number)
    start = 0
    for entry in entries:
        if entry.kind == "step":
            later = steps.get(entry.key, [])
            while later and later[-1] < start:
                later.pop()
            found = later.pop() if later else None
        else:
            found = _before_next_step(entry.key, units, start)
        if found is not None:
            start = found + 1
            yield entry, found


def _before_next_step(key: str, units: Sequence[Unit], start: int) -> int | None:
    for number in range(start, len(units)):
        if units[number].key == key:
            return number
        if units[number].kind == "step":
            break
    return None
