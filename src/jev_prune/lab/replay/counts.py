"""Making a session's estimated sizes add up to the counts that its provider recorded."""

from collections.abc import Sequence

from jev_prune.lab.replay.steps import Entry, Step
from jev_prune.model import facts
from jev_prune.model.conversation import Thinking, Usage

_LARGEST_PROMPT = 50_000
"""The rest of a larger first count is taken for history that the file lacks."""
_SHRUNK = 0.95
"""A count that falls below this share of the last one follows a compaction, of all or of part."""
_LEAST_SCALE, _MOST_SCALE = 0.1, 1.5
"""A host may send less of an output than it records. Growth past the most is of something else."""


def reconcile(steps: Sequence[Step], model: str) -> int:
    """Resizes the entries and marks the compactions. Returns the system prompt's unseen tokens."""
    keeps_thinking = facts.of(model).keeps_thinking
    overhead = discarded = 0
    last: Usage | None = None
    uncounted: list[Entry] = []
    thinking: list[Entry] = []
    for step in steps:
        uncounted += step.sent
        if step.starts_turn and not keeps_thinking:
            discarded += sum(entry.tokens for entry in thinking if entry not in uncounted)
            uncounted = [entry for entry in uncounted if entry not in thinking]
            thinking = []
        if usage := step.usage if step.usage.input else None:
            if last is None:
                estimated = sum(entry.tokens for entry in uncounted)
                overhead = min(max(0, usage.input - estimated), _LARGEST_PROMPT)
                _spread(usage.input - overhead, uncounted)
            elif usage.input + discarded < last.input * _SHRUNK:
                step.follows_compaction = True
            elif usage.model == last.model:  # Another tokenizer's count says nothing of growth.
                _spread(usage.input + discarded - last.input, uncounted)
            last, uncounted, discarded = usage, [], 0
        uncounted += step.reply
        thinking += (entry for entry in step.reply if isinstance(entry.item, Thinking))
    return overhead


def _spread(growth: int, entries: Sequence[Entry]) -> None:
    if not entries:
        return
    estimated = sum(entry.tokens for entry in entries)
    scale = min(max(growth / max(estimated, 1), _LEAST_SCALE), _MOST_SCALE)
    for entry in entries:
        entry.scale, entry.tokens = scale, round(entry.tokens * scale)
    last = entries[-1]
    last.unseen = growth - sum(entry.tokens for entry in entries)
    last.tokens += last.unseen
