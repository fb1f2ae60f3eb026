"""A simulated host's context, and a provider that bills for it. Every strategy gets the same."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from itertools import takewhile
from typing import Self

from jev_prune.lab.replay import invented
from jev_prune.lab.replay.assumptions import Assumptions, tariff_of
from jev_prune.lab.replay.script import Script
from jev_prune.lab.replay.steps import Entry, Step
from jev_prune.model import facts
from jev_prune.model.conversation import Conversation, Item, Output, Text, Thinking, Usage


@dataclass(slots=True)
class Tally:
    requests: int = 0
    """Those of the recording. Each summary and each lookup is one more."""
    requests_over_window: int = 0
    summaries: int = 0
    prunes: int = 0
    steps_folded: int = 0
    facts: int = 0
    facts_lost: int = 0
    lookups: int = 0
    user_messages: int = 0
    user_messages_lost: int = 0
    thinking_dropped: int = 0
    cache_reads: int = 0
    cache_writes: int = 0
    output_tokens: int = 0
    """Of summaries and lookups. The recorded replies are the same under every strategy."""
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


Strategy = Callable[["Context"], None]
"""Called before each request. It may shrink the context with `show` and `summarise`."""


class Context:
    """What the model can still see of one script, under one strategy."""

    def __init__(self, script: Script, assumed: Assumptions) -> None:
        self.script, self.assumed, self.tariff = script, assumed, tariff_of(script, assumed)
        self.entries: list[Entry] = []
        self.size = script.overhead
        self.output_size = 0
        """The part of `size` that is tool output."""
        self.time = 0.0
        self.tally = Tally()
        self._shown: set[str] = set()
        self._cached = 0
        self._counts: dict[Entry, Usage] = {}
        """What this provider counted, by the first entry of each reply."""
        self._addressed: dict[Entry, Item] = {}

    def play(self, strategy: Strategy) -> Run:
        keeps_thinking = facts.of(self.script.model).keeps_thinking
        sizes = []
        for step in self.script.steps:
            self.time = step.usage.time
            if step.is_cold:
                self._cached = 0
            if step.starts_turn and not keeps_thinking:
                self._discard_thinking()
            self._append(step.sent)
            count = self._request(strategy)
            sizes.append(self.size)
            self.tally.requests += 1
            self.tally.requests_over_window += self.size > self.assumed.window
            count = self._meet_needs(step, count, strategy)
            self._counts[step.reply[0]] = replace(count, output=step.usage.output)
            self._append(step.reply)
        self._count_user_messages()
        return Run(self.tally, sizes)

    # For strategies.

    def counts(self) -> Iterator[Usage]:
        """The provider's, newest first."""
        return reversed(self._counts.values())

    def conversation(self) -> Conversation:
        """As a host would give it. An item's address is the index of its entry."""
        items: list[Item] = []
        for index, entry in enumerate(self.entries):
            if entry in self._counts:
                items.append(self._counts[entry])
            item = self._addressed.get(entry)
            if item is None or isinstance(item, Usage) or item.at != (index,):
                item = self._addressed[entry] = _at(entry.item, index)
            items.append(item)
        return Conversation(items, model=self.script.model)

    def show(self, items: Iterable[Item]) -> None:
        """Send these from now on: the items of `conversation`, less some, changed, or with more.

        A changed item keeps its address, and a new one has none.
        """
        entries: list[Entry] = []
        counts: dict[Entry, Usage] = {}
        count = None
        for item in items:
            if isinstance(item, Usage):
                count = item
                continue
            old = self.entries[item.at[0]] if item.at else None
            is_same = old is not None and self._addressed[old] is item
            entries.append(old if old and is_same else self.script.entry(item, old))
            if count:
                counts[entries[-1]], count = count, None
        if entries != self.entries:
            self.tally.prunes += 1
            self._edit(entries, counts)

    def summarise(self) -> None:
        """Replaces all but the system prompt and the newest whole steps."""
        prompt, start = len(_prompt_of(self.entries)), self._start_of_tail()
        if start <= prompt:
            return
        size = self.assumed.summary_tokens
        self._bill_input()
        self._bill_output(size)
        self.tally.summaries += 1
        summary = invented.summary(self.script, self.entries[prompt:start], size)
        self._edit([*self.entries[:prompt], summary, *self.entries[start:]], {})

    # The host and the agent.

    def _request(self, strategy: Strategy) -> Usage:
        strategy(self)
        return Usage(self.size, 0, self._bill_input(), self.script.model, self.time)

    def _meet_needs(self, step: Step, count: Usage, strategy: Strategy) -> Usage:
        """A call that lacks any of its facts first costs one lookup. Returns the last count."""
        for needs in step.needs:
            missing = needs.keys() - self._shown
            self.tally.facts += len(needs)
            self.tally.facts_lost += len(missing)
            if not missing:
                continue
            self.tally.lookups += 1
            self._bill_output(invented.LOOKUP_OUTPUT)
            fact = max(sorted(missing), key=len)
            call, output = invented.lookup(self.script, self.tally.lookups, fact, needs[fact])
            self._counts[call] = count
            self._append([call, output])
            count = self._request(strategy)
        return count

    def _start_of_tail(self) -> int:
        """The last reply stays whatever its size, since its results are yet to be read."""
        room, start = self.assumed.tail_tokens, len(self.entries)
        for index in reversed(range(len(self.entries))):
            room -= self.entries[index].tokens
            if room < 0 and start < len(self.entries):
                break
            if self.entries[index] in self._counts:
                start = index
        return start if start < len(self.entries) else 0

    def _count_user_messages(self) -> None:
        recorded = {entry for step in self.script.steps for entry in step.sent}
        present = set(self.entries)
        made = (entry.item for entry in present - recorded)
        quoting = [item.text for item in made if isinstance(item, Text) and item.kind == "user"]
        for entry in recorded:
            if words := invented.typed(entry):
                is_kept = entry in present or any(words in text for text in quoting)
                self.tally.user_messages += 1
                self.tally.user_messages_lost += not is_kept

    def _append(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.entries.append(entry)
            self.size += entry.tokens
            self._shown.update(entry.facts)
            if isinstance(entry.item, Output):
                self.output_size += entry.tokens

    def _edit(self, entries: list[Entry], counts: dict[Entry, Usage]) -> None:
        self.tally.thinking_dropped += _thoughts(self.entries) - _thoughts(entries)
        intact = _common_start(self.entries, entries)
        if not self.tariff.partial_cache and len(intact) < len(self.entries):
            intact = _prompt_of(intact)
        self._keep_cached(intact)
        self.entries, self._counts, self._shown = [], counts, set()
        self.size, self.output_size = self.script.overhead, 0
        self._append(entries)

    # The provider.

    def _discard_thinking(self) -> None:
        """Some servers read only the current turn's thinking."""
        if not _thoughts(self.entries):
            return
        left: list[Entry] = []
        counts: dict[Entry, Usage] = {}
        count = None
        for entry in self.entries:
            count = self._counts.get(entry, count)
            if isinstance(entry.item, Thinking):
                self.size -= entry.tokens
                continue
            left.append(entry)
            if count:
                counts[entry], count = count, None
        self._keep_cached(_common_start(self.entries, left))
        self.entries, self._counts = left, counts

    def _keep_cached(self, intact: Iterable[Entry]) -> None:
        size = self.script.overhead + sum(entry.tokens for entry in intact)
        self._cached = max(0, min(self._cached, size))

    def _bill_input(self) -> int:
        """Returns the tokens that were read from the cache."""
        size = max(0, self.size)
        read = min(self._cached, size)
        self.tally.cache_reads += read
        self.tally.cache_writes += size - read
        self.tally.cost += self.tariff.dollars(read, size - read)
        self._cached = size
        return read

    def _bill_output(self, tokens: int) -> None:
        self.tally.output_tokens += tokens
        self.tally.cost += self.tariff.dollars(output=tokens)


def _at(item: Item, index: int) -> Item:
    return item if isinstance(item, Usage) else replace(item, at=(index,))


def _prompt_of(entries: Iterable[Entry]) -> list[Entry]:
    return list(takewhile(lambda e: isinstance(e.item, Text) and e.item.kind == "system", entries))


def _common_start(old: list[Entry], new: list[Entry]) -> list[Entry]:
    pairs = takewhile(lambda pair: pair[0] is pair[1], zip(old, new, strict=False))
    return [entry for entry, _ in pairs]


def _thoughts(entries: Iterable[Entry]) -> int:
    return sum(isinstance(entry.item, Thinking) for entry in entries)
