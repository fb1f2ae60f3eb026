"""Invariant "stable": a prune applies to continuations of the history it was made for.

Hosts write prunes into their histories, so a history cannot be known by a hash of all of it. It is
known by its tip: the last replies, which no prune changes, and what answered the last of them.
"""

import json
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, lru_cache
from itertools import islice

from jev_prune.model.conversation import Call, Item, Output, Text, is_reply
from jev_prune.pruning.keys import digest, reply_key
from jev_prune.pruning.voices import without_notes

_REPLIES = 8
_KEY_LENGTH = 12
# Hosts append to a result, or cap it, after they have shown it to us.
_RESULT_OPENING = 200


@dataclass(frozen=True, slots=True)
class Tip:
    replies: tuple[str, ...]
    """The keys of the last calls and messages that the prune left in place, oldest first."""
    answer: str
    """A digest of the opening of what followed the last reply. Empty if nothing had."""
    answer_length: int
    checksum: int
    """Of every result and message of the user's between the first reply and the last."""

    def to_json(self) -> str:
        return json.dumps(astuple(self), separators=(",", ":"))

    @staticmethod
    @lru_cache(maxsize=4096)
    def from_json(text: str) -> "Tip":
        replies, *rest = json.loads(text)
        return Tip(tuple(replies), *rest)


class History:
    """The items that a host gave, before any edit of ours."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items

    @cached_property
    def _replies(self) -> dict[str, list[int]]:
        """The positions of the model's calls and messages, by key."""
        found: dict[str, list[int]] = {}
        for position, item in enumerate(self.items):
            if key := _key(item):
                found.setdefault(key, []).append(position)
        return found

    def tip(self, kept: Sequence[Item]) -> Tip:
        """`kept` is what stays after the prune. The last reply is always part of it."""
        newest_first = list(islice(filter(None, map(_key, reversed(kept))), _REPLIES))
        if not newest_first:
            return Tip((), "", 0, 0)
        position = self._replies[newest_first[0]][-1]
        answer = self._answer(position, _RESULT_OPENING)
        answer_key = digest(answer)[:_KEY_LENGTH] if answer else ""
        replies = tuple(reversed(newest_first))
        return Tip(replies, answer_key, len(answer), self._checksum(position))

    def find(self, tip: Tip, is_exact: bool) -> int | None:
        """The position at which this history passed through `tip`, if it did.

        `is_exact` asks that all results be the same too. That is for histories that are never
        written to, and that may be other people's.
        """
        for position in self._replies.get(tip.replies[-1], ()) if tip.replies else ():
            answer = self._answer(position, tip.answer_length)
            if (
                tip.answer in ("", digest(answer)[:_KEY_LENGTH])
                and self._has_before(tip.replies[:-1], position)
                and (not is_exact or self._checksum(position) == tip.checksum)
            ):
                return position
        return None

    def _has_before(self, keys: Sequence[str], position: int) -> bool:
        for key in reversed(keys):
            positions = self._replies.get(key, [])
            earlier = bisect_left(positions, position)
            if earlier == 0:
                return False
            position = positions[earlier - 1]
        return True

    def _answer(self, position: int, result_length: int) -> str:
        """The opening of the result, or the user's words, that came next."""
        for at in range(position + 1, len(self.items)):
            item = self.items[at]
            if isinstance(item, Output):
                return item.text[:result_length].rstrip()
            if _key(item):
                break
            if words := _typed(item):
                return words
        return ""

    def _checksum(self, end: int) -> int:
        checksum = 0
        for text in self._contents(end):
            checksum = zlib.crc32(text.encode("utf-8", "surrogatepass"), checksum)
        return checksum

    def _contents(self, end: int) -> Iterator[str]:
        """The opening is left out, since some clients put a clock in it."""
        has_replied = False
        for item in self.items[:end]:
            if isinstance(item, Output):
                yield item.text
                yield from (attachment.data for attachment in item.attachments)
            elif not has_replied:
                has_replied = is_reply(item)
            elif words := _typed(item):
                yield words


def _key(item: Item) -> str:
    """Empty for anything but a call or a message of the model's."""
    if isinstance(item, Call) or (isinstance(item, Text) and item.kind == "assistant"):
        return reply_key(item)
    return ""


def _typed(item: Item) -> str:
    """Input that is only queued has no address, and may yet be wrapped or withdrawn."""
    if isinstance(item, Text) and item.kind == "user" and item.at:
        return without_notes(item.text)
    return ""
