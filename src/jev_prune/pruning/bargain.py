"""Keeping the calls and spans that are worth a price for each of their tokens.

Calls and outputs draw on one budget: a step stays only if its call, with the best of its output,
meets enough needs that nothing else meets. A ranking gives a first choice. Each step is then
chosen again in the light of all the others, which drops the copies that better ones made idle.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import ceil

from jev_prune.pruning import coverage, markers, select
from jev_prune.pruning.candidates import Candidate
from jev_prune.pruning.ratings import Exchange, Needs, Rating, Scores, Span

_GAP_TOKENS = 14
"""What a gap is taken to cost: its marker, and a little for being harder to read."""
_DEARER = 1.2
_MOST_RAISES = 24
_RANKED_BELOW = 0.5
"""Of the price. Pieces that are worth less are not ranked exactly."""


@dataclass(frozen=True, slots=True)
class Bargain:
    folded: set[int]
    """The indexes of the candidates that are not worth keeping."""
    ratings: dict[int, Rating]
    """With no value left in the spans that are not worth keeping."""
    tokens: int
    """What the spans that stay add to the least that their outputs take."""


@dataclass(slots=True)
class _Step:
    candidate: Candidate | None
    """None if it stays whatever it is worth."""
    call: int
    """The piece that stands for all that stays with the step: its calls and small outputs."""
    outputs: list[tuple[Exchange, range]] = field(default_factory=list)
    """Each with its spans' pieces."""

    def pieces(self) -> range:
        return range(self.call, self.outputs[-1][1].stop if self.outputs else self.call + 1)


def strike(
    candidates: Sequence[Candidate],
    exchanges: Sequence[Exchange],
    scores: Scores,
    needs: Needs,
    price: float,
    room: int,
) -> Bargain:
    """`price` is in lookups for each token. It is raised until the choice fits.

    `room` is for the spans that stay, less the candidates that fold, and so may be negative.
    """
    choice = _Choice(candidates, exchanges, scores, needs, price)
    for _ in range(_MOST_RAISES):
        choice.revise(price)
        if choice.tokens() - sum(each.tokens for each in choice.folded()) <= room:
            break
        price *= _DEARER
    folded = {each.index for each in choice.folded()}
    return Bargain(folded, scores.ratings | choice.ratings(price), choice.tokens())


