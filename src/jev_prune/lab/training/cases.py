"""Cutting a recorded session short, and finding what the agent went on to copy from before."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from jev_prune.lab.training.facts import facts_of, facts_of_line, readable, undecorated
from jev_prune.model.conversation import Call, Conversation, Output, Text

HORIZON = 60
"""The number of later calls that count."""


class Source(NamedTuple):
    """A line of output that holds a fact."""

    position: int
    offset: int
    """Of the fact, in the output's text."""
    line: str


@dataclass(slots=True)
class Case:
    conversation: Conversation
    """Up to the cut, which follows an output."""
    size: int
    """In characters."""
    needs: list[set[str]]
    """For each later call, the facts in it that only output from before the cut had shown."""
    uses: list[set[str]]
    """The same, but with the facts that newer output or the user showed again in between."""
    sources: dict[str, list[Source]]


def cases_of(conversation: Conversation, first: int, gap: Callable[[int], int]) -> Iterator[Case]:
    """Cut after `first` characters, and then each time `gap(size)` more have passed."""
    items = _in_pairs(conversation)
    texts = list(map(readable, items))
    if sum(map(len, texts)) < first:
        return
    facts = list(map(facts_of, texts))
    copied = set[str]().union(*(f for i, f in zip(items, facts, strict=True) if type(i) is Call))
    sources: dict[str, list[Source]] = defaultdict(list)
    said: set[str] = set()
    size, due = 0, first
    for position, item in enumerate(items):
        size += len(texts[position])
        if not isinstance(item, Output):
            said |= facts[position]
            continue
        if wanted := facts[position] & copied - said:
            for fact, source in _sources(item.text, position, wanted):
                sources[fact].append(source)
        if size >= due:
            due, cut = size + gap(size), position + 1
            needs, uses = _later(zip(items[cut:], facts[cut:], strict=True), sources.keys() - said)
            before = Conversation(list(items[:cut]), conversation.format, conversation.model)
            held = {fact: sources[fact].copy() for use in uses for fact in use}
            yield Case(before, size, needs, uses, held)


def _in_pairs(conversation: Conversation) -> list[Text | Call | Output]:
    """The words and the answered calls, each call with its output straight after it."""
    waiting: dict[str, list[Text | Call | Output]] = {}
    groups: list[list[Text | Call | Output]] = []
    for item in conversation.items:
        if isinstance(item, Text):
            groups.append([Text(item.kind, item.text)])
        elif isinstance(item, Call):
            groups.append([item])
            waiting[item.id] = groups[-1]
        elif isinstance(item, Output) and item.call_id in waiting:
            group = waiting.pop(item.call_id)
            group.append(Output(item.call_id, item.text, (), item.is_error))
    return [item for group in groups if not isinstance(group[-1], Call) for item in group]


def _sources(text: str, position: int, wanted: set[str]) -> Iterator[tuple[str, Source]]:
    offset = 0
    for line in text.split("\n"):
        plain = undecorated(line)
        for fact in sorted(wanted.intersection(facts_of_line(plain))):
            yield fact, Source(position, offset + line.find(fact), plain)
        offset += len(line) + 1


def _later(
    future: Iterator[tuple[Text | Call | Output, set[str]]], old: set[str]
) -> tuple[list[set[str]], list[set[str]]]:
    needs: list[set[str]] = []
    uses: list[set[str]] = []
    shown_again: set[str] = set()
    for item, facts in future:
        if isinstance(item, Call):
            uses.append(facts & old)
            needs.append(uses[-1] - shown_again)
            if len(uses) == HORIZON:
                break
        elif isinstance(item, Output) or item.kind != "assistant":
            shown_again |= facts & old
    return needs, uses
