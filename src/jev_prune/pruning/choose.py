"""Which thinking goes and which steps fold, when shortening output cannot free enough."""

from collections import Counter
from collections.abc import Mapping, Sequence

from jev_prune.model import thinking
from jev_prune.model.conversation import Range, is_reply
from jev_prune.pruning import select
from jev_prune.pruning.candidates import Candidate
from jev_prune.pruning.ratings import Exchange, Scores
from jev_prune.pruning.survey import Survey

_RECENT_SHARE = 0.25
"""Of the tokens that may fold, the newest share folds last, whatever its value."""


def old_thinking(survey: Survey, excess: int) -> list[int]:
    """The positions of the oldest thinking that frees `excess` tokens, or of all that may go."""
    items = survey.conversation.items
    chosen: list[int] = []
    for position in thinking.droppable(survey.conversation):
        since_last = range(chosen[-1] + 1, position) if chosen else range(0)
        is_same_reply = bool(chosen) and all(is_reply(items[at]) for at in since_last)
        if excess <= 0 and not is_same_reply:
            break
        chosen.append(position)
        excess -= survey.now[position]
    return chosen


def thinking_beyond(survey: Survey, kept: int) -> int:
    """The tokens of thinking that may go, once the newest `kept` tokens of it are spared."""
    return max(0, sum(survey.now[at] for at in thinking.droppable(survey.conversation)) - kept)


def folding_order(
    candidates: Sequence[Candidate], exchanges: Sequence[Exchange], scores: Scores, room: int
) -> list[Candidate]:
    """The least value for its size first, and of equals the oldest.

    A step is worth its calls, and the part of its output that would be kept in `room` tokens.
    """
    kept = select.select(exchanges, scores.ratings, room)
    recent = newest(candidates, _RECENT_SHARE * sum(each.tokens for each in candidates))
    calls = _call_values(scores)

    def rank(candidate: Candidate) -> tuple[bool, float, int]:
        if candidate.index in recent:
            return True, 0, candidate.index
        value = sum(
            calls.get(e.position, 0) + _output_value(e, scores, kept) for e in candidate.exchanges
        )
        return False, value / max(candidate.tokens, 1), candidate.index

    return sorted(candidates, key=rank)


def newest(candidates: Sequence[Candidate], room: float) -> set[int]:
    """The indexes of the newest candidates that fit in `room` tokens."""
    indexes = set()
    for candidate in reversed(candidates):
        room -= candidate.tokens
        if room < 0:
            break
        indexes.add(candidate.index)
    return indexes


def _call_values(scores: Scores) -> dict[int, float]:
    """By an exchange's position. Calls that meet the same need share its worth."""
    if scores.needs is None:
        return {}
    needs = scores.needs()
    copies = Counter(need for held in needs.in_calls.values() for need in held)
    return {
        position: sum(needs.worths[need] / copies[need] for need in held)
        for position, held in needs.in_calls.items()
    }


def _output_value(exchange: Exchange, scores: Scores, kept: Mapping[int, Sequence[Range]]) -> float:
    value = 0.0
    rating = scores.ratings.get(exchange.position)
    ranges = kept.get(exchange.position, [(0, len(exchange.output.text))])
    for span in rating.spans if rating else ():
        if any(start <= span.start and span.end <= end for start, end in ranges):
            value += span.value
    return value
