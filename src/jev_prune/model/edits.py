"""The changes that turn a host's history into what the model is to see.

Every address and index in a list of edits refers to the history as it was given, before any of
them is made. No two edits of one list touch the same block, and none touches a removed message.
"""

from dataclasses import dataclass
from typing import Any

from jev_prune.model.conversation import Address, Attachment


@dataclass(frozen=True, slots=True)
class ReplaceOutput:
    """New content for one tool result: an excerpt, or the original once more."""

    at: Address
    call_id: str
    text: str
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True)
class DropThinking:
    at: Address


@dataclass(frozen=True, slots=True)
class RemoveMessage:
    """A message of a folded step, one whose words the record now holds, or an earlier record."""

    index: int


@dataclass(frozen=True, slots=True)
class InsertRecord:
    """A fold's record: one user message, of text alone."""

    before: int
    text: str


@dataclass(frozen=True, slots=True)
class RestoreMessages:
    """The undo of a fold that a host wrote into its history: the host's own messages, as they were.

    Insertions before one index are made in the order of the list.
    """

    before: int
    messages: tuple[Any, ...]


Edit = ReplaceOutput | DropThinking | RemoveMessage | InsertRecord | RestoreMessages
