"""A history as units: the runs of whole messages that are kept or folded as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jev_prune.model.conversation import Call, Item, Output, Text, Thinking, Usage, is_reply
from jev_prune.model.pairs import pair
from jev_prune.pruning.keys import digest, reply_key
from jev_prune.pruning.voices import without_notes

Kind = Literal["step", "reply", "prompt", "system"]
"""A reply with calls and their results; a reply with none; a message in the user's role; and
whatever is none of those."""

_KEY_LENGTH = 16


@dataclass(slots=True)
class Unit:
    kind: Kind
    positions: range
    """In the conversation's items."""
    messages: range
    """In the host's list. Empty if no item has an address."""
    is_movable: bool
    """Whether those messages can be taken out, leaving a history that providers accept."""
    key: str
    """The same after any prune, so it covers neither results nor thinking."""


def units_of(items: Sequence[Item]) -> list[Unit]:
    calls = pair(items)
    answered = {call: output for output, call in calls.items()}
    paired = calls.keys() | answered.keys()
    starts = _starts(items, answered)
    ends = [*starts[1:], len(items)]
    return [_unit(items, range(a, b), paired) for a, b in zip(starts, ends, strict=False)]


def _starts(items: Sequence[Item], answered: dict[int, int]) -> list[int]:
    """A unit never ends inside a reply, inside a message, or between a call and its result."""
    starts: list[int] = []
    earlier_message: list[int] = []
    """For each unit, the highest message index before it."""
    last_result = last_message = previous = -1
    is_replying = False
    for position, item in enumerate(items):
        if isinstance(item, Usage):
            continue  # It goes with the reply that follows.
        was_replying, is_replying = is_replying, is_reply(item)
        message = item.at[0] if item.at else None
        if message is not None and message <= last_message:
            while len(starts) > 1 and message <= earlier_message[-1]:
                del starts[-1], earlier_message[-1]
        elif position > last_result and not (was_replying and is_replying):
            starts.append(previous + 1)
            earlier_message.append(last_message)
        if message is not None and message > last_message:
            last_message = message
        if position in answered:
            last_result = max(last_result, answered[position])
        previous = position
    return starts


def _unit(items: Sequence[Item], positions: range, paired: set[int]) -> Unit:
    replied: list[str] = []
    prompted: list[str] = []
    indexes: list[int] = []
    has_call = has_thinking = False
    is_movable = True
    for position in positions:
        item = items[position]
        if isinstance(item, Usage):
            continue
        if item.at:
            indexes.append(item.at[0])
        else:
            is_movable = False
        if position not in paired and isinstance(item, Call | Output):
            is_movable = False
        if isinstance(item, Call):
            has_call = True
            replied.append(reply_key(item))
        elif isinstance(item, Thinking):
            has_thinking = True
        elif isinstance(item, Text):
            if item.kind == "assistant":
                replied.append(reply_key(item))
            elif item.kind == "user":
                prompted.append(without_notes(item.text))
            elif item.is_injected:
                prompted.append("")
            else:
                is_movable = False
    kind: Kind = "system"
    if has_call:
        kind = "step"
    elif replied or has_thinking:
        kind = "reply"
    elif prompted:
        kind = "prompt"
    words = filter(None, replied or prompted)
    messages = range(min(indexes), max(indexes) + 1) if indexes else range(0)
    key = digest(kind, *words)[:_KEY_LENGTH]
    return Unit(kind, positions, messages, is_movable and kind != "system", key)
