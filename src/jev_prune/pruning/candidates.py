"""Which units a fold may take, and which must go with them. These are rules, not preferences."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from jev_prune.model.conversation import CANNOT_SHORTEN, Text, Thinking
from jev_prune.pruning import frames, pins, select
from jev_prune.pruning.foldable import Foldable, has_user_words
from jev_prune.pruning.ratings import Exchange
from jev_prune.pruning.survey import Survey

_RUNNING_JOBS = 3
"""A result never says when its job ended, so only the newest jobs are taken to be running."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """A step, or a reply with no calls, that may fold."""

    index: int
    """In the foldable units."""
    positions: range
    exchanges: list[Exchange]
    tokens: int
    """What folding it frees once its output is cut as far as it can be. Thinking is left out."""
    is_old_skill: bool
    """It loaded a skill for an earlier request, and so folds only as a last resort."""


class Candidates:
    def __init__(self, survey: Survey, foldable: Foldable) -> None:
        self._survey, self._units = survey, foldable.units
        self._items = survey.conversation.items
        self._exchanges = {exchange.position: exchange for exchange in survey.exchanges}
        self._request = self._latest_request()
        steps = [index for index, unit in enumerate(self._units) if unit.kind == "step"]
        self._last_step = steps[-1] if steps else -1
        replies = [index for index, unit in enumerate(self._units) if unit.kind != "prompt"]
        self._last_reply = replies[-1] if replies else 0
        # The ledger has no place for a unit that turned up among those it knows.
        known = {*foldable.numbers, *range(foldable.first_new, len(self._units))}
        self._free = {
            index
            for index in known
            if self._units[index].is_movable
            and index < self._last_reply
            and index != self._last_step
            and index not in self._request
        }
        self.all = list(self._candidates())

    def with_their_messages(self, chosen: Collection[int]) -> set[int]:
        """The chosen units, and every message up to the last of them.

        Invariant "no reply stays without its calls": the fold reaches on to the next step, so that
        a turn's closing message is quoted in the record once its calls have gone.
        """
        edge = max(chosen, default=-1) + 1
        while 0 < edge < self._last_step and self._units[edge].kind != "step":
            edge += 1
        return {*chosen, *(index for index in self.all_messages() if index < edge)}

    def all_messages(self) -> set[int]:
        """The prompts and the replies with no calls that may go into the record."""
        return {index for index in self._free if self._units[index].kind != "step"}

    def _latest_request(self) -> range:
        """The user's latest message, and whatever was sent along with it."""
        units = self._units
        for index in reversed(range(len(units))):
            if units[index].messages and has_user_words(self._items, units[index]):
                start, end = index, index + 1
                while start > 0 and units[start - 1].kind == "prompt":
                    start -= 1
                while end < len(units) and units[end].kind == "prompt":
                    end += 1
                return range(start, end)
        return range(0)

    def _candidates(self) -> Iterator[Candidate]:
        running = [e.position for e in self._survey.exchanges if frames.outcome_of(e) == "running"]
        jobs = set(running[-_RUNNING_JOBS:])
        for index in sorted(self._free):
            unit = self._units[index]
            exchanges = [self._exchanges[at] for at in unit.positions if at in self._exchanges]
            reasons = {exchange.pin for exchange in exchanges} - {"", CANNOT_SHORTEN}
            is_old_skill = reasons == {pins.SKILL} and index < self._request.start
            is_held = (reasons and not is_old_skill) or not jobs.isdisjoint(unit.positions)
            if unit.kind != "prompt" and not is_held:
                size = self._least_of(unit.positions, exchanges)
                yield Candidate(index, unit.positions, exchanges, size, is_old_skill)

    def _least_of(self, positions: range, exchanges: list[Exchange]) -> int:
        size = 0
        for position in positions:
            item = self._items[position]
            goes_into_record = isinstance(item, Text) and item.kind == "user"
            if not (goes_into_record or isinstance(item, Thinking)):
                size += self._survey.whole[position]
        cuttable = sum(each.tokens + each.attached for each in exchanges if not each.pin)
        return size - cuttable + select.floor(exchanges)
