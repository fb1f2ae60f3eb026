"""Scorers say how much each part of each old output is worth keeping."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from jev_prune.model.conversation import Conversation
from jev_prune.pruning.ratings import Exchange, Rating, Scores, Span
from jev_prune.settings import Settings

if TYPE_CHECKING:
    from jev_prune.scorers.jev.client import Judge


__all__ = ["Exchange", "Rating", "Scorer", "Scores", "Span", "judge_for", "scorer_for"]


class Scorer(Protocol):
    name: str

    def score(self, conversation: Conversation, exchanges: Sequence[Exchange], room: int) -> Scores:
        """Rate the unpinned exchanges, which must share `room` tokens, or raise `ScorerError`.

        `exchanges` is every output in order, pinned ones too, always with its original text.
        """


def judge_for(settings: Settings) -> "Judge | None":
    """Invariant "local unless asked": only the `scorer` setting, never a key, selects Jev."""
    if settings.scorer != "jev":
        return None
    from jev_prune.scorers.jev.client import Jev

    return Jev()


def scorer_for(settings: Settings, judge: "Judge | None" = None) -> Scorer:
    """`judge` stands in for the Jev service, as in a dry run."""
    from jev_prune.scorers.local import LocalScorer

    local = LocalScorer(Path(settings.weights).expanduser() if settings.weights else None)
    judge = judge or judge_for(settings)
    if judge is None:
        return local
    from jev_prune.scorers.jev import JevScorer

    return JevScorer(local, judge)
