"""What a committed prune makes of a history, in a form that outlives positions and restarts.

A projection holds fingerprints, offsets and ids, never the conversation's text. It applies whether
or not the host has already written some or all of it into its history.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from jev_prune.model.conversation import Conversation, Item, Output, Thinking, seen_until
from jev_prune.model.edits import DropThinking, Edit, ReplaceOutput
from jev_prune.pruning import excerpt
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.keys import digest, fingerprint
from jev_prune.pruning.ledger import Ledger, Lookup
from jev_prune.pruning.ratings import Exchange
from jev_prune.pruning.refold import Refolded, refold


class Shown(NamedTuple):
    cut: Cut
    fingerprint: str
    """The excerpt's own, by which it is known once a host has written it."""


Slots = Mapping[str, Shown | None]
"""By slot: an original's fingerprint, a colon, and how many identical outputs precede it.

None is for an output that was cut once and is whole again.
"""


@dataclass(slots=True)
class Projected:
    conversation: Conversation
    """What the model is to see."""
    edits: list[Edit] = field(default_factory=list)
    held: dict[str, Output] = field(default_factory=dict)
    """By recall id, the originals that the history itself holds. The archive may have none."""
    is_restoring: bool = False
    """Whether the edits bring back messages, which `conversation` does not show yet."""


@dataclass(frozen=True, slots=True)
class Projection:
    cuts: Slots = field(default_factory=dict)
    excerpts: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For every excerpt made on this branch, by fingerprint: its original's, and its recall id."""
    dropped: frozenset[str] = frozenset()
    """Digests of the signatures of thinking that was dropped."""
    fold: str = ""
    undone: Mapping[str, str] = field(default_factory=dict)
    """For each fold that was undone, where the host's own messages are archived, if they are."""
    # The gateway applies one projection again and again, to the same strings.
    _rendered: dict[str, str] = field(default_factory=dict, init=False, compare=False, repr=False)
    _fingerprints: dict[int, str] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def apply(
        self, given: Conversation, end: int, ledger: Ledger | None, lookup: Lookup
    ) -> Projected:
        """`end` is where the prune's tip stands. Without `ledger`, folds are left as they are."""
        folded = Refolded(given.items)
        if ledger is not None and (self.fold or self.undone):
            folded = refold(given.items, end, ledger, self.undone, lookup)
        items: list[Item] = []
        result = Projected(replace(given, items=items), folded.edits, {}, folded.is_restoring)
        seen = seen_until(folded.items)
        copies: dict[str, int] = {}
        for position, item in enumerate(folded.items):
            if isinstance(item, Output) and position < seen:
                item = self._project(item, copies, result, lookup)
            elif isinstance(item, Thinking) and self._drops(item):
                result.edits.append(DropThinking(item.at))
                continue
            items.append(item)
        return result

    def _project(
        self, given: Output, copies: dict[str, int], result: Projected, lookup: Lookup
    ) -> Output:
        key = self._fingerprint(given)
        original_key, recall_id = self.excerpts.get(key, (key, ""))
        copies[original_key] = copies.get(original_key, -1) + 1
        slot = f"{original_key}:{copies[original_key]}"
        if slot not in self.cuts or given.pin:
            return given
        shown = self.cuts[slot]
        if key == (shown.fingerprint if shown else original_key):
            return given
        original = lookup(recall_id) if recall_id else given
        if original is None:
            return given
        text, attachments = original.text, original.attachments
        if shown:
            if slot not in self._rendered:
                self._rendered[slot] = excerpt.render(original, shown.cut)
            text, attachments = self._rendered[slot], ()
            result.held[shown.cut.recall_id] = original
        result.edits.append(ReplaceOutput(given.at, given.call_id, text, attachments))
        return Output(given.call_id, text, attachments, given.is_error, given.at)

    def _fingerprint(self, output: Output) -> str:
        quick = hash((output.call_id, output.text, output.attachments))
        if quick not in self._fingerprints:
            self._fingerprints[quick] = fingerprint(output)
        return self._fingerprints[quick]

    def _drops(self, thinking: Thinking) -> bool:
        can_go = self.dropped and thinking.signature and thinking.at
        return bool(can_go) and digest(thinking.signature) in self.dropped


def slots_of(exchanges: Sequence[Exchange], cuts: Mapping[int, Cut]) -> dict[str, Shown | None]:
    """For each of these exchanges, which are all that a history holds, how it is shown."""
    copies: Counter[str] = Counter()
    slots: dict[str, Shown | None] = {}
    for exchange in exchanges:
        key, cut = fingerprint(exchange.output), cuts.get(exchange.position)
        shown = Shown(cut, fingerprint(excerpt.shortened(exchange.output, cut))) if cut else None
        slots[f"{key}:{copies[key]}"] = shown
        copies[key] += 1
    return slots
