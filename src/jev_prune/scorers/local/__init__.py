"""The default scorer: it predicts what is needed again from the conversation alone."""

from collections.abc import Sequence
from pathlib import Path

from jev_prune.conversation import Conversation
from jev_prune.pruning.spans import split
from jev_prune.scorers import Exchange, Rating, Scores, Span


class LocalScorer:
    name = "local"

    def __init__(self, weights: Path | None = None) -> None:
        self._weights = weights

    def score(self, conversation: Conversation, exchanges: Sequence[Exchange], room: int) -> Scores:
        ratings = {}
        for age, exchange in enumerate(reversed(exchanges), 1):
            if not exchange.pin:
                spans = [Span(a, b, (b - a) / age) for a, b in split(exchange.output.text)]
                ratings[exchange.position] = Rating(spans, "not used lately")
        return Scores(ratings)
