"""Invariant "stable": a prune applies to continuations of the history it was made for.

Hosts write prunes into their histories, so a history cannot be known by a hash of all of it. It is
known by its tip: the last replies, which no prune changes, and what answered the last of them.
"""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, lru_cache

from jev_prune.model.conversation import Item, Output, Text, is_reply
from jev_prune.pruning.keys import digest
from jev_prune.pruning.units import Unit, units_of
from jev_prune.pruning.voices import without_notes

_REPLIES = 6
# Hosts append to a result, or cap it, after they have shown it to us.
_RESULT_OPENING = 200


@dataclass(frozen=True, slots=True)
class Tip:
    replies: tuple[str, ...]
    """The keys of the last replies that the prune left in place, oldest first."""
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
    def units(self) -> list[Unit]:
        return units_of(self.items)

    @cached_property
    def _replies(self) -> dict[str, list[int]]:
        """By key, the numbers of the units in which the model wrote more than thinking."""
        found: dict[str, list[int]] = {}
        for number, unit in enumerate(self.units):
            if self._is_landmark(unit):
                found.setdefault(unit.key, []).append(number)
        return found

    def tip(self, kept: Sequence[Unit]) -> Tip:
        """`kept` are the units that stay after the prune. The last reply is always among them."""
        keys = [unit.key for unit in kept if unit.key in self._replies]
        if not keys:
            return Tip((), "", 0, 0)
        number = self._replies[keys[-1]][-1]
        answer = self._answer(number)
        answer_key = digest(answer)[:16] if answer else ""
        return Tip(tuple(keys[-_REPLIES:]), answer_key, len(answer), self._checksum(number))

    def find(self, tip: Tip, is_exact: bool) -> int | None:
        """The number of the unit at which this history passed through `tip`, if it did.

        `is_exact` asks that all results be the same too. That is for histories that are never
        written to, and that may be other people's.
        """
        for number in self._replies.get(tip.replies[-1], ()) if tip.replies else ():
            if (
                self._has_before(tip.replies[:-1], number)
                and self._is_answered_alike(tip, number)
                and (not is_exact or self._checksum(number) == tip.checksum)
            ):
                return number
        return None

    def _is_landmark(self, unit: Unit) -> bool:
        if unit.kind != "reply":
            return unit.kind == "step"
        return any(isinstance(self.items[at], Text) for at in unit.positions)

    def _has_before(self, keys: Sequence[str], number: int) -> bool:
        for key in reversed(keys):
            number = max((n for n in self._replies.get(key, ()) if n < number), default=-1)
            if number < 0:
                return False
        return True

    def _is_answered_alike(self, tip: Tip, number: int) -> bool:
        answer = self._answer(number)
        if self.units[number].kind == "step":
            answer = answer[: tip.answer_length]
        return not tip.answer or digest(answer)[:16] == tip.answer

    def _answer(self, number: int) -> str:
        """The first result of a step, or the user's next words after any other reply."""
        positions = self.units[number].positions
        for at in range(positions.start, len(self.items)):
            item = self.items[at]
            if isinstance(item, Output):
                return item.text[:_RESULT_OPENING].rstrip()
            if at >= positions.stop and is_reply(item):
                break
            if words := _typed(item):
                return words
        return ""

    def _checksum(self, number: int) -> int:
        checksum = 0
        for text in self._contents(self.units[number].positions.start):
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


def _typed(item: Item) -> str:
    """Input that is only queued has no address, and may yet be wrapped or withdrawn."""
    if isinstance(item, Text) and item.kind == "user" and item.at:
        return without_notes(item.text)
    return ""
