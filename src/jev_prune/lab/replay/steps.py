"""A recorded session as the requests that it made."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from jev_prune.model.conversation import Item, Text, Usage, is_reply


@dataclass(slots=True, eq=False)
class Entry:
    """An item with its size and its facts, which are worked out once for all strategies."""

    item: Item
    tokens: int
    """As the provider would count it, `unseen` included."""
    facts: Set[str]
    scale: float = 1.0
    """The provider's tokens for each that we estimate."""
    unseen: int = 0
    """What the provider counted beside it, and no file shows. Shortening it does not free that."""
    names: tuple[str, ...] = ()
    """The distinctive names in a message or a call, which a summary may keep."""


@dataclass(slots=True)
class Step:
    """One request and its reply."""

    sent: list[Entry]
    """What is new in the request."""
    reply: list[Entry]
    usage: Usage
    """As recorded; all zero if the host recorded none."""
    is_cold: bool = False
    """Whether the provider's cache expired in the pause before it."""
    follows_compaction: bool = False
    """Whether the recorded context shrank just before it."""
    needs: list[dict[str, Entry]] = field(default_factory=list)
    """For each call of the reply, its needed facts, and the last entry that held each."""

    @property
    def starts_turn(self) -> bool:
        return any(isinstance(e.item, Text) and e.item.kind == "user" for e in self.sent)


def steps_of(entries: Iterable[Entry]) -> list[Step]:
    """What follows the last reply was never sent, and is left out."""
    steps: list[Step] = []
    sent: list[Entry] = []
    usage = Usage(0)
    for entry in entries:
        if isinstance(entry.item, Usage):
            usage = entry.item
        elif not is_reply(entry.item):
            sent.append(entry)
        elif sent or usage.input or not steps:
            steps.append(Step(sent, [entry], usage))
            sent, usage = [], Usage(0)
        else:
            steps[-1].reply.append(entry)
    return steps
