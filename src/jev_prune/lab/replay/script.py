"""A recorded session as the requests it made, and what each reply took from earlier output."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from jev_prune.lab.training.facts import facts_of
from jev_prune.live import timing
from jev_prune.model import tokens
from jev_prune.model.conversation import Call, Conversation, Item, Output, Thinking, Usage, is_reply

_LARGEST_PROMPT = 50_000
"""The rest of a larger first count is taken for history that the file lacks."""


class Need(NamedTuple):
    """A line or name that a call uses for the first time, and that only tool output had shown."""

    fact: str
    sources: tuple[int, ...]
    """The positions of the outputs that hold it."""


@dataclass(slots=True)
class Step:
    """One request and its reply."""

    sent: range
    """The positions of the items that are new in the request."""
    reply: range
    usage: Usage
    """As recorded; all zero if the host recorded none."""
    unseen: int = 0
    """What the provider counted of this request's growth beyond our estimate of the items."""
    cold: bool = False
    """Whether the provider's cache expired in the pause before it."""
    needs: list[list[Need]] = field(default_factory=list)
    """For each call of the reply that has any."""


@dataclass(slots=True)
class Script:
    model: str
    items: list[Item]
    sizes: list[int]
    steps: list[Step]
    overhead: int
    """The system prompt and tool definitions, where the provider's first count reveals them."""


def script_of(history: Conversation, model: str = "") -> Script:
    """`model` stands in for the recorded one."""
    items: list[Item] = []
    steps: list[Step] = []
    usage, models = Usage(0), Counter([history.model])
    for item in history.items:
        if isinstance(item, Usage):
            usage = item
            models[item.model or history.model] += 1
            continue
        at = len(items)
        if is_reply(item):
            end = steps[-1].reply.stop if steps else 0
            if not steps or end < at or usage.input:
                steps.append(Step(range(end, at), range(at, at), usage))
                usage = Usage(0)
            steps[-1].reply = range(steps[-1].reply.start, at + 1)
        items.append(replace(item, at=(at,)) if isinstance(item, Output | Thinking) else item)
    recorded = models.most_common(1)[0][0]
    sizes = [tokens.of_item(item, recorded) for item in items]
    overhead = _reconcile(steps, sizes)
    if model:
        sizes = [tokens.of_item(item, model) for item in items]
    _note_needs(items, steps)
    return Script(model or recorded, items, sizes, steps, overhead)


def _reconcile(steps: list[Step], sizes: list[int]) -> int:
    """Makes the sizes add up to the recorded counts, and returns the overhead."""
    overhead, last, position = 0, None, 0
    for step in steps:
        if not step.usage.input:
            continue
        estimated = sum(sizes[position : step.sent.stop])
        if last is None:
            overhead = min(max(0, step.usage.input - estimated), _LARGEST_PROMPT)
            step.unseen = max(0, step.usage.input - estimated - overhead)
        # A count that falls far, or changes tokenizer, says nothing about this step's size.
        elif step.usage.model == last.model and step.usage.input > last.input * 0.8:
            step.unseen = step.usage.input - last.input - estimated
        step.cold = last is not None and timing.expired_between(last, step.usage) is True
        last, position = step.usage, step.sent.stop
    return overhead


def _note_needs(items: list[Item], steps: list[Step]) -> None:
    calls = {at: set(_facts(item)) for at, item in enumerate(items) if isinstance(item, Call)}
    unsaid: set[str] = set().union(*calls.values())
    sources: dict[str, list[int]] = {}
    for step in steps:
        for at in step.sent:
            if isinstance(items[at], Output):
                for fact in unsaid.intersection(_facts(items[at])):
                    sources.setdefault(fact, []).append(at)
            else:
                unsaid.difference_update(_facts(items[at]))
        for at in filter(calls.__contains__, step.reply):
            if copied := sorted(fact for fact in calls[at] & unsaid if fact in sources):
                step.needs.append([Need(fact, tuple(sources[fact])) for fact in copied])
            unsaid -= calls[at]
        for at in step.reply:
            if at not in calls:
                unsaid.difference_update(_facts(items[at]))


def _facts(item: Item) -> Iterator[str]:
    if isinstance(item, Call):
        for text in item.strings():
            yield from facts_of(text)
    elif not isinstance(item, Usage | Thinking):
        yield from facts_of(item.text)
