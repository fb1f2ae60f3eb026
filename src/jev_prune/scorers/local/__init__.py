"""The default scorer: it predicts what is needed again from the conversation alone.

`table` finds the facts in each span, `features` describes them, and `forest` says how likely each
is to be copied into a later call. `docs/selection.md` has the reasoning.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from heapq import merge
from itertools import accumulate
from operator import attrgetter, itemgetter
from pathlib import Path
from threading import Lock
from typing import TypeVar

from cachetools import LRUCache

from jev_prune.model.conversation import Conversation, FoldedCall, Output, Text
from jev_prune.pruning import coverage
from jev_prune.pruning.actions import action_of
from jev_prune.pruning.ratings import Exchange, Needs, Rating, Scores, Span
from jev_prune.scorers.local import favoured, forest
from jev_prune.scorers.local.features import Features, Sort
from jev_prune.scorers.local.table import Table, texts_of

PART_TOKENS = 1_000_000
"""More output than fits any model is rated in parts: rating takes 20 times the text's memory."""

_REPEATED = 0.8
_FOLDED = "folded"
_SAID_WEIGHT = 2.0
"""A later prune can bring back a line that was cut, but never a call that was folded."""
_Cell = TypeVar("_Cell")
_RECENT: LRUCache[Hashable, tuple[forest.Weights, dict[int, Rating]]] = LRUCache(2)
"""The same history is often rated twice running: for a preview, and then for the prune."""
_LOCK = Lock()


