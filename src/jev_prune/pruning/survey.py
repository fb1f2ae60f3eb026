"""A conversation measured and pinned: everything a prune can know before any scorer runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from jev_prune.model import tokens
from jev_prune.model.conversation import Call, Conversation, Output, Text, Thinking
from jev_prune.model.pairs import pair
from jev_prune.pruning import pins, select, staleness
from jev_prune.pruning.actions import action_of
from jev_prune.pruning.excerpt import Cut, shortened
from jev_prune.pruning.frames import frame_of
from jev_prune.pruning.ratings import Exchange
from jev_prune.settings import Settings


@dataclass(slots=True)
class Survey:
    conversation: Conversation
    """With every output as the tool first returned it."""
    cuts: Mapping[int, Cut]
    """Those that earlier prunes made, by position."""
    exchanges: list[Exchange]
    whole: list[int]
    """Each item's tokens with nothing cut."""
    now: list[int]
    """Each item's tokens as the model sees it now."""
    fixed: int = field(init=False)
    """Tokens that no prune can free: all but the text and attachments of unpinned outputs."""

    def __post_init__(self) -> None:
        framing = tokens.framing(Output("", ""), self.conversation.model)
        loose = (self.whole[e.position] - framing for e in self.exchanges if not e.pin)
        self.fixed = sum(self.whole) - sum(loose)

    @property
    def least(self) -> int:
        """About the smallest that the conversation can become."""
        return self.fixed + select.floor(self.exchanges)

    def by_kind(self) -> dict[str, int]:
        kinds = dict.fromkeys(("system", "user", "assistant", "thinking", "calls", "output"), 0)
        for item, size in zip(self.conversation.items, self.now, strict=True):
            if isinstance(item, Text):
                kinds[item.kind] += size
            elif kind := _KINDS.get(type(item)):
                kinds[kind] += size
        return kinds


_KINDS: dict[type, str] = {Thinking: "thinking", Call: "calls", Output: "output"}


def survey(
    conversation: Conversation,
    cuts: Mapping[int, Cut],
    settings: Settings,
    edited_later: Mapping[str, int] | None = None,
) -> Survey:
    """`edited_later` gives, by path, the position before which a folded step last edited it."""
    items, model = conversation.items, conversation.model
    whole = tokens.of_items(items, model)
    now = whole.copy()
    call_positions = pair(items)
    exchanges = []
    for position, output in enumerate(items):
        if not isinstance(output, Output):
            continue
        call_position = call_positions.get(position)
        call = None if call_position is None else items[call_position]
        if not isinstance(call, Call):
            call = Call(output.call_id, "", None)
        if whole[position]:
            exchange = _exchange(position, call, output, whole[position], model)
            if cut := cuts.get(position):
                now[position] = size_of(shortened(output, cut), cut, model)
        else:
            # It stands before the provider's own summary, and takes no room.
            output = replace(output, pin=pins.SUMMARISED)
            exchange = Exchange(position, call, action_of(call), output, tokens=0)
        exchange.call_position = call_position
        exchanges.append(exchange)
    staleness.mark(exchanges, edited_later or {})
    pins.apply(conversation, exchanges, settings)
    return Survey(conversation, cuts, exchanges, whole, now)


def _exchange(position: int, call: Call, output: Output, size: int, model: str) -> Exchange:
    action = action_of(call)
    frame = frame_of(action, output)
    attached = sum(tokens.of_attachment(each, model) for each in output.attachments)
    return Exchange(
        position,
        call,
        action,
        output,
        tokens=size - attached - tokens.framing(output, model),
        attached=attached,
        frame=frame.ranges,
        is_wrapped=frame.is_wrapped,
    )


def size_of(shown: Output, cut: Cut | None, model: str) -> int:
    """Every recall id counts alike, so that a plan does not depend on the archive's secret."""
    if cut:
        shown = Output(shown.call_id, shown.text.replace(cut.recall_id, "4qzk7m2xw6bna", 1))
    return tokens.of_item(shown, model)


def label_of(exchange: Exchange) -> str:
    """The call in a few words: its tool, and what it was about."""
    action, call = exchange.action, exchange.call
    subject = action.command or " ".join(action.paths) or next(call.strings(), "")
    # Whole words only, since half a credential would escape masking.
    words = subject[:300].split()[: -1 if len(subject) > 300 else None]
    return " ".join([call.name, *words])
