"""How deep a live prune goes. docs/selection.md gives what these figures achieve."""

from math import sqrt

from jev_prune.model.conversation import Text
from jev_prune.pruning.plan import Goal
from jev_prune.pruning.survey import Survey
from jev_prune.settings import Settings

PRICE = 2.35e-4
"""The lookups that a token must save to stay, with default settings and the usual limit."""
EARLY_PRICE = 6e-4
"""An early prune is for a smaller bill, so it keeps less."""
_USUAL_LIMIT = 85_000
_LARGEST_LIMIT = 1_000_000
_LEAST_KEEP = 0.01

_FOLDS_FROM = 0.5
"""Of the limit. With more room than that, a prune that the user asks for folds nothing."""
_WORTH_FOLDING = 0.1
"""Of the context. Calls, replies and thinking that take less would not pay for a record."""
_MOST_LEFT = 0.72
"""Of the context. A prune that leaves more does not last."""
_LEAST_LEFT = 0.65
"""The same before any output is kept."""

_REACH = 1.2
_EARLY_REACH = 0.4
_ADDING_REACH = 0.2
"""Without a fold, the share that is kept is of no more output than so many times the room: at
the limit, early, and early on top of what earlier prunes kept."""


def goal(
    survey: Survey, limit: int, keep_output: float, start: int, is_early: bool, can_fold: bool
) -> Goal:
    """A prune that folds keeps what is worth its price. Any other keeps a share of the output."""
    size = sum(survey.now)
    shortened = Goal(_shortened_size(survey, limit, keep_output, start, is_early), None, start)
    if not (can_fold and (is_early or size > _FOLDS_FROM * limit)):
        return shortened
    context = min(size, limit)
    is_enough = shortened.tokens <= _MOST_LEFT * limit and survey.least <= _LEAST_LEFT * limit
    if is_enough and _foldable_tokens(survey) < _WORTH_FOLDING * context:
        return shortened
    price = _price(limit, keep_output, is_early)
    return Goal(int(_MOST_LEFT * context), int(_LEAST_LEFT * context), price=price)


def _price(limit: int, keep_output: float, is_early: bool) -> float:
    """In a larger window the next prune is further off, and more is needed before it comes."""
    thrift = Settings().keep_output / max(keep_output, _LEAST_KEEP)
    if is_early:
        return EARLY_PRICE * thrift
    return PRICE * thrift * sqrt(_USUAL_LIMIT / min(max(limit, 1), _LARGEST_LIMIT))


def _foldable_tokens(survey: Survey) -> int:
    """What is left once all output is cut, but for the prompt, the user's words and the pins."""
    sized = zip(survey.conversation.items, survey.now, strict=True)
    words = sum(size for item, size in sized if isinstance(item, Text) and item.kind != "assistant")
    pinned = sum(survey.whole[each.position] for each in survey.exchanges if each.pin)
    return survey.least - words - pinned


def _shortened_size(
    survey: Survey, limit: int, keep_output: float, start: int, is_early: bool
) -> int:
    """What stands before `start` stays as it is."""
    unpinned = [each.position for each in survey.exchanges if not each.pin]
    settled = survey.fixed + sum(survey.now[at] for at in unpinned if at < start)
    room = max(0, limit - settled)
    reach = _REACH
    if is_early:
        reach = _ADDING_REACH if start else _EARLY_REACH
    output = min(sum(survey.whole[at] for at in unpinned if at >= start), reach * room)
    return settled + int(min(keep_output * output, room / 2))
