"""When a live session is pruned, and how deep. Replay and every host run this same code."""

from collections.abc import Iterable

from jev_prune import tokens
from jev_prune.conversation import Conversation, Output, Usage, seen_until
from jev_prune.pruning.survey import Survey

_SHORT_CACHE = 300
_LONG_CACHE = 3600

SPACE_SHARE = 0.3
"""The most that old output may take of the room under the limit, after a prune."""
EARLY_TOKENS = 50_000
"""The new output after which a standing `prune` setting prunes, limit or no limit."""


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


def hysteresis(limit: int) -> int:
    """A prune that leaves less room than this has not been enough."""
    return limit // 10


def target(survey: Survey, limit: int, keep_output: float, start: int = 0) -> int:
    """The size to prune to, leaving what stands before `start` as it is."""
    loose = [e.position for e in survey.exchanges if not e.pin]
    settled = sum(survey.now[at] for at in loose if at < start)
    share = keep_output * sum(survey.whole[at] for at in loose if at >= start)
    space = max(0, limit - survey.fixed - settled)
    return survey.fixed + settled + int(min(share, SPACE_SHARE * space))


def early_start(
    conversation: Conversation, fresh: int, limit: int = 0, now: float = 0.0
) -> int | None:
    """Where to prune from though the context is not full, or None if it is not yet time.

    `fresh` is the position of the first item that no prune has considered. This runs before every
    request, so it must be cheap.
    """
    items = conversation.items[fresh : seen_until(conversation.items)]
    outputs = [item for item in items if isinstance(item, Output)]
    if sum(len(output.text) for output in outputs) < EARLY_TOKENS:
        return None
    new = sum(tokens.of_item(output, conversation.model) for output in outputs)
    return fresh if new >= EARLY_TOKENS else None