class _Choice:
    def __init__(
        self,
        candidates: Sequence[Candidate],
        exchanges: Sequence[Exchange],
        scores: Scores,
        needs: Needs,
        price: float,
    ) -> None:
        self._ratings, self._worths = scores.ratings, needs.worths
        self._pieces = pieces = coverage.Pieces()
        self._steps = [self._step(*each, needs) for each in _grouped(candidates, exchanges)]
        unmet = list(needs.worths)
        for step in self._steps:
            for need in () if step.candidate else pieces.needs[step.call]:
                unmet[need] = 0
        self._values = coverage.values(pieces, unmet, price=price * _RANKED_BELOW)
        self._kept = [False] * len(pieces.sizes)
        self._copies = [0] * len(unmet)
        """Of each need, how many kept pieces meet it."""
        for step in self._steps:
            self._choose(step, price)
            self._count(step, 1)

    def _step(self, candidate: Candidate | None, exchanges: list[Exchange], needs: Needs) -> _Step:
        held: set[int] = set()
        cuttable = []
        for exchange in exchanges:
            held.update(needs.in_calls[exchange.position])
            if exchange.pin:
                continue
            if select.floor([exchange]) < exchange.tokens + exchange.attached:
                cuttable.append(exchange)
            else:
                held.update(*needs.in_spans[exchange.position])
        (call,) = self._pieces.add([candidate.tokens if candidate else 0], [sorted(held)])
        step = _Step(candidate, call)
        for exchange in cuttable:
            rate = exchange.tokens / (len(exchange.output.text) or 1)
            sizes = [(s.end - s.start) * rate for s in self._ratings[exchange.position].spans]
            spans = self._pieces.add(sizes, needs.in_spans[exchange.position])
            step.outputs.append((exchange, spans))
        return step

    def revise(self, price: float) -> None:
        for step in self._steps:
            self._count(step, -1)
            self._value(step)
            self._choose(step, price)
            self._count(step, 1)

    def _count(self, step: _Step, change: int) -> None:
        for piece in step.pieces():
            if self._kept[piece]:
                for need in self._pieces.needs[piece]:
                    self._copies[need] += change

    def _value(self, step: _Step) -> None:
        """What each piece adds to the other steps, and to those of its own that were kept."""
        worths, copies, kept = self._worths, self._copies, self._kept
        claimed: set[int] = set()
        kept[step.call] = True
        for piece in sorted(step.pieces(), key=kept.__getitem__, reverse=True):
            unmet = [n for n in self._pieces.needs[piece] if not copies[n] and n not in claimed]
            self._values[piece] = sum(map(worths.__getitem__, unmet))
            if kept[piece]:
                claimed.update(unmet)

    def _choose(self, step: _Step, price: float) -> None:
        values, sizes = self._values, self._pieces.sizes
        gain = values[step.call] - price * sizes[step.call]
        for _, spans in step.outputs:
            gains = [values[piece] - price * sizes[piece] for piece in spans]
            total, kept = _best_runs(gains, price * _GAP_TOKENS)
            self._kept[spans.start : spans.stop] = kept
            gain += total + price * _GAP_TOKENS  # The step's size includes one marker.
        self._kept[step.call] = True
        if step.candidate and gain <= 0:
            for piece in step.pieces():
                self._kept[piece] = False

    def folded(self) -> list[Candidate]:
        return [s.candidate for s in self._steps if s.candidate and not self._kept[s.call]]

    def tokens(self) -> int:
        total = 0.0
        for step in self._steps:
            for exchange, spans in step.outputs:
                kept = self._kept[spans.start : spans.stop]
                if any(kept):
                    prices = markers.prices(exchange)
                    gaps = sum(was and not now for was, now in pairwise([True, *kept]))
                    total += sum(self._pieces.sizes[piece] for piece in spans if self._kept[piece])
                    total += (gaps - 1) * prices.later if gaps else -prices.first
        return ceil(total)

    def ratings(self, price: float) -> dict[int, Rating]:
        ratings = {}
        for step in self._steps:
            for exchange, pieces in step.outputs:
                rating = self._ratings[exchange.position]
                spans = [
                    Span(span.start, span.end, self._rank(piece, price))
                    for span, piece in zip(rating.spans, pieces, strict=True)
                ]
                ratings[exchange.position] = replace(rating, spans=spans)
        return ratings

    def _rank(self, piece: int, price: float) -> float:
        """A span that only closes a gap must still come before all that were not chosen."""
        cost = price * self._pieces.sizes[piece]
        value = self._values[piece]
        return max(value, cost) if self._kept[piece] else min(value, cost) / 2


def _grouped(
    candidates: Collection[Candidate], exchanges: Sequence[Exchange]
) -> Iterator[tuple[Candidate | None, list[Exchange]]]:
    """Oldest first. An exchange that is in no candidate stands alone."""
    candidate_of = {e.position: each for each in candidates for e in each.exchanges}
    yield from ((each, []) for each in candidates if not each.exchanges)
    for exchange in exchanges:
        candidate = candidate_of.get(exchange.position)
        if candidate is None:
            yield None, [exchange]
        elif exchange.position == candidate.exchanges[0].position:
            yield candidate, candidate.exchanges


def _best_runs(gains: Sequence[float], gap: float) -> tuple[float, list[bool]]:
    """The spans to keep for the greatest total gain, where each gap costs `gap`."""
    ending_kept, ending_cut = 0.0, -gap
    follows_kept = []
    """For each span, whether the one before it is kept: if it is cut, and if it is kept."""
    for gain in gains:
        opens_gap, goes_on = ending_kept - gap > ending_cut, ending_kept >= ending_cut
        follows_kept.append((opens_gap, goes_on))
        before = ending_kept if goes_on else ending_cut
        if opens_gap:
            ending_cut = ending_kept - gap
        ending_kept = before + gain
    is_kept = ending_kept >= ending_cut
    kept = []
    for choices in reversed(follows_kept):
        kept.append(is_kept)
        is_kept = choices[is_kept]
    return max(ending_kept, ending_cut), kept[::-1]
