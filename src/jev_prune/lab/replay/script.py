"""A recorded session made ready to play: its requests, their sizes, and what each call needed."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise

from jev_prune.lab.replay.counts import reconcile
from jev_prune.lab.replay.rereads import without_rereads
from jev_prune.lab.replay.steps import Entry, Step, steps_of
from jev_prune.lab.training.facts import facts_in
from jev_prune.live import timing
from jev_prune.model import tokens
from jev_prune.model.conversation import Call, Conversation, Item, Output, Text, Usage

_LONG_PAUSE = 15 * 60
"""A cache that outlives this is not the five-minute kind, however long a reply took to write."""


@dataclass(slots=True)
class Script:
    model: str
    steps: list[Step]
    overhead: int
    """The system prompt and tool definitions, where the provider's first count reveals them."""
    scale: float
    """The provider's tokens for each that we estimate, over the whole session."""
    needed: Set[str]
    """Every fact that some call needs. Entries hold no others."""
    has_long_cache: bool
    rereads: int
    """How many reads were left out, as a recorded compaction had caused them."""

    def entry(self, item: Item, instead_of: Entry | None = None) -> Entry:
        """For something that a strategy makes, such as an excerpt."""
        scale, unseen = (instead_of.scale, instead_of.unseen) if instead_of else (self.scale, 0)
        size = round(tokens.of_item(item, self.model) * scale) + unseen
        return Entry(item, size, facts_in(item) & self.needed, scale, unseen)


def script_of(history: Conversation, model: str = "") -> Script:
    """`model` stands in for the recorded one."""
    counts = [item for item in history.items if isinstance(item, Usage)]
    models = Counter([history.model, *(count.model or history.model for count in counts)])
    recorded = models.most_common(1)[0][0]
    model = model or recorded
    items = (item for item in history.items if not (isinstance(item, Text) and item.is_compaction))
    steps = steps_of(Entry(item, tokens.of_item(item, recorded), facts_in(item)) for item in items)
    overhead = reconcile(steps, recorded)
    if tokens.family(model) != tokens.family(recorded):
        for entry in _entries(steps):
            entry.tokens = round(tokens.of_item(entry.item, model) * entry.scale) + entry.unseen
    _mark_expiries(steps, model)
    steps, rereads = without_rereads(steps)
    needed = _note_needs(steps)
    for entry in _entries(steps):
        if not isinstance(entry.item, Output):
            entry.names = tuple(sorted(filter(str.isidentifier, entry.facts)))
        entry.facts = entry.facts & needed
    return Script(model, steps, overhead, _scale(steps), needed, _has_long_cache(counts), rereads)


def _entries(steps: Sequence[Step]) -> Iterator[Entry]:
    return (entry for step in steps for entry in (*step.sent, *step.reply))


def _scale(steps: Sequence[Step]) -> float:
    sized = [(entry.tokens - entry.unseen, entry.scale) for entry in _entries(steps)]
    estimated = sum(size / scale for size, scale in sized)
    return sum(size for size, _ in sized) / estimated if estimated else 1.0


def _mark_expiries(steps: Sequence[Step], model: str) -> None:
    """Between the shortest and the longest lifetime of the model's cache, the recording decides."""
    lifetime = timing.lifetime_of(model)
    for earlier, later in pairwise(step for step in steps if step.usage.time):
        pause = later.usage.time - earlier.usage.time
        was_missed = bool(timing.expired_between(earlier.usage, later.usage))
        later.is_cold = pause >= (lifetime.shortest if was_missed else lifetime.longest)


def _has_long_cache(counts: Sequence[Usage]) -> bool:
    return any(
        later.time - earlier.time >= _LONG_PAUSE and timing.expired_between(earlier, later) is False
        for earlier, later in pairwise(counts)
    )


def _note_needs(steps: Sequence[Step]) -> set[str]:
    """What a reply has just said itself cannot go missing, so its calls do not need that."""
    calls = (entry for entry in _entries(steps) if isinstance(entry.item, Call))
    copied = set[str]().union(*(entry.facts for entry in calls))
    latest: dict[str, Entry] = {}
    for step in steps:
        for entry in step.sent:
            latest |= dict.fromkeys(entry.facts & copied, entry)
        said: dict[str, Entry] = {}
        for entry in step.reply:
            if isinstance(entry.item, Call):
                earlier = (fact for fact in entry.facts if fact in latest and fact not in said)
                step.needs.append({fact: latest[fact] for fact in earlier})
            said |= dict.fromkeys(entry.facts & copied, entry)
        latest |= said
    return {fact for step in steps for needs in step.needs for fact in needs}
