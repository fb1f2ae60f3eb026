"""Committed prunes. Each builds on a parent and stores only what it changes.

A session's prunes form a tree, since its history can branch. An undo is a prune too: one that
returns to an earlier projection. So nothing stored ever changes, and the store grows linearly.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from jev_prune.model import thinking
from jev_prune.model.conversation import Thinking
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.keys import digest
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.projection import Projection, Shown, Slots, slots_of


@dataclass(frozen=True, slots=True)
class Prune:
    id: str = ""
    parent: str = ""
    projection: Projection = field(default_factory=Projection)
    undoable: str = ""
    """The prune that an undo would take back: this one, unless this is itself an undo."""
    adopted: Slots = field(default_factory=dict)
    """Cuts that came with the history, as a fork's do. An undo returns to those too."""
    earlier_fold: str = ""
    messages: str = ""
    """Where the host's own folded messages are archived, if an undo would need them."""
    usage: str = ""
    """The provider's count that was the latest when this was made."""
    freed: int = 0
    """Tokens in that count which are no longer sent."""

    @property
    def is_undo(self) -> bool:
        return self.undoable != self.id


NONE = Prune()
"""The parent of a branch's first prune."""

_PLAIN_FIELDS = ("undoable", "earlier_fold", "messages", "usage", "freed")


def after(parent: Prune, plan: Plan, earlier_fold: str) -> Prune:
    """The prune that commits `plan`, which was made from `parent`'s projection of a history."""
    survey, old = plan.survey, parent.projection
    before = slots_of(survey.exchanges, survey.cuts)
    adopted = {
        slot: shown for slot, shown in before.items() if shown and shown != old.cuts.get(slot)
    }
    ever_cut = {_original(slot) for slot in (*old.cuts, *adopted)}
    staying = [each for each in survey.exchanges if each.position not in plan.folded]
    cuts = {
        slot: shown
        for slot, shown in slots_of(staying, plan.cuts).items()
        if shown or _original(slot) in ever_cut
    }
    # What was folded counts too, so that an undo does not send it after a changed prefix.
    stale = thinking.invalidated(survey.conversation, plan.changed)
    dropped = old.dropped | signatures([*plan.dropped.values(), *stale.values()])
    excerpts = {**old.excerpts, **_excerpts(adopted), **_excerpts(cuts)}
    fold = plan.fold.id if plan.fold else earlier_fold
    projection = Projection(cuts, excerpts, dropped, fold, old.undone)
    new_id = os.urandom(12).hex()
    return Prune(new_id, parent.id, projection, new_id, adopted, earlier_fold)


def undoing(current: Prune, undone: Prune, its_parent: Prune) -> Prune:
    """The prune that returns to how things were before `undone`."""
    now, then = current.projection, its_parent.projection
    cuts = {**dict.fromkeys(now.cuts), **then.cuts, **undone.adopted}
    folds = dict(now.undone)
    if undone.projection.fold != undone.earlier_fold:
        folds[undone.projection.fold] = undone.messages
    projection = Projection(cuts, now.excerpts, then.dropped, undone.earlier_fold, folds)
    return Prune(os.urandom(12).hex(), current.id, projection, its_parent.undoable)


def dropping(prune: Prune, thoughts: Iterable[Thinking]) -> Prune:
    dropped = prune.projection.dropped | signatures(thoughts)
    return replace(prune, projection=replace(prune.projection, dropped=dropped))


def signatures(thoughts: Iterable[Thinking]) -> set[str]:
    return {digest(thought.signature) for thought in thoughts if thought.signature}


def body_of(prune: Prune, parent: Prune) -> str:
    new, old = prune.projection, parent.projection
    changed = {slot: shown for slot, shown in new.cuts.items() if old.cuts.get(slot, ()) != shown}
    body = {
        "cuts": changed,
        "gone": sorted(old.cuts.keys() - new.cuts.keys()),
        "adopted": prune.adopted,
        "dropped": sorted(new.dropped - old.dropped),
        "undropped": sorted(old.dropped - new.dropped),
        "fold": new.fold,
        "undone": dict(new.undone.items() - old.undone.items()),
        **{name: getattr(prune, name) for name in _PLAIN_FIELDS},
    }
    return json.dumps(body, separators=(",", ":"), default=lambda cut: [cut.recall_id, cut.pieces])


def rebuild(ancestor: Prune, bodies: Sequence[tuple[str, str]]) -> Prune:
    """The last of a line of descendants, each given as its id and its body."""
    old = ancestor.projection
    cuts, excerpts = dict(old.cuts), dict(old.excerpts)
    dropped, undone = set(old.dropped), dict(old.undone)
    prune = ancestor
    for prune_id, text in bodies:
        body = json.loads(text)
        changed, adopted = _slots(body["cuts"]), _slots(body["adopted"])
        cuts |= changed
        for slot in body["gone"]:
            del cuts[slot]
        excerpts |= _excerpts(adopted) | _excerpts(changed)
        dropped.update(body["dropped"])
        dropped.difference_update(body["undropped"])
        undone |= body["undone"]
        plain = {name: body[name] for name in _PLAIN_FIELDS}
        prune = Prune(prune_id, prune.id, Projection(fold=body["fold"]), adopted=adopted, **plain)
    projection = Projection(cuts, excerpts, frozenset(dropped), prune.projection.fold, undone)
    return replace(prune, projection=projection)


def _original(slot: str) -> str:
    return slot.partition(":")[0]


def _excerpts(slots: Slots) -> dict[str, tuple[str, str]]:
    return {
        shown.fingerprint: (_original(slot), shown.cut.recall_id)
        for slot, shown in slots.items()
        if shown
    }


def _slots(stored: Mapping[str, Any]) -> dict[str, Shown | None]:
    return {slot: value and _shown(*value) for slot, value in stored.items()}


def _shown(cut: list[Any], fingerprint: str) -> Shown:
    recall_id, stored = cut
    pieces = tuple(piece if isinstance(piece, str) else tuple(piece) for piece in stored)
    return Shown(Cut(recall_id, pieces), fingerprint)
