"""A planned conversation's items as blocks."""

from collections.abc import Iterable, Sequence

from jev_prune.formats.parts import as_text
from jev_prune.handoff.artifact import Block, Verdict
from jev_prune.handoff.masking import Masker
from jev_prune.model import secrets
from jev_prune.model.conversation import Call, Item, Output, Text, Thinking
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.report import decision_of

THINKING = "thinking belongs to the model that wrote it"
HOSTS_OWN = "the host's own prompts, tools and notes"


def id_at(position: int) -> str:
    return f"b{position + 1}"


def text_of(item: Item) -> str:
    if not isinstance(item, Call):
        return item.text if isinstance(item, Text | Output | Thinking) else ""
    if not isinstance(item.arguments, dict):
        return as_text(item.arguments)
    # Unescaped, so that code in an argument reads as code.
    texts = {name: as_text(value) for name, value in item.arguments.items()}
    return "\n".join(f"{k}:{chr(10) if chr(10) in v else ' '}{v}" for k, v in texts.items())


class Quoter:
    def __init__(self, plan: Plan, masker: Masker) -> None:
        self._plan, self._masker = plan, masker
        self._exchanges = {exchange.position: exchange for exchange in plan.survey.exchanges}

    def quote(self, position: int, key: str, is_whole: bool = False) -> tuple[Block, Verdict]:
        """A message, a call or a result that the plan keeps."""
        item = self._plan.survey.conversation.items[position]
        if isinstance(item, Output):
            exchange = self._exchanges[position]
            if is_whole:
                text = self._masker.mask(item.text)
                verdict = Verdict(key, "pinned", "the user's words, or the plan")
            else:
                text = self._masker.excerpt(item, self._plan.cuts.get(position))
                decision = decision_of(self._plan, exchange)
                assert decision.action != "folded"
                verdict = Verdict(key, decision.action, decision.reason, decision.recall_id)
            if item.attachments and not text:
                text = "[an image or a document, not included]"
            return Block(key, "tool_result", text, exchange.call.name, item.call_id), verdict
        text = self._masker.mask(text_of(item))
        if isinstance(item, Call):
            block = Block(key, "tool_call", text, item.name, item.id)
            return block, Verdict(key, "pinned", "a call is never shortened")
        assert isinstance(item, Text)
        return Block(key, item.kind, text), Verdict(key, "pinned", "words are never shortened")


def notes_on(goal: str, blocks: Sequence[Block], items: Iterable[Item]) -> list[str]:
    """What the reader should know of the masks and of the images in `items`."""
    masked = sum(text.count(secrets.MASK) for text in (goal, *(block.text for block in blocks)))
    attached = sum(len(item.attachments) for item in items if isinstance(item, Text | Output))
    notes = []
    if masked:
        notes.append(f"Text that looks like a credential is masked, in {masked} place(s).")
    if attached:
        notes.append(f"{attached} image(s) or document(s) are not included.")
    return notes
