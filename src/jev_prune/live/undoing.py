"""Taking a prune back, and what must be saved for that when the host writes folds."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jev_prune import formats
from jev_prune.live.branch import Branch
from jev_prune.model import thinking
from jev_prune.model.conversation import Item, Output
from jev_prune.model.edits import DropThinking
from jev_prune.pruning import prunes
from jev_prune.pruning.fold import NewFold
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.projection import Projected
from jev_prune.pruning.prunes import Prune
from jev_prune.pruning.refold import EARLIER_RECORD


@dataclass(frozen=True, slots=True)
class Undo:
    prune: Prune
    restored: Projected
    outputs: int
    thinking_dropped: int
    tokens_to_come: int
    """About the size of the messages that the host is given back, which `restored` lacks."""


def plan_undo(branch: Branch, current: Prune, shown: Projected) -> Undo | None:
    """None if no prune is in force, or taking it back would change nothing."""
    if not current.undoable:
        return None
    undone = branch.prune(current.undoable)
    prune = prunes.undoing(current, undone, branch.prune(undone.parent))
    end = len(branch.history.items)
    restored = branch.project(prune, end)
    if restored.edits == shown.edits:
        return None

    # Thinking that was dropped as stale is never put back, and what was thought since goes too.
    before, after = shown.conversation.items, restored.conversation.items
    first = 0 if restored.is_restoring else _first_difference(before, after)
    stale = thinking.invalidated(restored.conversation, [first]).values()
    prune = prunes.dropping(prune, stale)
    newly_dropped = prunes.signatures(stale) - current.projection.dropped

    outputs = {item.at: item for item in before if isinstance(item, Output)}
    changed = sum(isinstance(item, Output) and outputs.get(item.at) != item for item in after)
    folds = branch.ledger(current.projection.fold) if restored.is_restoring else None
    to_come = folds.folds[folds.id].tokens if folds and folds.id else 0
    return Undo(prune, branch.project(prune, end), changed, len(newly_dropped), to_come)


def saved_messages(plan: Plan, fold: NewFold, messages: Sequence[Any]) -> Output:
    """What an undo gives back to a host that will no longer have it, stale thinking aside."""
    conversation = plan.survey.conversation
    stale = thinking.invalidated(conversation, plan.changed)
    saved = {}
    for number, unit in {**fold.folded, EARLIER_RECORD: fold.replaces}.items():
        if unit is None:
            continue
        first = unit.messages.start
        saved[number] = list(messages[first : unit.messages.stop])
        thoughts = (stale[position].at for position in unit.positions if position in stale)
        if drops := [DropThinking((at[0] - first, *at[1:])) for at in thoughts]:
            saved[number] = formats.write(saved[number], conversation.format, drops)
    return Output("messages", json.dumps(saved, ensure_ascii=False))


def _first_difference(before: Sequence[Item], after: Sequence[Item]) -> int:
    pairs = enumerate(zip(before, after, strict=False))
    return next((position for position, (old, new) in pairs if old != new), len(after))
