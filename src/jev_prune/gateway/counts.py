"""What the provider said of a history's earlier requests, which the next request does not carry.

A count or a refusal belongs to the history that it was given for, not to a session's name, which
look-alikes and branches share. Only the prompt may differ a little: clients put clocks there.
"""

import threading
from collections.abc import Container
from dataclasses import dataclass

from cachetools import LRUCache

from jev_prune.gateway.replies import Watcher
from jev_prune.model.conversation import Call, Item, Output, Text, is_reply
from jev_prune.pruning.keys import reply_key

_REQUESTS_KEPT = 4096
_COUNTS_USED = 8
_PROMPT_SLACK = 1000
"""In characters. The budget's margin covers a difference of this size."""


Mark = tuple[int, int, int]
"""A place in a history at which a request may have ended: its position, a hash of all before it
apart from the prompt, and the prompt's size. The prompt is the system messages and all that
precedes the first reply."""


@dataclass(frozen=True, slots=True)
class Sent:
    """A request that went to the provider."""

    watcher: Watcher
    tokens: int
    """Its size, as we reckoned it."""
    prune: str
    """The id of the prune that was in force, if any was."""
    ceiling: int = 0
    """The window that an earlier refusal of this history implied, if it stated none."""


@dataclass(frozen=True, slots=True)
class Past:
    end: Mark
    """Where the present request ends."""
    last: Sent | None
    """The latest request that it repeats or continues."""
    is_counted: bool
    has_lost_prunes: bool
    """Whether it was sent under a prune that the archive no longer has."""

    def was_refused(self, model: str) -> bool:
        last = self.last
        return last is not None and last.watcher.overflowed and last.watcher.model == model


class Counts:
    """Kept in memory only. Without them, sizes are estimated until the next reply."""

    def __init__(self) -> None:
        self._sent: LRUCache[int, tuple[int, Sent]] = LRUCache(_REQUESTS_KEPT)
        """By the hash at its end, each request with the size of its prompt."""
        self._lock = threading.Lock()

    def add_to(self, items: list[Item], session: str, prunes: Container[str]) -> Past:
        """Put each count that is known for this history just before its reply.

        A count holds only while the prune that it was made under is among the archive's `prunes`.
        """
        marks, size = _marks(items, session), len(items)
        found = self._newest_first(marks)
        earlier = [(at, sent) for at, sent in found if not sent.prune or sent.prune in prunes]
        for position, sent in earlier:
            usage = sent.watcher.usage
            if usage and usage.input and position < size and is_reply(items[position]):
                items.insert(position, usage)
        last = earlier[0][1] if earlier else None
        has_lost_prunes = bool(found) and found[0][1] is not last
        return Past(marks[-1], last, len(items) > size, has_lost_prunes)

    def note(self, past: Past, sent: Sent) -> None:
        _, key, prompt_size = past.end
        with self._lock:
            self._sent[key] = prompt_size, sent

    def _newest_first(self, marks: list[Mark]) -> list[tuple[int, Sent]]:
        found = []
        with self._lock:
            for position, key, prompt_size in reversed(marks):
                if key in self._sent:
                    earlier_size, sent = self._sent[key]
                    if abs(earlier_size - prompt_size) <= _PROMPT_SLACK:
                        found.append((position, sent))
                if len(found) == _COUNTS_USED:
                    break
        return found


def _marks(items: list[Item], session: str) -> list[Mark]:
    """Python keeps a string's hash, so this costs little for messages that were parsed before."""
    key, prompt_size, has_replied = hash(session), 0, False
    marks = [(0, key, 0)]
    for position, item in enumerate(items, 1):
        has_replied = has_replied or is_reply(item)
        if isinstance(item, Call):
            key = hash((key, reply_key(item)))
        elif isinstance(item, Text) and (item.kind == "system" or not has_replied):
            key = hash((key, len(item.attachments)))
            prompt_size += len(item.text)
        elif isinstance(item, Text | Output):
            key = hash((key, item.text, item.attachments))
        else:
            continue  # Clients leave old thinking out as they go.
        marks.append((position, key, prompt_size))
    return marks
