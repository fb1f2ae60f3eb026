"""How deep a live prune goes."""

from jev_prune.live import timing
from jev_prune.model.conversation import Text
from jev_prune.pruning.plan import Goal
from jev_prune.pruning.survey import Survey

_FOLD_ABOVE = 0.55
_FOLD_TO = 0.4
_PRUNE_TO = 0.6
"""Shares of the room that the prompt, the user's words and the pins leave."""
_MOST_LEFT = 0.75
"""Of the limit. A prune that leaves more does not last."""


def goal(
    survey: Survey, limit: int, keep_output: float, start: int, is_early: bool, can_fold: bool
) -> Goal:
    """Thinking and steps go only once they and the messages fill over half of the room."""
    shortened = Goal(timing.target(survey, limit, keep_output, start, is_early), None, start)
    if not can_fold:
        return shortened
    sized = zip(survey.conversation.items, survey.now, strict=True)
    words = sum(size for item, size in sized if isinstance(item, Text) and item.kind != "assistant")
    staying = words + sum(survey.whole[each.position] for each in survey.exchanges if each.pin)
    room, most = max(0, limit - staying), _MOST_LEFT * limit
    if survey.least <= min(staying + _FOLD_ABOVE * room, most):
        return shortened
    tokens, least = (min(staying + share * room, most) for share in (_PRUNE_TO, _FOLD_TO))
    return Goal(int(tokens), int(least))
