"""The default scorer: it predicts what is needed again from the conversation alone.

`features` describes each span, `forest` says how likely its names and lines are to be copied, and
`coverage` ranks spans by what each adds to the better ones. `docs/selection.md` has the reasoning.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, product
from pathlib import Path

from jev_prune.model.conversation import Conversation
from jev_prune.scorers import Exchange, Rating, Scores, Span
from jev_prune.scorers.local import coverage, forest, verdicts
from jev_prune.scorers.local.features import Table

PART_TOKENS = 1_000_000
"""More output than fits any model is rated in parts: rating takes 20 times the text's memory."""

_REPEATED = 0.8
_TEST_LOG = 0.01
"""A list of passing tests is full of names on the topic, and of no use beside its verdict."""


class LocalScorer:
    name = "local"

    def __init__(
        self, weights: Path | forest.Weights | None = None, part_tokens: int = PART_TOKENS
    ) -> None:
        """`weights` is a file from `jev-prune train`, in place of those in the package."""
        self._weights = forest.load(weights) if isinstance(weights, Path) else weights
        self._part_tokens = part_tokens

    def score(self, conversation: Conversation, exchanges: Sequence[Exchange], room: int) -> Scores:
        parts = list(_parts(conversation, exchanges, self._part_tokens))
        ratings: dict[int, Rating] = {}
        for part, its_exchanges in parts:
            ratings |= self._rate(part, its_exchanges, room // len(parts))
        return Scores(ratings)

    def _rate(
        self, conversation: Conversation, exchanges: Sequence[Exchange], room: int
    ) -> dict[int, Rating]:
        if all(exchange.pin for exchange in exchanges):
            return {}
        table = Table(conversation, exchanges)
        weights = self._weights or forest.shipped()
        rates = weights.rates(*table.features(), list(map(len, table.rows)))
        for exchange, rows in zip(exchanges, table.rows, strict=True):
            if exchange.action.kind == "test":
                for each, row in product(rates, rows):
                    each[row] *= _TEST_LOG
        values = coverage.values(table, *rates, verdicts.rows_to_keep(table, room), room)
        spans = [Span(a, b, value) for (a, b), value in zip(table.ranges, values, strict=True)]
        ratings = {}
        for number, reason in _reasons(table):
            rows = table.rows[number]
            ratings[exchanges[number].position] = Rating(spans[rows.start : rows.stop], reason)
        return ratings


def _parts(
    conversation: Conversation, exchanges: Sequence[Exchange], most: int
) -> Iterator[tuple[Conversation, Sequence[Exchange]]]:
    """The conversation in equal stretches with at most about `most` tokens of output each."""
    totals = list(accumulate(exchange.tokens for exchange in exchanges))
    count = totals[-1] // most + 1 if totals else 1
    first = start = 0
    for number in range(1, count):
        last = bisect_left(totals, totals[-1] * number / count) + 1
        end = exchanges[last - 1].position + 1
        yield replace(conversation, items=conversation.items[start:end]), exchanges[first:last]
        first, start = last, end
    yield replace(conversation, items=conversation.items[start:]), exchanges[first:]


def _reasons(table: Table) -> Iterator[tuple[int, str]]:
    """For each unpinned output, the plainest thing that is known against it."""
    newer: set[bytes] = set()
    for number in reversed(range(len(table.exchanges))):
        exchange, rows = table.exchanges[number], table.rows[number]
        lines = set[bytes]().union(*table.lines[rows.start : rows.stop])
        if exchange.pin:
            pass
        elif table.history.edited_since(number):
            yield number, "outdated by a later edit"
        elif table.history.run_again(number):
            yield number, "the command was run again later"
        elif len(lines & newer) > _REPEATED * len(lines):
            yield number, "mostly repeated later"
        else:
            yield number, "least likely to be needed"
        newer |= lines
