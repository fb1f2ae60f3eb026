"""From a survey and a goal to a validated plan. Making one changes nothing.

A prune has three means, from the cheapest loss to the dearest: it shortens old output, drops old
thinking, and folds old steps. The last two are used only as far as the goal needs them, unless the
goal sets a price: then whatever is not worth its tokens goes.
"""

import functools
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from jev_prune.errors import PruneError
from jev_prune.model import thinking
from jev_prune.model.conversation import CANNOT_SHORTEN, Output, Thinking
from jev_prune.model.edits import (
    DropThinking,
    Edit,
    InsertRecord,
    RemoveMessage,
    ReplaceOutput,
)
from jev_prune.pruning import bargain, choose, excerpt, pins, select
from jev_prune.pruning.candidates import Candidate, Candidates
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.fold import Folder, NewFold
from jev_prune.pruning.foldable import Foldable
from jev_prune.pruning.markers import VIA_TOOL
from jev_prune.pruning.ratings import Exchange, Rate, Scores
from jev_prune.pruning.record import Room
from jev_prune.pruning.shorten import shorten
from jev_prune.pruning.survey import Survey, size_of

_SETTLED = "settled by an earlier prune"
_LINES_SHARE = 0.02
_CLOSINGS_SHARE = 0.025
_NOTES_SHARE = 0.4
"""Of the goal's tokens, what the record may spend on each while the goal can still be met."""
_USUAL_GOAL = 67_000
_SMALL_GOAL_GAIN = 3
"""A smaller goal gives lines and closings as much room as the usual one, some 3,000 tokens, if that
is at most so many times their share. The agent needs no less to know where it stands."""
_NEWEST_SHARE = 0.02
_THINKING_SHARE = 0.05
"""Of the goal's tokens, what the newest steps and the newest thinking keep at any price."""


@dataclass(frozen=True, slots=True)
class Goal:
    tokens: int
    """The size to come down to."""
    least: int | None = None
    """The most that may be left once all output is cut. None if only output may be shortened."""
    start: int = 0
    """What stands before this position stays as it is, so a provider's cache of it stays valid."""
    price: float = 0
    """With `least`: keep only what saves so many lookups for each token, even if more would fit."""


@dataclass(slots=True)
class Plan:
    survey: Survey
    target: int
    cuts: Mapping[int, Cut]
    """Every cut in force afterwards, by position, earlier ones included."""
    scores: Scores
    old_thinking: Collection[int] = ()
    """The positions of thinking that goes to make room."""
    fold: NewFold | None = None
    folded: set[int] = field(init=False)
    """The positions of the items that the fold takes out."""
    outputs: dict[int, Output] = field(init=False)
    """The outputs that stay and change, as they will read."""
    dropped: dict[int, Thinking] = field(init=False)
    """The thinking that goes from replies that stay: the old, and what the changes invalidate."""
    sizes: list[int] = field(init=False)
    """Each item's tokens afterwards."""

    def __post_init__(self) -> None:
        conversation = self.survey.conversation
        self.folded = self.fold.positions if self.fold else set()
        self.outputs = {
            e.position: excerpt.shortened(e.output, self.cuts.get(e.position))
            for e in self.survey.exchanges
            if self.cuts.get(e.position) != self.survey.cuts.get(e.position)
            and e.position not in self.folded
        }
        going = {*self.old_thinking, *thinking.invalidated(conversation, self.changed)}
        self.dropped = {
            position: item
            for position in sorted(going - self.folded)
            if isinstance(item := conversation.items[position], Thinking) and item.at
        }
        self.sizes = self.survey.now.copy()
        for position, output in self.outputs.items():
            self.sizes[position] = size_of(output, self.cuts.get(position), conversation.model)
        for position in (*self.dropped, *self.folded):
            self.sizes[position] = 0

    @property
    def changed(self) -> list[int]:
        """The positions from which what the model has seen is no longer the same."""
        return [*self.outputs, *([self.fold.before.positions.start] if self.fold else [])]

    @property
    def thinking_lost(self) -> int:
        """How many blocks of the replies that stay are dropped, by us or by the provider."""
        discarded = thinking.lost_at_server(self.survey.conversation, self.changed)
        return len({*self.dropped, *discarded} - self.folded)

    @property
    def is_empty(self) -> bool:
        return not (self.outputs or self.dropped or self.fold)

    @property
    def tokens_before(self) -> int:
        return sum(self.survey.now)

    @property
    def tokens_after(self) -> int:
        return sum(self.sizes) + (self.fold.record_tokens if self.fold else 0)

    def as_edits(self) -> Iterator[Edit]:
        """For the history that was surveyed."""
        for output in self.outputs.values():
            yield ReplaceOutput(output.at, output.call_id, output.text, output.attachments)
        for thought in self.dropped.values():
            yield DropThinking(thought.at)
        if self.fold:
            yield InsertRecord(self.fold.before.messages.start, self.fold.stored.record)
            for unit in self.fold.removed:
                yield from map(RemoveMessage, unit.messages)


