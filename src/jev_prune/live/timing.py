"""When a live session is pruned. Replay and every host run this same code.

Old steps are paid for again with every request, at the price of a cache read. A prune ends that,
but what it leaves must be written to the cache afresh, and the agent may have to look something
up. So an early prune waits until carrying the new steps has cost as much as pruning them would.
That also gives the agent time to use what it has just read.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from jev_prune.model import facts
from jev_prune.model.conversation import (
    Call,
    Conversation,
    Item,
    Output,
    Text,
    Thinking,
    Usage,
    is_reply,
    seen_until,
)

LOOKUP_TOKENS = 350_000
"""What the lookups after a prune are taken to cost, in tokens read from the cache."""
BURST_TOKENS = 100_000
"""So much new output is pruned however young it is."""
FEWEST_TOKENS = 10_000
"""Less than this is not worth a prune, even when rewriting the cache costs nothing."""

_LEAST_LEFT = 15_000
"""About what the first prune of a session leaves."""
_SHORTENED = 0.2
"""About the share of new output that a prune without a fold leaves."""
_CHARS_PER_TOKEN = 3.5
_ATTACHMENT_TOKENS = 1500


class Lifetime(NamedTuple):
    """Of an unused cache entry, in seconds."""

    shortest: int
    longest: int


def hysteresis(limit: int) -> int:
    """A prune that leaves less room than this has not been enough."""
    return limit // 10


def postpones_summary(tokens_after: int, limit: int) -> bool:
    """Whether a prune buys enough time to pay for rewriting a nearly full context."""
    return tokens_after < limit - 2 * hysteresis(limit)


def early_start(conversation: Conversation, fresh: int, now: float, can_fold: bool) -> int | None:
    """Where to prune from though the context is not full, or None if it is not yet time.

    `fresh` is the position of the first item that no prune has considered.
    """
    items, model = conversation.items, facts.of(conversation.model)
    new = _since_last_prune(items[fresh : seen_until(items)], can_fold)
    if new.prunable < FEWEST_TOKENS:
        return None
    counts = (item for item in reversed(items) if isinstance(item, Usage))
    if cache_expired(counts, now, lifetime_of(conversation.model, conversation.cache_seconds)):
        return 0
    # A cache that is written only at breakpoints has none where the new items start.
    start = 0 if model.caches_at_breakpoints else fresh
    if new.prunable >= BURST_TOKENS:
        return start
    earlier = sum(map(_rough_size, items[:fresh]))
    if can_fold:
        rewritten = max(earlier, _LEAST_LEFT)
    else:
        rewritten = (0 if start else earlier) + new.staying + _SHORTENED * new.prunable
    write_price = facts.write_price(conversation.model, conversation.cache_seconds)
    extra_price = write_price - model.read_price
    is_due = (new.carried - LOOKUP_TOKENS) * model.read_price > rewritten * extra_price
    return start if is_due else None


class _New(NamedTuple):
    """In tokens."""

    prunable: float
    staying: float
    carried: float
    """The prunable tokens, each as often as it has been sent."""


def _since_last_prune(items: Sequence[Item], can_fold: bool) -> _New:
    prunable = staying = carried = 0.0
    is_replying = False
    for item in items:
        if is_reply(item) and not is_replying:
            carried += prunable
        is_replying = is_reply(item)
        if isinstance(item, Output) or (can_fold and is_replying):
            prunable += _rough_size(item)
        else:
            staying += _rough_size(item)
    return _New(prunable, staying, carried)


def _rough_size(item: Item) -> float:
    """This runs before every request, so it goes by length. A prompt stays in the cache."""
    if isinstance(item, Call):
        return sum(map(len, item.strings())) / _CHARS_PER_TOKEN
    if isinstance(item, Usage | Thinking) or (isinstance(item, Text) and item.kind == "system"):
        return 0
    return len(item.text) / _CHARS_PER_TOKEN + _ATTACHMENT_TOKENS * len(item.attachments)


def lifetime_of(model: str, asked: int = 0) -> Lifetime:
    """`asked` is the request's own figure. Anthropic keeps to it, and others promise no less."""
    known = facts.of(model)
    if asked and known.maker == "anthropic":
        return Lifetime(asked, asked)
    return Lifetime(max(asked, known.shortest_cache), max(asked, known.longest_cache))


def expired_between(earlier: Usage, later: Usage) -> bool | None:
    """Whether the cache expired between two requests; None if the pause was too short to tell."""
    if not earlier.time or later.time - earlier.time < lifetime_of(later.model).shortest:
        return None
    return later.cached < min(earlier.input, later.input) / 2


def cache_expired(
    newest_first: Iterable[Usage], now: float, lifetime: Lifetime | None = None
) -> bool:
    """Between the shortest and the longest lifetime, the session's own pauses decide."""
    counts = iter(newest_first)
    last = next(counts, None)
    if last is None or not last.time:
        return False
    lifetime, pause = lifetime or lifetime_of(last.model), now - last.time
    if pause < lifetime.shortest:
        return False
    if pause >= lifetime.longest:
        return True
    history = [last, *counts]
    if not any(each.cached for each in history):
        return False  # This host does not say what was cached.
    for later, earlier in pairwise(history):
        expired, earlier_pause = expired_between(earlier, later), later.time - earlier.time
        if expired and earlier_pause <= pause:
            return True
        if expired is False:
            return False
    return False
