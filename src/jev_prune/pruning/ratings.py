"""What a scorer is shown, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jev_prune.model.conversation import Call, Conversation, Output, Range
from jev_prune.pruning.actions import Action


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
    attached: int = 0
    """The tokens of the output's attachments."""
    call_position: int | None = None
    """The call's index in `Conversation.items`. None if no call is known to be this output's."""
    frame: tuple[Range, ...] = ()
    """The ranges of the text that survive any cut: in order, neither empty nor touching."""
    is_wrapped: bool = False
    """Whether a wrapper marks some of the text as untrusted."""
    is_stale: bool = False
    """Whether the output shows a file that a later call edited."""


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
class Needs:
    """What later calls may copy, and where it stands. Any one copy meets a need."""

    worths: list[float]
    """Of each need, the lookups that are expected if no copy of it stays."""
    in_calls: dict[int, list[int]]
    """By an exchange's position, the needs that its call meets, as indexes into `worths`."""
    in_spans: dict[int, list[list[int]]]
    """The same for each span of its `Rating`."""


@dataclass(slots=True)
class Scores:
    ratings: dict[int, Rating]
    """By position, one for each exchange that has no pin."""
    report: Mapping[str, float] = field(default_factory=dict)
    """What scoring cost, for a scorer that costs anything."""
    needs: Callable[[], Needs] | None = None
    """For a prune that folds, and only worked out then. Without it, old steps fold first."""


Rate = Callable[[Conversation, Sequence[Exchange], int], Scores]
"""A scorer's `score` method."""