def make_plan(
    survey: Survey,
    goal: Goal,
    rate: Rate,
    name: Callable[[Output], str],
    via: str = VIA_TOOL,
    foldable: Foldable | None = None,
) -> Plan:
    """Meet the goal, or come as near as the pins and the user's words allow.

    `name` gives a recall id to what is archived. Nothing folds without `foldable`.
    """
    unchanged = Plan(survey, goal.tokens, survey.cuts, Scores({}))
    if unchanged.tokens_before <= goal.tokens:
        return unchanged  # Invariant "stable": pruning twice to one budget equals once.

    exchanges = [_settle(each) if each.position < goal.start else each for each in survey.exchanges]
    excess = 0 if goal.least is None else max(0, survey.least - goal.least)
    room = max(0, _room(survey, goal, exchanges) + excess)
    scores = rate(survey.conversation, exchanges, room)

    if goal.price:
        excess = max(excess, choose.thinking_beyond(survey, int(goal.tokens * _THINKING_SHARE)))
    old_thinking = _thinking_that_goes(survey, exchanges, excess) if excess else []
    partial = Plan(survey, goal.tokens, survey.cuts, scores, old_thinking)
    struck = None
    if foldable and goal.least is not None and (goal.price or _least(partial) > goal.least):
        candidates = Candidates(survey, foldable)
        struck = _bargain(partial, goal, candidates, exchanges)
        order = choose.folding_order(candidates.all, exchanges, scores, room)
        folder = Folder(survey, foldable, name, via)
        chosen = struck.folded if struck else set()
        partial = _with_fold(partial, goal.least, candidates, chosen, order, folder)

    staying = [each for each in exchanges if each.position not in partial.folded]
    settled = (each.position for each in staying if _is_settled(each, goal))
    cuts = {position: survey.cuts[position] for position in settled if position in survey.cuts}
    room = _room(survey, goal, staying) + _freed(partial)
    wanted = select.floor(staying) + struck.tokens if struck else None
    cuts |= shorten(survey, staying, (struck or scores).ratings, room, name, via, wanted)
    plan = replace(partial, cuts=cuts)
    validate(plan)
    return plan if plan.tokens_after < plan.tokens_before else unchanged


def _settle(exchange: Exchange) -> Exchange:
    return exchange if exchange.pin else replace(exchange, pin=_SETTLED)


def _is_settled(exchange: Exchange, goal: Goal) -> bool:
    """An excerpt that its host can no longer edit stays as it is, too."""
    return exchange.position < goal.start or bool(exchange.output.pin)


def _room(survey: Survey, goal: Goal, exchanges: Collection[Exchange]) -> int:
    """The tokens for the unpinned outputs, if nothing else were freed."""
    room = goal.tokens - survey.fixed
    for exchange in exchanges:
        already_cut = survey.whole[exchange.position] - survey.now[exchange.position]
        if exchange.pin == _SETTLED:
            room -= exchange.tokens + exchange.attached - already_cut
        elif _is_settled(exchange, goal):
            room += already_cut
    return room


def _thinking_that_goes(survey: Survey, exchanges: Collection[Exchange], excess: int) -> list[int]:
    """What cutting output will invalidate goes in any case, so it is counted first."""
    unpinned = (each for each in exchanges if not each.pin)
    cuttable = (each.position for each in unpinned if select.floor([each]) < each.tokens)
    doomed = thinking.invalidated(survey.conversation, cuttable)
    left = excess - sum(survey.now[position] for position in doomed)
    return [*doomed, *choose.old_thinking(survey, left)]


