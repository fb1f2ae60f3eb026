"""A simulated host's context, and a provider that bills for it."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Self

from jev_prune.lab.replay.script import Need, Script, Step
from jev_prune.model import thinking, tokens
from jev_prune.model.conversation import Conversation, Item, Output, Text, Thinking, Usage


@dataclass(frozen=True, slots=True)
class Assumptions:
    window: int
    """The size at which the host compacts."""
    when_full: str = "prune-then-compact"
    """With `ask`, the user chooses Prune whenever it is offered, and otherwise Compact."""
    summary_tokens: int = 5_000
    tail_tokens: int = 6_000
    """The newest part of the history, which the host keeps beside its summary."""
    recall_tokens: int = 1_000
    price: float = 3.0
    """Dollars for a million input tokens."""
    cache_read: float = 0.1
    cache_write: float = 1.25
    partial_cache: bool = True
    """Whether the history before an edit stays cached. If not, only the system prompt does."""
    model: str = ""
    """In place of each session's own."""


@dataclass(slots=True)
class Tally:
    requests: int = 0
    requests_over_window: int = 0
    summaries: int = 0
    prunes: int = 0
    facts: int = 0
    facts_lost: int = 0
    recalls: int = 0
    user_messages: int = 0
    user_messages_lost: int = 0
    thinking_dropped: int = 0
    cache_reads: int = 0
    cache_writes: int = 0
    cost: float = 0.0
    scorer_cost: float = 0.0
    scorer_seconds: float = 0.0

    def __add__(self, other: Self) -> "Tally":
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(slots=True)
class Run:
    tally: Tally = field(default_factory=Tally)
    sizes: list[int] = field(default_factory=list)
    """Of each recorded request."""


class Context:
    """The script's items that the model can still see, by position, in order."""

    def __init__(self, script: Script, assumed: Assumptions) -> None:
        self.script, self.assumed = script, assumed
        self.items: dict[int, Item] = {}
        self.sizes: dict[int, int] = {}
        self.usage: dict[int, Usage] = {}
        """What this provider counted, by the position of the reply."""
        self.tally = Tally()
        self._unseen: dict[int, int] = {}
        """Tokens that belong to no item, such as recalls, by the position they stand before."""
        self._extra = 0
        self._listed = 0
        self._cached = 0

    @property
    def size(self) -> int:
        return self.script.overhead + self._listed + max(self._extra, 0)

    def play(self, manage: "Callable[[Context, Step], None]") -> Run:
        """Runs the script. `manage` may shrink the context before each request."""
        sizes = []
        for step in self.script.steps:
            self._append(step.sent)
            self._add_unseen(step.reply.start, step.unseen)
            if step.cold:
                self._cached = 0
            manage(self, step)
            sizes.append(self.size)
            self.tally.requests += 1
            self.tally.requests_over_window += self.size > self.assumed.window
            cached = self._request()
            for needs in step.needs:
                self._meet(needs, step)
            self.usage[step.reply.start] = Usage(
                self.size, step.usage.output, cached, self.script.model, step.usage.time
            )
            self._append(step.reply)
        played = self.script.steps[-1].reply.stop if self.script.steps else 0
        for at, item in enumerate(self.script.items[:played]):
            if isinstance(item, Text) and item.kind == "user":
                self.tally.user_messages += 1
                self.tally.user_messages_lost += self.items.get(at) != item
        return Run(self.tally, sizes)

    def edit(self, outputs: list[Output], dropped: list[int]) -> None:
        changed = [output.at[0] for output in outputs] + dropped
        if not changed:
            return
        self._invalidate(min(changed))
        self.tally.prunes += 1
        for output in outputs:
            at, size = output.at[0], tokens.of_item(output, self.script.model)
            self._listed += size - self.sizes[at]
            self.items[at], self.sizes[at] = output, size
        for at in dropped:
            self._remove(at)

    def invalidated(self, outputs: list[Output]) -> list[int]:
        """The thinking that must go if these outputs change."""
        recorded = Conversation(self.script.items, model=self.script.model)
        later = thinking.invalidated(recorded, (output.at[0] for output in outputs))
        return [at for at in later if at in self.items]

    def summarise(self, step: Step) -> None:
        """Replaces all but the system prompt and the newest whole steps."""
        window = self.assumed.window
        room, start = min(self.assumed.tail_tokens, window // 8), step.sent.start
        for at in reversed(self.items):
            room -= self.sizes[at]
            # The last reply stays whatever its size, since its results are yet to be read.
            if room < 0 and start < step.sent.start:
                break
            if at in self.usage:
                start = at
        prompt = next((at for at, item in self.items.items() if not _is_system(item)), start)
        doomed = [at for at in self.items if prompt <= at < start]
        if not doomed:
            return
        self._request()
        self.tally.summaries += 1
        self._invalidate(prompt)
        for at in doomed:
            self._remove(at)
        self.usage.clear()
        self._unseen = {at: count for at, count in self._unseen.items() if at > start}
        self._extra = sum(self._unseen.values())
        self._add_unseen(start, min(self.assumed.summary_tokens, window // 10))

    def _add_unseen(self, position: int, count: int) -> None:
        self._unseen[position] = self._unseen.get(position, 0) + count
        self._extra += count

    def _append(self, positions: range) -> None:
        for at in positions:
            self.items[at], self.sizes[at] = self.script.items[at], self.script.sizes[at]
            self._listed += self.sizes[at]

    def _remove(self, at: int) -> None:
        self.tally.thinking_dropped += isinstance(self.items.pop(at), Thinking)
        self._listed -= self.sizes.pop(at)

    def _invalidate(self, position: int) -> None:
        intact = self.script.overhead
        for at, item in self.items.items():
            if at >= position or not (self.assumed.partial_cache or _is_system(item)):
                break
            intact += self.sizes[at] + self._unseen.get(at, 0)
        self._cached = max(0, min(self._cached, intact))

    def _request(self) -> int:
        assumed = self.assumed
        read = min(self._cached, self.size)
        written = self.size - read
        self.tally.cache_reads += read
        self.tally.cache_writes += written
        weighted = read * assumed.cache_read + written * assumed.cache_write
        self.tally.cost += weighted * assumed.price / 1e6
        self._cached = self.size
        return read

    def _meet(self, needs: list[Need], step: Step) -> None:
        """A call that lacks a fact first costs a recall: one more request, and a longer context."""
        lost = sum(not self._shows(need) for need in needs)
        self.tally.facts += len(needs)
        self.tally.facts_lost += lost
        if lost:
            self.tally.recalls += 1
            self._add_unseen(step.reply.start, self.assumed.recall_tokens)
            self._request()

    def _shows(self, need: Need) -> bool:
        for at in reversed(need.sources):
            shown = self.items.get(at)
            if shown is self.script.items[at] or (
                isinstance(shown, Output) and need.fact in shown.text
            ):
                return True
        return False


def _is_system(item: Item) -> bool:
    return isinstance(item, Text) and item.kind == "system"
