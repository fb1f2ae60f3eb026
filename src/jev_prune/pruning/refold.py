"""Bringing a history to a committed fold, from wherever its host has left it.

The history may hold every original, or the record of an earlier fold, or that of one since undone.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from jev_prune.model.conversation import Item, Text, Usage
from jev_prune.model.edits import Edit, InsertRecord, RemoveMessage, RestoreMessages
from jev_prune.pruning import ledger, record
from jev_prune.pruning.foldable import beside_record, texts_in
from jev_prune.pruning.ledger import Entry, Ledger, Lookup
from jev_prune.pruning.units import Unit, units_of

EARLIER_RECORD = -1
"""Among a fold's saved messages, the number of the record that it replaced."""


@dataclass(slots=True)
class Refolded:
    items: Sequence[Item]
    edits: list[Edit] = field(default_factory=list)
    is_restoring: bool = False
    """Whether the edits bring back messages, which `items` cannot show."""


def refold(
    items: Sequence[Item], end: int, wanted: Ledger, undone: Mapping[str, str], lookup: Lookup
) -> Refolded:
    """Nothing at or after position `end` is taken out.

    `undone` gives, for each fold that was undone, where its messages are archived.
    """
    units = ledger.after_compaction(items, units_of(items))
    index, written = ledger.find_record(items, units) or (-1, "")
    if written == wanted.id:
        return Refolded(items)
    later = units[index + 1 :]
    if written in undone and written not in wanted.folds:
        return _unfold(
            items, units[index], later, ledger.load(written, lookup), wanted, undone, lookup
        )
    earlier = [units[index]] if written in wanted.folds else []
    done = wanted.count_until(written) if earlier else 0
    entries = [entry for entry in wanted.entries if not 0 < entry.fold <= done]
    before_end = [unit for unit in later if unit.positions.stop <= end]
    aligned = list(ledger.align(entries, before_end))
    if not earlier and not _has_what_was_folded(entries, aligned):
        return Refolded(items)  # The host has compacted it all away.

    removed = [before_end[at] for entry, at in aligned if entry.fold and before_end[at].is_movable]
    first = earlier[0] if earlier else before_end[aligned[0][1]]
    text = wanted.record
    if not earlier and aligned[0][1] > 0:
        text = record.without(text, _replaced_opening(entries, aligned[0][0]))
    removed = [*earlier, *removed]
    edits: list[Edit] = [InsertRecord(first.messages.start, text)]
    edits += [RemoveMessage(message) for unit in removed for message in unit.messages]
    return Refolded(_with_record(items, first, removed, text), edits)


def _has_what_was_folded(entries: Sequence[Entry], aligned: Sequence[tuple[Entry, int]]) -> bool:
    """Steps are the surer sign, where there were any: messages repeat themselves."""
    had_steps = any(entry.fold and entry.kind == "step" for entry in entries)
    found = (entry for entry, _ in aligned if entry.fold)
    return any(entry.kind == "step" or not had_steps for entry in found)


def _replaced_opening(entries: Sequence[Entry], first_found: Entry) -> list[Entry]:
    """A first message that differs from request to request stays in its place, as it is now.

    The record must not quote the one that was folded, which may even be someone else's.
    """
    missing = [entry for entry in entries if entry.number < first_found.number]
    return missing if all(entry.kind == "prompt" for entry in missing) else []


def _with_record(
    items: Sequence[Item], first: Unit, removed: Sequence[Unit], text: str
) -> list[Item]:
    gone = {position for unit in removed for position in unit.positions}
    start, edge = first.positions.start, max(gone, default=0)
    # The provider's counts from before the edge are of requests that will not be sent again.
    kept = (
        item
        for position, item in enumerate(items[start:], start)
        if position not in gone and not (position < edge and isinstance(item, Usage))
    )
    return [*items[:start], Text("user", text), *kept]


def _unfold(
    items: Sequence[Item],
    written: Unit,
    later: Sequence[Unit],
    current: Ledger | None,
    wanted: Ledger,
    undone: Mapping[str, str],
    lookup: Lookup,
) -> Refolded:
    if current is None:
        return Refolded(items)
    saved: dict[int, list[object]] = {}
    for fold_id in reversed([key for key in current.folds if key not in wanted.folds]):
        archived = lookup(undone.get(fold_id, ""))
        if archived is None:
            return Refolded(items)
        saved.pop(EARLIER_RECORD, None)
        saved |= {int(number): messages for number, messages in json.loads(archived.text).items()}
    kept = (entry for entry in current.entries if not entry.fold)
    places = {entry.number: later[index] for entry, index in ledger.align(kept, later)}
    edits: list[Edit] = [RemoveMessage(message) for message in written.messages]
    edits += _restorations(saved, places, written.messages.stop)
    merged = beside_record(texts_in(items, written), current)
    edits += [InsertRecord(written.messages.stop, text.text) for text in merged]
    return Refolded(items, edits, is_restoring=True)


def _restorations(
    saved: Mapping[int, Iterable[object]], places: Mapping[int, Unit], before: int
) -> Iterator[RestoreMessages]:
    """Each goes back after the unit that it followed."""
    for number in sorted({*saved, *places}):
        if number in saved:
            yield RestoreMessages(before, tuple(saved[number]))
        else:
            before = max(before, places[number].messages.stop)
