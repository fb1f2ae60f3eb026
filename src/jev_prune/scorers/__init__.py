"""Scorers say how much each part of each old output is worth keeping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from jev_prune.conversation import Call, Conversation, Output
from jev_prune.pruning.actions import Action
from jev_prune.settings import Settings

if TYPE_CHECKING:
    from jev_prune.scorers.jev.client import Judge


@dataclass(slots=True)
class Exchange:
    """An output with the call that produced it."""

    position: int
    """The output's index in `Conversation.items`."""
    call: Call
    action: Action
    output: Output
    tokens: int
    """Of the output's text, attachments aside."""
    pin: str = ""
    """Why the output stays whole. Empty if it may be cut."""


class Span(NamedTuple):
    """A run of whole lines (or a piece of one huge line) that is kept or cut as one."""

    start: int
    end: int
    value: float
    """The expected loss if it is cut. Only comparisons between spans matter."""


@dataclass(slots=True)
class Rating:
    """A scorer's view of one output."""

    spans: list[Span]
    """In order, covering the text with no gap. A span that ends a line includes its newline."""
    reason: str
    """For people: why the output loses lines, such as "outdated by a later edit"."""


@dataclass(slots=True)
class Scores:
    ratings: dict[int, Rating]
    """By position, one for each exchange that has no pin."""
    report: Mapping[str, float] = field(default_factory=dict)
    """What scoring cost, for a scorer that costs anything."""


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
