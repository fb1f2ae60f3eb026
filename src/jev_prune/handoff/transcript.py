"""A handoff from a transcript: an ordinary prune, with the goal as the user's last word."""

from dataclasses import replace

from jev_prune.handoff import folded
from jev_prune.handoff.artifact import Handoff, Verdict, checked_goal, size_of
from jev_prune.handoff.masking import Masker
from jev_prune.handoff.quoting import HOSTS_OWN, THINKING, Quoter, id_at, notes_on, text_of
from jev_prune.live.pruner import Pruner, Target, name_for
from jev_prune.model.conversation import Conversation, Item, Text, Thinking, Usage
from jev_prune.pruning.markers import VIA_SHELL
from jev_prune.scorers import Scorer
from jev_prune.settings import Settings
from jev_prune.store import Store

_HOW_TO_RECALL = (
    "Where a marker says that lines were pruned, `jev-prune recall ID --lines A:B` prints them "
    "on the machine that wrote this, as does the recall tool."
)


def from_transcript(
    conversation: Conversation,
    goal: str,
    target: Target,
    store: Store,
    settings: Settings,
    scorer: Scorer | None = None,
) -> Handoff:
    """What is cut or folded is archived before this returns."""
    pruner = Pruner(store, settings, name_for(conversation), scorer, VIA_SHELL)
    make = folded.make if settings.fold else _unfolded
    return make(conversation, checked_goal(goal), target, pruner)


def _unfolded(conversation: Conversation, goal: str, target: Target, pruner: Pruner) -> Handoff:
    """Every message and call, in order."""
    items = conversation.items
    aimed = replace(conversation, items=[*map(_weightless, items), Text("user", goal)])
    plan = pruner.plan_for(aimed, target)
    pruner.commit(plan, "handoff")

    masker = Masker(map(text_of, plan.survey.conversation.items))
    quoter = Quoter(plan, masker)
    blocks, verdicts = [], []
    for position, item in enumerate(items):
        if isinstance(item, Thinking):
            verdicts.append(Verdict(id_at(position), "dropped", THINKING))
        elif isinstance(item, Text) and item.is_setup:
            verdicts.append(Verdict(id_at(position), "dropped", HOSTS_OWN))
        elif not isinstance(item, Usage):
            block, verdict = quoter.quote(position, id_at(position))
            blocks.append(block)
            verdicts.append(verdict)

    goal = masker.mask(goal)
    notes = [_HOW_TO_RECALL] if plan.cuts else []
    notes += notes_on(goal, blocks, items)
    missed = ""
    if plan.tokens_after > plan.target:
        missed = (
            f"The target of {plan.target:,} tokens is not met: the messages, calls and pinned "
            f"results take about {plan.tokens_after:,}."
        )
    size = sum(size_of(text_of(item)) for item in items)
    scoring = plan.scores.report
    return Handoff(
        goal, "transcript", pruner.session, blocks, verdicts, size, notes, scoring, missed
    )


def _weightless(item: Item) -> Item:
    """What is left out takes none of the budget, but thinking shows what the model has seen."""
    if isinstance(item, Thinking):
        return Thinking("")
    return Text("system", "") if isinstance(item, Text) and item.is_setup else item
