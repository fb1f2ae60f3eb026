"""A conversation as a fold sees it: its units, and what earlier folds left behind."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from jev_prune.model.conversation import Item, Text
from jev_prune.pruning import ledger as ledgers
from jev_prune.pruning.ledger import Entry, Ledger, Lookup
from jev_prune.pruning.units import Unit, units_of
from jev_prune.pruning.voices import voice_of


@dataclass(slots=True)
class Foldable:
    units: list[Unit]
    """Those after the record, or all that may fold if there is none."""
    ledger: Ledger = ledgers.EMPTY
    record: Unit | None = None
    beside_record: list[Text] = field(default_factory=list)
    """What the host has merged into the record's message."""
    numbers: dict[int, int] = field(default_factory=dict)
    """By their index in `units`, the ledger's numbers for those that earlier folds kept."""

    @property
    def first_new(self) -> int:
        """The index of the first unit beyond the last fold's edge."""
        return max(self.numbers, default=-1) + 1

    def placed_entries(self) -> Iterator[tuple[int, Entry]]:
        """The ledger's entries, each with the position before which it stood."""
        index_of = {number: index for index, number in self.numbers.items()}
        position = 0
        for entry in self.ledger.entries:
            if entry.number in index_of:
                position = self.units[index_of[entry.number]].positions.stop
            yield position, entry

    def edited_later(self) -> dict[str, int]:
        """By path, the position before which a folded step last edited the file."""
        return {path: at for at, entry in self.placed_entries() for path in entry.changed}


def may_have_record(items: Sequence[Item]) -> bool:
    """A quick look, which misses none."""
    return any(isinstance(item, Text) and ledgers.id_in(item.text) for item in items)


def foldable_of(items: Sequence[Item], lookup: Lookup) -> Foldable:
    units = ledgers.after_compaction(items, units_of(items))
    found = ledgers.find_record(items, units)
    if found is None:
        return Foldable(units)
    index, fold_id = found
    record, later = units[index], units[index + 1 :]
    ledger = ledgers.load(fold_id, lookup)
    texts = list(texts_in(items, record))
    if ledger is None or (record.messages and not any(_is_record(t, ledger) for t in texts)):
        return Foldable(later)  # Its originals are gone, so it is carried forward as it is.
    beside = beside_record(texts, ledger) if record.messages else []
    kept = (entry for entry in ledger.entries if not entry.fold)
    numbers = {index: entry.number for entry, index in ledgers.align(kept, later)}
    return Foldable(later, ledger, record, beside, numbers)


def _is_record(text: Text, ledger: Ledger) -> bool:
    return text.text.startswith(ledger.record)


def beside_record(texts: Iterable[Text], ledger: Ledger) -> list[Text]:
    """All that the record's message holds besides the record."""
    rests = (replace(text, text=text.text.removeprefix(ledger.record).strip()) for text in texts)
    return [text for text in rests if text.text or text.attachments]


def texts_in(items: Sequence[Item], unit: Unit) -> Iterator[Text]:
    return (item for at in unit.positions if isinstance(item := items[at], Text))


def has_user_words(items: Sequence[Item], unit: Unit) -> bool:
    return any(
        text.kind != "assistant" and voice_of(text) == "user" for text in texts_in(items, unit)
    )


def user_messages(items: Sequence[Item], foldable: Foldable) -> int:
    """How many the user has sent, in the record and after it."""
    quotes = (quote for entry in foldable.ledger.entries for quote in entry.quotes)
    folded = sum(quote.voice == "user" for quote in quotes)
    return folded + sum(has_user_words(items, unit) for unit in foldable.units)
