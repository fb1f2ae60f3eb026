"""What goes into the store and what comes out."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from jev_prune.model.conversation import Output

Kind = Literal["output", "step", "listing", "internal"]
"""A tool's output, a folded step as text, a list of folded things, or a fold's own data.

What is internal holds the user's words: `lookup` and `forget` reach it, recall and search never.
"""


class Archived(NamedTuple):
    output: Output
    label: str
    """The call that produced it, in a few words."""
    kind: Kind = "output"


class StoredPrune(NamedTuple):
    """One node in a session's tree of prunes. It never changes, and the store does not read it."""

    id: str
    """Random, and so unique across sessions."""
    parent: str
    """The prune that this one builds on, perhaps an ancestor session's, or "" for none."""
    tip: str
    """A small description of the history that it was made for."""
    body: str
    """What it changes from its parent. It holds no text from the conversation."""


class Head(NamedTuple):
    """A stored prune without its body."""

    id: str
    parent: str
    tip: str


@dataclass(frozen=True, slots=True)
class Event:
    """One prune or undo, for the log."""

    session: str
    time: float
    trigger: str
    scorer: str
    tokens_before: int
    tokens_after: int
    outputs: int
    thinking_dropped: int
    steps_folded: int = 0
    summary_avoided: bool = False
    project: str = ""
    """The folder that the session works in."""


@dataclass(frozen=True, slots=True)
class Totals:
    size: int
    """Bytes on disk."""
    outputs: int
    prunes: int
    summaries_avoided: int
    recalls: int