def _freed(plan: Plan) -> int:
    """By dropping thinking and folding, of what shortening output could not have freed."""
    survey = plan.survey
    gone = sum(survey.whole[position] for position in (*plan.dropped, *plan.folded))
    folded = (each for each in survey.exchanges if each.position in plan.folded)
    cuttable = sum(each.tokens + each.attached for each in folded if not each.pin)
    return gone - cuttable - (plan.fold.record_tokens if plan.fold else 0)


def _least(plan: Plan) -> int:
    """The size that would be left if all output that stays were cut too."""
    staying = [each for each in plan.survey.exchanges if each.position not in plan.folded]
    return plan.survey.fixed - _freed(plan) + select.floor(staying)


def _bargain(
    unfolded: Plan, goal: Goal, candidates: Candidates, exchanges: Sequence[Exchange]
) -> bargain.Bargain | None:
    """None if the goal sets no price, or the scorer cannot say what anything is worth."""
    scores = unfolded.scores
    if not (goal.price and scores.needs):
        return None
    newest = choose.newest(candidates.all, goal.tokens * _NEWEST_SHARE)
    old = [each for each in candidates.all if not (each.is_old_skill or each.index in newest)]
    for_record = _record_room(goal.tokens)
    room = goal.tokens - for_record.lines - for_record.closings - _least(unfolded)
    return bargain.strike(old, exchanges, scores, scores.needs(), goal.price, room)


def _record_room(target: int) -> Room:
    whole = max(target, min(_USUAL_GOAL, _SMALL_GOAL_GAIN * target))
    return Room(int(whole * _LINES_SHARE), int(whole * _CLOSINGS_SHARE), int(target * _NOTES_SHARE))


def _with_fold(
    unfolded: Plan,
    least: int,
    candidates: Candidates,
    first: Collection[int],
    order: list[Candidate],
    folder: Folder,
) -> Plan:
    """Fold the `first` candidates, and as few more as bring the plan down to `least`."""
    room = _record_room(unfolded.target)
    others = [each.index for each in order if not (each.is_old_skill or each.index in first)]
    messages = candidates.all_messages()
    old_skills = {candidate.index for candidate in order if candidate.is_old_skill}

    def folding(size: Room, chosen: Collection[int]) -> Plan:
        if not chosen:
            return unfolded
        return replace(unfolded, fold=folder.fold(candidates.with_their_messages(chosen), size))

    # When folding every step is not enough, the record gives up what it can, in this order.
    for size, leaving in (
        (room, set()),
        (Room(room.lines // 4, room.closings // 4, room.notes // 2), messages),
        (Room(0, 0, room.notes // 8), messages),
        (Room(0, 0, 0), messages | old_skills),
    ):
        plan = _fewest(functools.partial(folding, size), {*first, *leaving}, others, least)
        if _least(plan) <= unfolded.target:
            break
    return plan if _least(plan) < _least(unfolded) else unfolded


def _fewest(
    folding: Callable[[Collection[int]], Plan], chosen: set[int], others: list[int], least: int
) -> Plan:
    """A step takes messages with it and adds to the record, so what it frees must be measured."""

    @functools.cache
    def with_more(count: int) -> Plan:
        return folding({*chosen, *others[:count]})

    def fits(count: int) -> bool:
        return _least(with_more(count)) <= least

    if fits(0):
        return with_more(0)
    if not fits(len(others)):
        return with_more(len(others))
    return with_more(bisect_left(range(len(others)), True, key=fits))


def validate(plan: Plan) -> None:
    """Invariant "all or nothing": one bad part rejects the whole plan."""
    for broken in _broken_rules(plan):
        raise PruneError(f'the plan breaks the rule "{broken}"; nothing was changed')


def _broken_rules(plan: Plan) -> Iterator[str]:
    exchanges = {exchange.position: exchange for exchange in plan.survey.exchanges}
    for position, cut in plan.cuts.items():
        exchange = exchanges.get(position)
        if exchange is None:
            yield "only tool output is shortened"
        elif exchange.pin and position in plan.outputs:
            yield "pins hold"
        elif not excerpt.is_well_formed(cut, len(exchange.output.text)):
            yield "what stays is verbatim"
        elif not exchange.output.attachments and cut.kept == ((0, len(exchange.output.text)),):
            yield "every cut leaves a marker"
    for exchange in plan.survey.exchanges:
        is_folded = exchange.position in plan.folded
        if is_folded != (exchange.call_position in plan.folded):
            yield "a call and its result go together"
        elif is_folded and exchange.pin not in ("", CANNOT_SHORTEN, pins.SKILL):
            yield "pins hold"
