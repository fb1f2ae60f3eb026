"""Newer Claude models bind each thinking block to everything before it.

Editing an earlier output makes the provider refuse the later blocks. It allows a trailing run of
them to be removed for good, so that is what a prune does.
"""

import re
from collections.abc import Iterable

from jev_prune.model.conversation import Conversation, Thinking

_VERSION = re.compile(r"(?:(opus|sonnet|haiku|fable)|claude)-(\d)(?:[-.](\d)(?!\d))?")
_BOUND_SINCE = {"fable": (5, 1)}
_OTHERS_BOUND_SINCE = (5, 5)


def is_bound(model: str) -> bool:
    """A model we cannot place counts as new: losing thinking is better than a refused request."""
    found = _VERSION.search(model.lower())
    if found is None:
        return True
    return (int(found[2]), int(found[3] or 0)) >= _BOUND_SINCE.get(found[1], _OTHERS_BOUND_SINCE)


def invalidated(conversation: Conversation, changed: Iterable[int]) -> dict[int, Thinking]:
    """By position, the thinking that must go if the outputs at these positions change."""
    first = min(changed, default=None)
    if first is None or not is_bound(conversation.model):
        return {}
    later = enumerate(conversation.items[first:], first)
    return {i: item for i, item in later if isinstance(item, Thinking) and item.signature}
