"""When a live session is pruned, and how deep. Replay and every host run this same code.

Old output is paid for again with every request, at the price of a cache read. A prune ends that,
but what follows the first edit must be written to the cache afresh, and the agent may have to
recall something. So a standing `prune` setting waits until carrying the output has cost as much as
pruning it would. That also gives the agent time to use what it has just read. The figures were
chosen with `jev-prune replay`; docs/replay.md gives the results.
"""

from collections.abc import Iterable

from jev_prune.model import tokens
from jev_prune.model.conversation import Conversation, Output, Usage, is_reply, seen_until
from jev_prune.pruning.survey import Survey

STANDING = ("prune", "prune-then-compact")

CARRYING = 0.075
"""What the prunable part of a token of output costs at each request, in uncached tokens."""
PRUNE_COST = 65_000
"""What a prune is taken to cost in recalls and lost facts, in uncached tokens."""
BURST_TOKENS = 100_000
"""So much new output is pruned however young it is."""
COLD_TOKENS = 10_000
"""The new output that is worth pruning once the cache has expired, when rewriting is free."""

_SHORT_CACHE = 300
_LONG_CACHE = 3600


def hysteresis(limit: int) -> int:
    """A prune that leaves less room than this has not been enough."""
    return limit // 10


def postpones_summary(tokens_after: int, limit: int) -> bool:
    """Whether a prune buys enough time to pay for rewriting a nearly full context."""
    return tokens_after < limit - 2 * hysteresis(limit)


def target(survey: Survey, limit: int, keep_output: float, start: int, thrifty: bool) -> int:
    """The size to prune to, leaving what stands before `start` as it is.

    It keeps the `keep_output` share of the output, but of no more than fits in part of the room
    that is left. That part is smaller for a `thrifty` prune, and again for one that adds to what
    earlier prunes kept.
    """
    loose = [e.position for e in survey.exchanges if not e.pin]
    settled = survey.fixed + sum(survey.now[at] for at in loose if at < start)
    room = max(0, limit - settled)
    reach = (0.2 if start else 0.4) if thrifty else 1.2
    output = min(sum(survey.whole[at] for at in loose if at >= start), reach * room)
    return settled + int(min(keep_output * output, room / 2))


def early_start(conversation: Conversation, fresh: int, now: float) -> int | None:
    """Where to prune from though the context is not full, or None if it is not yet time.

    `fresh` is the position of the first item that no prune has considered. This runs before every
    request, so it sizes output by its length.
    """
    items = conversation.items[fresh : seen_until(conversation.items)]
    output = carried = 0
    replying = False
    for item in items:
        if isinstance(item, Output):
            output += len(item.text) // 3 + 1500 * len(item.attachments)
            replying = False
        elif not replying and is_reply(item):
            carried += output
            replying = True
    if output < COLD_TOKENS:
        return None
    if cache_expired((i for i in reversed(conversation.items) if isinstance(i, Usage)), now):
        return 0
    if output >= BURST_TOKENS:
        return fresh
    unpaid = carried * CARRYING - PRUNE_COST - output // 5
    words = (tokens.of_item(i, conversation.model) for i in items if not isinstance(i, Output))
    return fresh if unpaid > 0 and unpaid > sum(words) else None


def expired_between(earlier: Usage, later: Usage) -> bool | None:
    """Whether the cache expired between two requests; None if the pause was too short to tell."""
    if not earlier.time or later.time - earlier.time < _SHORT_CACHE:
        return None
    return later.cached < earlier.input / 2


def cache_expired(newest_first: Iterable[Usage], now: float) -> bool:
    """Caches last from five minutes to an hour. In between, the session's last pause decides."""
    counts = iter(newest_first)
    later = next(counts, None)
    if later is None or not later.time or now - later.time < _SHORT_CACHE:
        return False
    if now - later.time >= _LONG_CACHE:
        return True
    for earlier in counts:
        expired = expired_between(earlier, later)
        if expired is not None and later.time - earlier.time < _LONG_CACHE:
            return expired
        later = earlier
    return False
