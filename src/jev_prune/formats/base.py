"""What a format supplies. The defaults are what most of them do."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from jev_prune.errors import InputError
from jev_prune.formats import parts
from jev_prune.formats.parts import Part
from jev_prune.model.conversation import Address, Item, Output, Usage

Message = Any
"""A dictionary, or in a framework's format one of its own objects."""


def user_message(text: str) -> Part:
    return {"role": "user", "content": text}


def without_block(message: Part, at: Address, key: str = "content") -> Part | None:
    """None if nothing is left, since providers refuse an empty message."""
    blocks = [block for number, block in enumerate(message[key]) if number != at[1]]
    return message | {key: blocks} if blocks else None


def with_block(message: Part, at: Address, block: Part, key: str = "content") -> Part:
    blocks = list(message[key])
    blocks[at[1]] = block
    return message | {key: blocks}


def listed_tools(body: Part) -> list[Part]:
    return parts.objects_in(body.get("tools"))


def _read_only(message: Part, new: Output) -> Part:
    raise InputError("results in this format are changed by the host itself")


@dataclass(frozen=True, slots=True, kw_only=True)
class Format:
    """One way of spelling a conversation. No function here changes what it is given."""

    opened: Callable[[Any], Message] = parts.plain
    """A member of the history, as the functions below take it. Raises `TypeError` if it is none."""
    items: Callable[[Message, int], Iterable[Item]] | None = None
    """The items of one message, given its index. They depend on that message alone."""
    finish: Callable[[list[Item]], list[Item]] = list
    """Settles what only the whole list can tell."""
    read: Callable[[list[Any]], list[Item]] | None = None
    """In place of those two, where messages cannot be read one by one."""

    replace_output: Callable[[Message, Output], Message] = _read_only
    drop_thinking: Callable[[Message, Address], Message | None] = without_block
    """The message without that thinking, or None if the whole message is to go."""
    record: Callable[[str], Message] = user_message
    restorable: Callable[[list[Any]], list[Any]] = list
    """The messages, each with all that a host needs to bring it back after a written fold."""
    alternates: bool = False
    """Whether two messages in a row of one role are refused. A fold then joins them."""

    key: str = "messages"
    """The field of a request body that holds the history."""
    preamble: tuple[str, ...] = ("system", "instructions", "tools")
    """The other fields that the model reads."""
    reply_limits: tuple[str, ...] = ()
    """The fields, as dotted paths, that can limit a reply's tokens."""
    tools: Callable[[Part], list[Part]] = listed_tools
    """A request's tool definitions, each unwrapped so far that its name is at the top."""
    tool_definition: Callable[[Part], Part] = dict
    """A tool, given as name, description and parameters, as this API's list of tools takes it."""
    usage: Callable[[Part], Usage | None] = lambda reply: None
    """The counts in a whole reply, or in one event of a stream."""
