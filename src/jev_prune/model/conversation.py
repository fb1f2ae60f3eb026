"""The neutral model: what a model would see next, whichever format it came in.

A conversation is a flat list of items in the order the model reads them. Parallel calls come
first, then their outputs. Items are never changed in place; they are not frozen only because
that would triple the cost of making one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from jev_prune.model.facts import Maker

Address = tuple[int, ...]
"""Where an item stands in its source: the message's index, then the block's, if it has one.

An item with no address, such as a request's `system` field, is never edited or folded.
"""

Range = tuple[int, int]
"""Character offsets into an output's text, as in a slice."""

CANNOT_SHORTEN = "the provider takes it only as it is"
"""The pin of an output whose shape has no place for an excerpt. Its step may still be folded."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or a document. `data` is base64 or a URL."""

    media_type: str
    data: str

    @property
    def is_link(self) -> bool:
        # Base64 has no colon.
        return ":" in self.data[:16]


@dataclass(slots=True)
class Text:
    """Words that never shrink. Tool definitions and hosts' reminders count as `system`."""

    kind: Literal["system", "user", "assistant"]
    text: str
    attachments: tuple[Attachment, ...] = ()
    is_setup: bool = False
    """A host's own prompt or tool definitions, which any new session brings for itself."""
    is_injected: bool = False
    """A host's note that is sent in the user's role. Unlike a system message, it can be folded."""
    is_compaction: bool = False
    """A provider's own summary of the history. Neither it nor anything before it is folded."""
    at: Address = ()
    opaque: int = 0
    """Length of the encrypted form, where the provider hides the text."""
    known_key: str | None = field(default=None, init=False, compare=False, repr=False)
    """Kept by `pruning.keys.reply_key`, since the gateway meets one item in many requests."""


@dataclass(slots=True)
class Thinking:
    """Reasoning. model/thinking.py says what may become of it."""

    text: str
    signature: str = ""
    """What identifies the sealed form, whoever made it. Thinking without one is never dropped."""
    opaque: int = 0
    """Length of the encrypted or redacted form, where the text is hidden."""
    at: Address = ()
    sealed_by: Maker = ""
    """Where the source says so. Otherwise it is taken to be the maker of the current model."""
    is_tied: bool = False
    """The provider knows it by an id, and refuses the item after it if that comes alone."""


@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: Any
    """Parsed JSON where the arguments are JSON, else the raw string."""
    at: Address = ()
    known_key: str | None = field(default=None, init=False, compare=False, repr=False)

    def strings(self) -> Iterator[str]:
        """Every string in the arguments, in order."""
        pending = [self.arguments]
        while pending:
            value = pending.pop()
            if isinstance(value, str):
                yield value
            elif isinstance(value, dict):
                pending.extend(reversed(value.values()))
            elif isinstance(value, list):
                pending.extend(reversed(value))


@dataclass(slots=True)
class Output:
    """A tool's result: the only kind of item that can shrink. Text parts are joined by newlines."""

    call_id: str
    text: str
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False
    at: Address = ()
    pin: str = ""
    """Why it must stay whole, where only the format or the host can know."""
    opaque: int = 0
    """Length of the encrypted form, where the provider hides the text."""


@dataclass(slots=True)
class Usage:
    """The provider's count for one request. It stands just before the reply to that request."""

    input: int
    """Everything before this item, cached or not, system prompt and tool definitions included."""
    output: int = 0
    cached: int = 0
    model: str = ""
    time: float = 0.0
    """Seconds since the epoch, or 0 if unknown."""


Item = Text | Thinking | Call | Output | Usage


@dataclass(frozen=True, slots=True)
class FoldedCall:
    """A call that has left the conversation, as nearly as the archive tells."""

    position: int
    """It stood before the item that is now here."""
    call: Call
    result_tokens: int


@dataclass(slots=True)
class Conversation:
    items: list[Item]
    format: str = ""
    model: str = ""
    session: str = ""
    """The host's own id for the session, if the source gives one."""
    focus: str = ""
    """What the user asked a prune to favour, with `/prune focus`."""
    cache_seconds: int = 0
    """The lifetime that the request asks for its cache entries, or 0 if it does not say."""
    folded: Sequence[FoldedCall] = ()
    """For the scorer of a live fold: the newest calls that earlier folds took out."""


def is_reply(item: Item) -> bool:
    """Whether the model wrote this item, and so has seen everything before it."""
    return isinstance(item, Call | Thinking) or (
        isinstance(item, Text) and item.kind == "assistant"
    )


def seen_until(items: Sequence[Item]) -> int:
    """The index of the model's last word. It has not yet seen what comes after."""
    return next((i for i in reversed(range(len(items))) if is_reply(items[i])), -1)


def last_compaction(items: Sequence[Item]) -> int:
    """The index of the provider's latest summary, which stands for all before it, or -1."""
    for position in reversed(range(len(items))):
        item = items[position]
        if isinstance(item, Text) and item.is_compaction:
            return position
    return -1
