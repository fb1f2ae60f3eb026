"""Jev as a second opinion on the spans nearest the cut.

No real session fits in one request, so the local scorer ranks everything first. Jev then reorders
the contested spans among themselves. Its answers are never compared with a threshold, so a model
that says no to everything changes nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

from jev_prune.model import secrets
from jev_prune.model.conversation import Conversation, Range, Text
from jev_prune.pruning import select
from jev_prune.pruning.ratings import Needs
from jev_prune.pruning.survey import label_of
from jev_prune.scorers import Exchange, Rating, Scorer, Scores
from jev_prune.scorers.jev.client import Batch, Judge, question

MAX_BATCHES = 6
_GOAL_CHARS = 1_200
_RECENT_CALLS = 6
_LOOKED_AT = 2_000


@dataclass(frozen=True, slots=True)
class _Contender:
    exchange: Exchange
    index: int
    span: Range
    tokens: float
    density: float

    @property
    def key(self) -> str:
        return f"s{self.exchange.position}_{self.index}"


class JevScorer:
    name = "jev"

    def __init__(self, local: Scorer, judge: Judge) -> None:
        self._local, self._judge = local, judge

    def score(self, conversation: Conversation, exchanges: Sequence[Exchange], room: int) -> Scores:
        scores = self._local.score(conversation, exchanges, room)
        local = scores.ratings
        contested = list(_without_credentials(_nearest_the_cut(exchanges, local, room)))
        batches = _batches(_context(conversation, exchanges), contested)
        answers = self._judge.ask(batches)
        asked = [each for each in contested if each.key in answers.probabilities]
        asked.sort(key=lambda each: (answers.probabilities[each.key], each.density))

        ratings = {at: replace(rating, spans=list(rating.spans)) for at, rating in local.items()}
        factors = []
        for each, density in zip(asked, sorted(each.density for each in asked), strict=True):
            if density != each.density:
                spans = ratings[each.exchange.position].spans
                spans[each.index] = spans[each.index]._replace(value=density * each.tokens)
                factors.append((each, density / each.density if each.density else 1))
        needs = scores.needs and partial(_rescaled, scores.needs, factors)
        return Scores(ratings, answers.report, needs)


def _rescaled(local: Callable[[], Needs], factors: list[tuple[_Contender, float]]) -> Needs:
    """A fold goes by needs, so those of a span that Jev has moved move with it."""
    needs = local()
    worths = needs.worths.copy()
    for each, factor in factors:
        for need in needs.in_spans[each.exchange.position][each.index]:
            worths[need] = needs.worths[need] * factor
    return replace(needs, worths=worths)


def _nearest_the_cut(
    exchanges: Sequence[Exchange], ratings: dict[int, Rating], room: int
) -> list[_Contender]:
    ranked = []
    for exchange in exchanges:
        if exchange.position in ratings and exchange.tokens > 0:
            rate = exchange.tokens / max(len(exchange.output.text), 1)
            for index, (start, end, value) in enumerate(ratings[exchange.position].spans):
                if size := (end - start) * rate:
                    ranked.append(_Contender(exchange, index, (start, end), size, value / size))
    ranked.sort(key=lambda each: -each.density)
    spare = room - select.floor(exchanges)
    cut = sum(total <= spare for total in accumulate(each.tokens for each in ranked))
    nearest = sorted(range(len(ranked)), key=lambda rank: abs(rank - cut + 0.5))
    return [ranked[rank] for rank in nearest[:_LOOKED_AT]]


def _without_credentials(contenders: list[_Contender]) -> Iterator[_Contender]:
    """Whole outputs are searched, since a private key runs over several spans."""
    found: dict[int, list[Range]] = {}
    for each in contenders:
        position, (start, end) = each.exchange.position, each.span
        if position not in found:
            found[position] = secrets.find(each.exchange.output.text)
        if not any(left < end and start < right for left, right in found[position]):
            yield each


def _context(conversation: Conversation, exchanges: Sequence[Exchange]) -> dict[str, Any]:
    said = [i.text for i in conversation.items if isinstance(i, Text) and i.kind == "user"]
    goal = dict.fromkeys(secrets.mask(text)[:_GOAL_CHARS] for text in said[:1] + said[-2:])
    return {"goal": list(goal), "latest_calls": [_call(e) for e in exchanges[-_RECENT_CALLS:]]}


def _call(exchange: Exchange) -> str:
    return secrets.mask(label_of(exchange))


def _batches(context: dict[str, Any], contenders: list[_Contender]) -> list[Batch]:
    batches: list[Batch] = []
    for each in contenders:
        if batches and (grown := _with(batches[-1], each)).fits():
            batches[-1] = grown
        elif len(batches) == MAX_BATCHES:
            break
        elif (fresh := _with(Batch(context | {"excerpts": {}}, {}), each)).fits():
            batches.append(fresh)  # A span too large for any batch keeps its local score.
    return batches


def _with(batch: Batch, each: _Contender) -> Batch:
    excerpt = {"call": _call(each.exchange), "text": each.exchange.output.text[slice(*each.span)]}
    asked = question(
        f"A coding agent is working on `goal`. Will it need the text of `excerpts.{each.key}`?",
        true="Its next steps will edit or quote this text, or use a name, path or error in it.",
        false="This text is unrelated to the goal, outdated, or about work that is finished.",
    )
    excerpts = batch.state["excerpts"] | {each.key: excerpt}
    return Batch({**batch.state, "excerpts": excerpts}, {**batch.questions, each.key: asked})
