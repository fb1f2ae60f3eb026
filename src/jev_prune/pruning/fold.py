"""From a choice of steps to a fold: what leaves, what is archived, and the record in its place."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, NamedTuple

from jev_prune.model import tokens
from jev_prune.model.conversation import Item, Output, Text, Thinking
from jev_prune.pruning import frames, ledger, record, transcribe
from jev_prune.pruning.foldable import Foldable, has_user_words
from jev_prune.pruning.keys import digest
from jev_prune.pruning.ledger import Entry, Quote
from jev_prune.pruning.ratings import Exchange
from jev_prune.pruning.survey import Survey
from jev_prune.pruning.units import Kind, Unit
from jev_prune.pruning.voices import voice_of


class Original(NamedTuple):
    """Something that a fold's record points at, for the archive."""

    output: Output
    label: str
    kind: Literal["step", "listing"]


@dataclass(frozen=True, slots=True)
class NewFold:
    id: str
    stored: ledger.Fold
    folded: dict[int, Unit]
    """The units that leave, by their entry's number."""
    replaces: Unit | None
    """The earlier record."""
    before: Unit
    """The unit at whose start the record goes."""
    originals: dict[str, Original]
    record_tokens: int

    @property
    def steps(self) -> int:
        return sum(unit.kind == "step" for unit in self.folded.values())

    @property
    def removed(self) -> list[Unit]:
        return [*filter(None, [self.replaces]), *self.folded.values()]

    @property
    def positions(self) -> set[int]:
        return {position for unit in self.removed for position in unit.positions}

    def recall_ids(self) -> dict[int, str]:
        """By the position of each item that leaves."""
        folded = (entry for entry in self.stored.entries if entry.number in self.folded)
        return {at: e.recall_id for e in folded for at in self.folded[e.number].positions}


class Folder:
    """Makes folds of one conversation. A plan may try a few, so each unit is transcribed once."""

    def __init__(
        self, survey: Survey, foldable: Foldable, name: Callable[[Output], str], via: str
    ) -> None:
        self._survey, self._foldable, self._name, self._via = survey, foldable, name, via
        self._items = survey.conversation.items
        self._exchanges = {exchange.position: exchange for exchange in survey.exchanges}
        self._transcribed: dict[int, tuple[Entry, Original]] = {}

    def fold(self, leaving: Collection[int], room: record.Room) -> NewFold:
        """`leaving` are indexes into the foldable units."""
        foldable, earlier = self._foldable, self._foldable.ledger
        fold_number = len(earlier.folds) + 1
        fresh_numbers = count(max((entry.number for entry in earlier.entries), default=-1) + 1)
        entries: list[Entry] = []
        folded: dict[int, Unit] = {}
        originals: dict[str, Original] = {}

        def take_out(number: int, entry: Entry, original: Original) -> None:
            entries.append(replace(entry, number=number, fold=fold_number))
            originals[entry.recall_id] = original

        if foldable.beside_record:
            take_out(next(fresh_numbers), *self._transcribe("prompt", "", foldable.beside_record))
        first_new = foldable.first_new
        edge = max(first_new, max(leaving, default=-1) + 1)
        for index, unit in enumerate(foldable.units[:edge]):
            number = next(fresh_numbers) if index >= first_new else foldable.numbers.get(index)
            if number is None:
                continue
            if index in leaving:
                take_out(number, *self._transcribe_unit(index))
                folded[number] = unit
            else:
                has_words = has_user_words(self._items, unit)
                entries.append(Entry(number, unit.kind, unit.key, 0, has_user_words=has_words))

        content = digest(earlier.id, repr(room), self._via, *map(_identity, entries))
        fold_id = self._name(Output("fold", content))
        all_entries = ledger.in_order([*(e for e in earlier.entries if e.fold), *entries])
        made = record.render(all_entries, room, fold_id, self._name, self._via)
        for recall_id, listing in made.listings.items():
            originals[recall_id] = Original(listing, "a list of folded steps", "listing")
        stored = ledger.Fold(earlier.id, tuple(entries), made.text, self._uncut(folded))
        model = self._survey.conversation.model
        size = record.size_of(made.text, model) + tokens.framing(Text("user", ""), model)
        before = foldable.record or foldable.units[0]
        return NewFold(fold_id, stored, folded, foldable.record, before, originals, size)

    def _transcribe_unit(self, index: int) -> tuple[Entry, Original]:
        if index not in self._transcribed:
            unit = self._foldable.units[index]
            items = [self._items[at] for at in unit.positions]
            exchanges = [self._exchanges[at] for at in unit.positions if at in self._exchanges]
            self._transcribed[index] = self._transcribe(unit.kind, unit.key, items, exchanges)
        return self._transcribed[index]

    def _transcribe(
        self, kind: Kind, key: str, items: Sequence[Item], exchanges: Sequence[Exchange] = ()
    ) -> tuple[Entry, Original]:
        whole = transcribe.whole(items, exchanges)
        line = transcribe.line(exchanges)
        succeeded = (each for each in exchanges if frames.outcome_of(each) == "ok")
        changed = tuple(dict.fromkeys(path for each in succeeded for path in each.action.edits))
        quotes = tuple(_quotes(kind, [item for item in items if isinstance(item, Text)]))
        entry = Entry(0, kind, key, 0, self._name(whole), line, quotes, changed)
        return entry, Original(whole, line or "a message", "step")

    def _uncut(self, folded: Mapping[int, Unit]) -> int:
        positions = (at for unit in folded.values() for at in unit.positions)
        whole = self._survey.whole
        return sum(whole[at] for at in positions if not isinstance(self._items[at], Thinking))


def _quotes(kind: Kind, texts: Sequence[Text]) -> Iterator[Quote]:
    """A step's narration, and the passing notes on its results, go to the archive with it."""
    for text in texts:
        voice = "assistant" if text.kind == "assistant" else voice_of(text)
        goes_with_step = kind == "step" and voice in ("assistant", "note", "reminder")
        if (text.text.strip() or text.attachments) and not goes_with_step:
            yield Quote(voice, text.text, len(text.attachments))


def _identity(entry: Entry) -> str:
    return f"{entry.number} {entry.key} {entry.recall_id}"
