"""Which thinking must go, which may go, and which fills the window.

Newer Claude models bind each block to everything before it, and refuse a request in which that has
changed. Blocks may be removed from either end, but never from the middle, and never put back.
OpenAI's newer models bind reasoning too, but discard what is stale without an error. DeepSeek,
Kimi, GLM, MiniMax and Gemini want theirs back as it was.
"""

from collections.abc import Iterable, Iterator, Sequence

from jev_prune.model import facts
from jev_prune.model.conversation import (
    Conversation,
    Item,
    Text,
    Thinking,
    Usage,
    is_reply,
    last_compaction,
)

_MAKER_OF_FORMAT: dict[str, facts.Maker] = {"responses": "openai", "gemini": "google"}


def invalidated(conversation: Conversation, changed: Iterable[int]) -> dict[int, Thinking]:
    """By position, the thinking that must go if the items at these positions change or go.

    A model we cannot place counts as a new Claude: losing thinking is better than a refusal.
    """
    if facts.of(conversation.model).stale_thinking != "refused":
        return {}
    return _sealed_after(conversation, changed, "anthropic")


def lost_at_server(conversation: Conversation, changed: Iterable[int]) -> dict[int, Thinking]:
    """By position, the thinking that is still sent after such a change, but that goes unread."""
    if facts.of(conversation.model).stale_thinking != "discarded":
        return {}
    stale = _sealed_after(conversation, changed, "openai")
    hidden = last_compaction(conversation.items)
    return {position: item for position, item in stale.items() if position > hidden}


def droppable(conversation: Conversation) -> list[int]:
    """The positions, oldest first, of thinking that fills the window and that may be removed.

    Any beginning of the list that ends with a whole reply's thinking may go. So the list ends
    before the first reply whose thinking has to stay, since going on would leave a gap.
    """
    model, items = facts.of(conversation.model), conversation.items
    if not model.may_drop_thinking:
        return []
    replies = list(_replies(items, fills_window_from(items, conversation.model)))
    thinking = [reply for reply in replies if any(isinstance(items[p], Thinking) for p in reply)]
    # A turn that is still going on needs its latest thinking, even if later replies had none.
    if thinking and (thinking[-1] is replies[-1] or thinking[-1][0] >= _turn_start(items)):
        thinking.pop()
    found: list[int] = []
    for reply in thinking:
        thoughts = {p: item for p in reply if isinstance(item := items[p], Thinking)}
        own = [t for t in thoughts.values() if _sealer(t, conversation) == model.maker]
        would_empty_reply = len(thoughts) == len(reply)
        if own and (would_empty_reply or not all(map(_is_removable, thoughts.values()))):
            break
        if own:
            found += thoughts
    return found


def fills_window_from(items: Sequence[Item], model: str) -> int:
    """The position from which thinking takes up room. The server discards what is earlier."""
    start = 0 if facts.of(model).keeps_thinking else _turn_start(items)
    return max(start, last_compaction(items) + 1)


def _is_removable(thinking: Thinking) -> bool:
    return bool(thinking.signature and thinking.at) and not thinking.is_tied


def _sealer(thinking: Thinking, conversation: Conversation) -> facts.Maker:
    maker = thinking.sealed_by or facts.of(conversation.model).maker
    return maker or _MAKER_OF_FORMAT.get(conversation.format, "anthropic")


def _sealed_after(
    conversation: Conversation, changed: Iterable[int], maker: facts.Maker
) -> dict[int, Thinking]:
    first = min(changed, default=len(conversation.items))
    return {
        position: item
        for position, item in enumerate(conversation.items[first:], first)
        if isinstance(item, Thinking) and item.signature and _sealer(item, conversation) == maker
    }


def _turn_start(items: Sequence[Item]) -> int:
    """The position after the user's latest words."""
    for position in reversed(range(len(items))):
        item = items[position]
        if isinstance(item, Text) and item.kind == "user":
            return position + 1
    return 0


def _replies(items: Sequence[Item], start: int) -> Iterator[list[int]]:
    """The positions of each run of items that the model wrote."""
    run: list[int] = []
    for position, item in enumerate(items[start:], start):
        # The results of the provider's own tools stand inside the reply that called them.
        if is_reply(item) or (run and _share_message(item, items[run[-1]])):
            run.append(position)
        elif run:
            yield run
            run = []
    if run:
        yield run


def _share_message(one: Item, other: Item) -> bool:
    if isinstance(one, Usage) or isinstance(other, Usage):
        return False
    return bool(one.at) and one.at[:1] == other.at[:1]