class LocalScorer:
    name = "local"

    def __init__(
        self, weights: Path | forest.Weights | None = None, part_tokens: int = PART_TOKENS
    ) -> None:
        """`weights` is a file from `jev-prune train`, in place of those in the package."""
        self._weights = forest.load(weights) if isinstance(weights, Path) else weights
        self._part_tokens = part_tokens

    def score(self, conversation: Conversation, exchanges: Sequence[Exchange], room: int) -> Scores:
        if all(exchange.pin for exchange in exchanges):
            return Scores({})
        weights = self._weights or forest.shipped()
        parts = list(_parts(conversation, exchanges, self._part_tokens))
        predict = partial(_Prediction, weights, conversation.focus)
        if len(parts) > 1:
            rated = (predict(*part).ratings(room // len(parts)) for part in parts)
            return Scores({at: rating for each in rated for at, rating in each.items()})
        history = _with_folded(exchanges, conversation.folded), parts[0][1]
        prediction = cache(partial(predict, *history))
        key = _key(conversation.focus, *history, room)
        with _LOCK:
            rated_with, ratings = _RECENT.get(key, (None, {}))
        if rated_with is not weights:
            ratings = prediction().ratings(room)
            with _LOCK:
                _RECENT[key] = weights, ratings
        copies = {at: Rating(each.spans.copy(), each.reason) for at, each in ratings.items()}
        return Scores(copies, needs=cache(lambda: prediction().needs()))


def _with_folded(exchanges: Sequence[Exchange], folded: Sequence[FoldedCall]) -> list[Exchange]:
    """Folded calls tell what the agent has been doing, though they can no longer be kept."""
    nothing = Output("", "")
    gone = (
        Exchange(f.position - 1, f.call, action_of(f.call), nothing, f.result_tokens, _FOLDED)
        for f in folded
    )
    return list(merge(exchanges, gone, key=attrgetter("position")))


def _key(
    focus: str, exchanges: Sequence[Exchange], texts: Sequence[tuple[int, Text]], room: int
) -> Hashable:
    """All that ratings depend on. An exchange's action follows from its call."""
    return (
        focus,
        room,
        *((position, text.kind, text.text) for position, text in texts),
        *((e.call.name, repr(e.call.arguments), e.output.text) for e in exchanges),
        *((e.position, e.tokens, e.pin, e.frame, e.is_stale) for e in exchanges),
    )


class _Prediction:
    """The needs in one table. What calls hold is at risk only in a fold, so it is rated last."""

    def __init__(
        self,
        weights: forest.Weights,
        focus: str,
        exchanges: Sequence[Exchange],
        texts: Sequence[tuple[int, Text]],
    ) -> None:
        self._weights = weights
        self._table = table = Table(exchanges, texts, focus)
        self._features = features = Features(table)
        of_exchanges = weights.levels(features.exchanges)
        of_parts = forest.picked(of_exchanges, (part // 2 for part in range(len(table.parts))))
        of_parts |= weights.levels(features.parts)
        self._levels = forest.picked(of_parts, table.part_of) | weights.levels(features.spans)
        self._worths: list[float] = []
        self._needs: list[list[int]] = [[] for _ in table.ranges]
        """Of each row."""
        self._add_bundles("names")
        self._add_bundles("lines")
        for row, worth in favoured.rows_of(table, texts, focus):
            self._add([[row]], [worth])

    def ratings(self, room: int) -> dict[int, Rating]:
        table = self._table
        pieces = coverage.Pieces()
        indexes = {}
        for number, exchange in enumerate(table.exchanges):
            if not exchange.pin:
                rows = table.rows_of_output(number)
                rate = exchange.tokens / (len(exchange.output.text) or 1)
                sizes = [(end - start) * rate for start, end in _of(table.ranges, rows)]
                indexes[number] = pieces.add(sizes, _of(self._needs, rows))
        values = coverage.values(pieces, self._unless_held(self._staying()), room)
        ratings = {}
        for number, reason in _reasons(table):
            starts, ends = zip(*_of(table.ranges, table.rows_of_output(number)), strict=True)
            own = _of(values, indexes[number])
            spans = list(map(Span._make, zip(starts, ends, own, strict=True)))
            ratings[table.exchanges[number].position] = Rating(spans, reason)
        return ratings

    def needs(self) -> Needs:
        """Call this once, and not before `ratings`."""
        table = self._table
        self._add_bundles("said", _SAID_WEIGHT)
        in_calls, in_spans = {}, {}
        pinned: list[int] = []
        for number, exchange in enumerate(table.exchanges):
            if exchange.pin == _FOLDED:
                continue
            call, output = table.rows_of_call(number), table.rows_of_output(number)
            in_calls[exchange.position] = sorted(set[int]().union(*_of(self._needs, call)))
            if exchange.pin:
                pinned += output
            else:
                in_spans[exchange.position] = _of(self._needs, output)
        return Needs(self._unless_held(pinned), in_calls, in_spans)

    def _add_bundles(self, sort: Sort, weight: float = 1) -> None:
        holders, facts = self._features.bundles(sort)
        levels = forest.picked(self._levels, map(itemgetter(-1), holders))
        levels |= self._weights.levels(self._features.of_bundles(sort))
        rates = self._weights.forests[sort].rates(levels, len(holders))
        rated = zip(rates, facts, strict=True)
        self._add(holders, [weight * rate * len(each) for rate, each in rated])

    def _add(self, holders: Iterable[Sequence[int]], worths: list[float]) -> None:
        needs = self._needs
        for need, rows in enumerate(holders, len(self._worths)):
            for row in rows:
                needs[row].append(need)
        self._worths += worths

    def _staying(self) -> Iterator[int]:
        """The rows that no cut can take."""
        table = self._table
        for number, exchange in enumerate(table.exchanges):
            rows = table.rows_of_output(number)
            if exchange.pin:
                yield from rows
            for start, end in exchange.frame:
                row = bisect_left(table.ranges, (start, 0), rows.start, rows.stop)
                while row < rows.stop and table.ranges[row][1] <= end:
                    yield row
                    row += 1

    def _unless_held(self, rows: Iterable[int]) -> list[float]:
        worths = self._worths.copy()
        for row in rows:
            for need in self._needs[row]:
                worths[need] = 0
        return worths


def _of(column: list[_Cell], rows: range) -> list[_Cell]:
    return column[rows.start : rows.stop]


def _parts(
    conversation: Conversation, exchanges: Sequence[Exchange], most: int
) -> Iterator[tuple[Sequence[Exchange], Sequence[tuple[int, Text]]]]:
    """The conversation in equal stretches with at most about `most` tokens of output each.

    What the user last asked for bears on all of them.
    """
    texts = texts_of(conversation)
    request = [(at, text) for at, text in texts if text.kind == "user"][-1:]
    totals = list(accumulate(exchange.tokens for exchange in exchanges))
    count = totals[-1] // most + 1
    first = first_text = 0
    for number in range(1, count):
        last = bisect_left(totals, totals[-1] * number / count) + 1
        if first < last < len(exchanges):
            last_text = bisect_left(texts, exchanges[last - 1].position, key=itemgetter(0))
            later = [each for each in request if each[0] > exchanges[last - 1].position]
            yield exchanges[first:last], [*texts[first_text:last_text], *later]
            first, first_text = last, last_text
    yield exchanges[first:], texts[first_text:]


def _reasons(table: Table) -> Iterator[tuple[int, str]]:
    """For each unpinned output, the plainest thing that is known against it."""
    newer_lines: set[bytes] = set()
    newer_commands: set[str] = set()
    for number in reversed(range(len(table.exchanges))):
        exchange = table.exchanges[number]
        lines = set[bytes]().union(*_of(table.lines, table.rows_of_output(number)))
        if exchange.pin:
            pass
        elif exchange.is_stale:
            yield number, "outdated by a later edit"
        elif exchange.action.command and exchange.action.command in newer_commands:
            yield number, "the command was run again later"
        elif len(lines & newer_lines) > _REPEATED * len(lines):
            yield number, "mostly repeated later"
        else:
            yield number, "least likely to be needed"
        newer_lines |= lines
        newer_commands.add(exchange.action.command)
