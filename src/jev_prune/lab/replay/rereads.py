"""Taking out what the recorded agent read again because a real compaction had removed it.

A replay has no such compaction. Each strategy pays for its own lookups instead.
"""

from collections.abc import Iterator, Sequence, Set

from jev_prune.lab.replay.steps import Entry, Step
from jev_prune.model.conversation import Call, Output
from jev_prune.model.pairs import pair
from jev_prune.pruning.actions import action_of

SOON = 30
"""Requests after a compaction. A later read might have been made without it."""
_FEWEST_FACTS = 5
_KNOWN = 0.9
_REMOVED = 0.5
"""Of a read's facts, the shares that had been shown at all, and only before the compaction."""


def without_rereads(steps: Sequence[Step]) -> tuple[list[Step], int]:
    """The steps that are left, and the number of reads that were taken out."""
    rereads = set(_rereads(steps))
    left: list[Step] = []
    emptied: Step | None = None
    for step in steps:
        step.sent = [entry for entry in step.sent if entry not in rereads]
        if emptied:
            step.sent = emptied.sent + step.sent
            step.is_cold = step.is_cold or emptied.is_cold
        calls = [entry for entry in step.reply if isinstance(entry.item, Call)]
        emptied = step if calls and rereads.issuperset(calls) else None
        if not emptied:
            step.reply = [entry for entry in step.reply if entry not in rereads]
            left.append(step)
    return left, len(rereads) // 2


def _rereads(steps: Sequence[Step]) -> Iterator[Entry]:
    """Each one's call, and its output."""
    if not any(step.follows_compaction for step in steps):
        return
    before: set[str] = set()
    since: set[str] = set()
    until = -1
    for number, step in enumerate(steps):
        if step.follows_compaction:
            before, since, until = before | since, set(), number + SOON
        elif number <= until:
            exchange = [*steps[number - 1].reply, *step.sent]
            for output, call in pair([entry.item for entry in exchange]).items():
                if _is_reread(exchange[call], exchange[output], before, since):
                    yield from (exchange[call], exchange[output])
        since.update(*(entry.facts for entry in (*step.sent, *step.reply)))


def _is_reread(call: Entry, output: Entry, before: Set[str], since: Set[str]) -> bool:
    if not (isinstance(call.item, Call) and isinstance(output.item, Output)):
        return False
    count = len(output.facts)
    if count < _FEWEST_FACTS or action_of(call.item).kind != "read":
        return False
    absent = output.facts - since
    removed, unknown = len(absent & before), len(absent - before)
    return count - unknown >= _KNOWN * count and removed >= _REMOVED * count
