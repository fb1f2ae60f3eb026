"""Choosing the spans that stay: the most value per token first, until the room is full."""

from collections.abc import Mapping, Sequence

from jev_prune.model import tokens
from jev_prune.model.conversation import Range
from jev_prune.pruning.excerpt import FIRST_MARKER_TOKENS, LATER_MARKER_TOKENS
from jev_prune.pruning.ratings import Exchange, Rating


def floor(exchanges: Sequence[Exchange]) -> int:
    """The fewest tokens that the unpinned outputs can take."""
    return sum(min(_whole(each), _bare(each)) for each in exchanges if not each.pin)


def select(
    exchanges: Sequence[Exchange], ratings: Mapping[int, Rating], room: int
) -> dict[int, tuple[Range, ...]]:
    """The ranges that stay of each output to shorten, by position. The others stay whole.

    The unpinned outputs then take at most `room` tokens, or their `floor` if that is more.
    """
    if sum(_whole(each) for each in exchanges if not each.pin) <= room:
        return {}
    drafts = [
        _Draft(each, ratings[each.position])
        for each in exchanges
        if not each.pin and _whole(each) > _bare(each)
    ]
    offers = [
        (density, number, -index)
        for number, draft in enumerate(drafts)
        for index, density in enumerate(draft.densities)
    ]
    # Ties go to the newer output, and within it to the earlier span.
    offers.sort(reverse=True)
    spare = float(room - floor(exchanges))
    for _, number, index in offers:
        spare -= drafts[number].keep(-index, spare)
    return {draft.position: draft.ranges() for draft in drafts if draft.gaps}


def _whole(exchange: Exchange) -> int:
    return exchange.tokens + sum(map(tokens.of_attachment, exchange.output.attachments))


def _bare(exchange: Exchange) -> int:
    """The size of the output with nothing left but markers."""
    output = exchange.output
    return FIRST_MARKER_TOKENS + LATER_MARKER_TOKENS * bool(output.text and output.attachments)


class _Draft:
    """One output's excerpt as it grows. Its attachments are one more part, after the spans."""

    __slots__ = ("attached", "densities", "edges", "gaps", "kept", "position", "sizes")

    def __init__(self, exchange: Exchange, rating: Rating) -> None:
        length = len(exchange.output.text)
        rate = exchange.tokens / (length or 1)
        self.position = exchange.position
        self.edges = edges = [0]
        values: list[float] = []
        # Spans are joined until each outweighs a marker, so that no cut makes anything longer.
        least = FIRST_MARKER_TOKENS / rate if rate else length
        value = 0.0
        for _, end, worth in rating.spans:
            value += worth
            if end == length or (end - edges[-1] > least and length - end > least):
                if end > edges[-1]:
                    edges.append(end)
                    values.append(value)
                value = 0.0
        self.sizes = [(edges[n + 1] - edges[n]) * rate for n in range(len(values))]
        self.densities = [v / (size or 1) for v, size in zip(values, self.sizes, strict=True)]
        self.kept = [False] * len(values)
        self.gaps = int(length > 0)
        self.attached = _whole(exchange) - exchange.tokens
        if self.attached:
            overall = sum(span.value for span in rating.spans) / _whole(exchange)
            self.densities.append(min([overall, *self.densities]))
            self.gaps += 1

    def keep(self, index: int, spare: float) -> float:
        """Keep one part if `spare` tokens pay for it, and return what it cost."""
        kept = self.kept
        if index < len(kept):
            size = self.sizes[index]
            cut_before = index > 0 and not kept[index - 1]
            cut_after = index + 1 < len(kept) and not kept[index + 1]
            more_gaps = cut_before + cut_after - 1
        elif self.gaps == 1:
            size, more_gaps = self.attached, -1
        else:
            return 0
        whole = self.gaps + more_gaps == 0
        cost = size - FIRST_MARKER_TOKENS if whole else size + more_gaps * LATER_MARKER_TOKENS
        if cost > spare:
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
