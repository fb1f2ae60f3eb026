"""A handoff from a transcript: an ordinary prune, with the goal as the user's last word."""

from dataclasses import replace

from jev_prune.formats.parts import as_text
from jev_prune.handoff.artifact import Block, Handoff, Verdict, checked_goal, size_of
from jev_prune.live.pruner import Pruner, Target, name_for
from jev_prune.model import secrets
from jev_prune.model.conversation import Call, Conversation, Item, Output, Text, Thinking
from jev_prune.pruning import excerpt
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.report import decision_of
from jev_prune.scorers import Scorer
from jev_prune.settings import Settings
from jev_prune.store import Store


def from_transcript(
    conversation: Conversation,
    goal: str,
    target: Target,
    store: Store,
    settings: Settings,
    scorer: Scorer | None = None,
) -> Handoff:
    """What is cut is archived before this returns."""
    # What is left out takes none of the budget, but thinking still shows what the model has seen.
    items = [
        Thinking("")
        if isinstance(item, Thinking)
        else Text("system", "")
        if _is_setup(item)
        else item
        for item in conversation.items
    ]
    aimed = replace(conversation, items=[*items, Text("user", checked_goal(goal))])
    pruner = Pruner(store, settings, name_for(conversation), scorer, excerpt.VIA_SHELL)
    plan = pruner.plan_for(aimed, target)
    pruner.commit(plan, "handoff")

    exchanges = {exchange.position: exchange for exchange in plan.survey.exchanges}
    masker = _Masker()
    blocks, verdicts, source_bytes, attachments = [], [], 0, 0
    for position, item in enumerate(conversation.items):
        key = f"b{position + 1}"
        source_bytes += size_of(_text_of(item))
        if isinstance(item, Output):
            exchange, cut = exchanges[position], plan.cuts.get(position)
            text = masker.excerpt(exchange.output, cut) if cut else masker(exchange.output.text)
            blocks.append(Block(key, "tool_result", text, exchange.call.name, item.call_id))
            decision = decision_of(plan, exchange)
            verdicts.append(Verdict(key, decision.action, decision.reason, decision.recall_id))
            attachments += 0 if cut else len(exchange.output.attachments)
        elif isinstance(item, Call):
            blocks.append(Block(key, "tool_call", masker(_text_of(item)), item.name, item.id))
            verdicts.append(Verdict(key, "pinned", "calls always stay"))
        elif _is_setup(item):
            verdicts.append(Verdict(key, "dropped", "the host's own prompt and tools"))
        elif isinstance(item, Text):
            blocks.append(Block(key, item.kind, masker(item.text)))
            verdicts.append(Verdict(key, "pinned", "words always stay"))
            attachments += len(item.attachments)
        elif isinstance(item, Thinking):
            verdicts.append(Verdict(key, "dropped", "thinking belongs to the model that wrote it"))

    goal = masker(goal)
    notes = {
        "Where a marker says that lines were pruned, `jev-prune recall ID --lines A:B` prints them "
        "on the machine that wrote this, as does the recall tool.": plan.cuts,
        f"Text that looks like a credential is masked, in {masker.count} place(s).": masker.count,
        f"{attachments} image(s) or document(s) are not included.": attachments,
        "What must stay whole is already over the budget.": plan.tokens_after > plan.target,
    }
    shown = [note for note, applies in notes.items() if applies]
    source = pruner.session
    return Handoff(
        goal, "transcript", source, blocks, verdicts, source_bytes, shown, plan.scores.report
    )


def _is_setup(item: Item) -> bool:
    return isinstance(item, Text) and item.is_setup


def _text_of(item: Item) -> str:
    if not isinstance(item, Call):
        return item.text if isinstance(item, Text | Output | Thinking) else ""
    if not isinstance(item.arguments, dict):
        return as_text(item.arguments)
    # Unescaped, so that code in an argument reads as code.
    texts = {name: as_text(value) for name, value in item.arguments.items()}
    return "\n".join(f"{k}:{chr(10) if chr(10) in v else ' '}{v}" for k, v in texts.items())


class _Masker:
    count = 0

    def __call__(self, text: str) -> str:
        found = secrets.find(text)
        self.count += len(found)
        return secrets.mask_ranges(text, found)

    def excerpt(self, original: Output, cut: Cut) -> str:
        """Credentials are sought in the original, since a cut may leave half of a private key."""
        found = secrets.find(original.text) if cut.kept else []
        kept = iter(cut.kept)
        pieces = []
        for is_marker, piece in excerpt.pieces(original, cut):
            if not is_marker:
                start, end = next(kept)
                inside = [(max(a - start, 0), b - start) for a, b in found if a < end and start < b]
                self.count += len(inside)
                piece = secrets.mask_ranges(piece, inside)
            pieces.append(piece)
        return "\n".join(pieces)
