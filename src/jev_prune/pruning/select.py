"""Choosing the spans that stay: the most value per token first, until the room is full."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil
from operator import itemgetter
from typing import NamedTuple

from jev_prune.model.conversation import Range
from jev_prune.pruning import markers
from jev_prune.pruning.ratings import Exchange, Rating, Span


def floor(exchanges: Sequence[Exchange]) -> int:
    """The fewest tokens that the unpinned outputs can take: their frames and markers."""
    return sum(_least(each).tokens for each in exchanges if not each.pin)


def select(
    exchanges: Sequence[Exchange], ratings: Mapping[int, Rating], room: int
) -> dict[int, tuple[Range, ...]]:
    """The ranges that stay of each output to shorten, by position. The others stay whole.

    The unpinned outputs then take at most `room` tokens, or their `floor` if that is more.
    """
    if sum(_whole(each) for each in exchanges if not each.pin) <= room:
        return {}
    drafts = []
    spare = float(room)
    for exchange in exchanges:
        if not exchange.pin:
            least = _least(exchange)
            spare -= least.tokens
            if least.tokens < _whole(exchange):
                drafts.append(_Draft(exchange, ratings[exchange.position], least))
    # Ties go to the newer output, and within it to the earlier part.
    offers = [
        (density, draft, index)
        for draft in reversed(drafts)
        for index, density in draft.densities.items()
    ]
    offers.sort(key=itemgetter(0), reverse=True)
    for _, draft, index in offers:
        spare -= draft.keep(index, spare)
    return {draft.position: draft.ranges() for draft in drafts if draft.gaps}


def _whole(exchange: Exchange) -> int:
    return exchange.tokens + exchange.attached


class _Least(NamedTuple):
    """An output with all cut that can be."""

    tokens: int
    gaps: list[Range]
    prices: markers.Prices


def _least(exchange: Exchange) -> _Least:
    prices = markers.prices(exchange)
    length = len(exchange.output.text)
    rate = exchange.tokens / (length or 1)
    starts = [0, *(end for _, end in exchange.frame)]
    ends = [*(start for start, _ in exchange.frame), length]
    # Text that its marker would outweigh stays, so that no cut makes anything longer.
    gaps = [(a, b) for a, b in zip(starts, ends, strict=True) if (b - a) * rate > prices.first]
    count = len(gaps) + bool(exchange.attached)
    staying = length - sum(end - start for start, end in gaps)
    tokens = ceil(staying * rate) + prices.first + (count - 1) * prices.later
    return _Least(min(tokens, _whole(exchange)) if count else _whole(exchange), gaps, prices)


def _parts(spans: Sequence[Span], gaps: Sequence[Range], shortest: float) -> Iterator[Span]:
    """The spans within the gaps, joined until each is longer than `shortest` characters."""
    index = 0
    for gap_start, gap_end in gaps:
        start, value = gap_start, 0.0
        while start < gap_end:
            span = spans[index]
            end = min(span.end, gap_end)
            inside = end - max(span.start, gap_start)
            if inside > 0:
                value += span.value * inside / (span.end - span.start)
            if end == gap_end or min(end - start, gap_end - end) > shortest:
                yield Span(start, end, value)
                start, value = end, 0.0
            if span.end <= gap_end:
                index += 1


class _Draft:
    """One output's excerpt as it grows. Its attachments are one more part, after the text's."""

    __slots__ = (
        "attached",
        "densities",
        "edges",
        "gaps",
        "kept",
        "needs_label",
        "position",
        "prices",
        "rate",
    )

    def __init__(self, exchange: Exchange, rating: Rating, least: _Least) -> None:
        length = len(exchange.output.text)
        self.position = exchange.position
        self.attached = exchange.attached
        self.needs_label = exchange.is_stale and bool(exchange.action.reads)
        """An outdated read says so in a marker, so it is never kept whole."""
        self.prices = least.prices
        self.rate = rate = exchange.tokens / (length or 1)
        self.gaps = len(least.gaps)
        self.edges = [0]
        self.kept: list[bool] = []
        self.densities: dict[int, float] = {}
        """Value per token, by the index of each part that is not kept from the start."""
        for start, end, value in _parts(rating.spans, least.gaps, least.prices.first / (rate or 1)):
            self._add_frame_until(start)
            self.densities[len(self.kept)] = value / ((end - start) * rate)
            self.edges.append(end)
            self.kept.append(False)
        self._add_frame_until(length)
        if self.attached:
            overall = sum(span.value for span in rating.spans) / _whole(exchange)
            self.densities[len(self.kept)] = min([overall, *self.densities.values()])
            self.gaps += 1

    def _add_frame_until(self, end: int) -> None:
        if self.edges[-1] < end:
            self.edges.append(end)
            self.kept.append(True)

    def keep(self, index: int, spare: float) -> float:
        """Keep one part if `spare` tokens pay for it, and return what it cost."""
        kept = self.kept
        if index < len(kept):
            size = (self.edges[index + 1] - self.edges[index]) * self.rate
            cut_before = index > 0 and not kept[index - 1]
            cut_after = index + 1 < len(kept) and not kept[index + 1]
            more_gaps = cut_before + cut_after - 1
        elif self.gaps == 1:
            size, more_gaps = self.attached, -1
        else:
            return 0
        is_whole = self.gaps + more_gaps == 0
        cost = size - self.prices.first if is_whole else size + more_gaps * self.prices.later
        if cost > spare or (is_whole and self.needs_label):
            return 0
        if index < len(kept):
            kept[index] = True
        self.gaps += more_gaps
        return cost

    def ranges(self) -> tuple[Range, ...]:
        ranges: list[Range] = []
        for index, kept in enumerate(self.kept):
            if kept:
                joins = index > 0 and self.kept[index - 1]
                start = ranges.pop()[0] if joins else self.edges[index]
                ranges.append((start, self.edges[index + 1]))
        return tuple(ranges)
