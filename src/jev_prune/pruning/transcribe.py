"""A unit as text: whole for the archive, and in one line for the record."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from jev_prune.formats.parts import as_text
from jev_prune.model.conversation import Attachment, Call, Item, Output, Text
from jev_prune.pruning import frames
from jev_prune.pruning.ratings import Exchange
from jev_prune.pruning.record import inline, opening

_AUTHORS = {"assistant": "Assistant", "user": "User", "system": "Host"}
_CALLS_IN_A_LINE = 6
_TARGET = 90
_TOOL_NAME = 64
_GOING_THERE = re.compile(r"\Acd \S{25,} && ")
"""A long folder would leave no room for what the command did."""


def whole(items: Sequence[Item], exchanges: Sequence[Exchange]) -> Output:
    """All but the thinking, which a model must not be sent as text. Nothing is escaped."""
    by_call = iter(sorted(exchanges, key=lambda exchange: exchange.call_position or 0))
    sections: list[str] = []
    attachments: list[Attachment] = []
    for item in items:
        if isinstance(item, Text) and (item.text or item.attachments):
            sections.append(f"{_AUTHORS[item.kind]}:\n{item.text}")
            attachments += item.attachments
        elif isinstance(item, Call):
            exchange = next(by_call)
            sections.append("\n".join([f"Call: {item.name}", *_arguments("", item.arguments)]))
            sections.append(f"Result ({frames.outcome_of(exchange)}):\n{exchange.output.text}")
            attachments += exchange.output.attachments
    return Output("step", "\n\n".join(sections), tuple(attachments))


def line(exchanges: Sequence[Exchange]) -> str:
    """Each call's tool, target and outcome. Calls that went wrong are the last to be left out."""
    described = [(_call(exchange), frames.outcome_of(exchange)) for exchange in exchanges]
    if len(described) > _CALLS_IN_A_LINE:
        described.sort(key=lambda each: each[1] == "ok")
    shown = [f"{call}: {outcome}" for call, outcome in described[:_CALLS_IN_A_LINE]]
    if more := len(described) - len(shown):
        shown.append(f"and {more} more")
    return "; ".join(shown)


def _arguments(name: str, value: Any) -> Iterator[str]:
    """One leaf at a time, so that a file's text reads as it was written."""
    pending = [(name, value)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict | list) and value:
            members = value.items() if isinstance(value, dict) else enumerate(value)
            prefix = f"{name}." if name else ""
            pending += reversed([(f"{prefix}{key}", member) for key, member in members])
        elif not name:
            yield as_text(value)
        else:
            text = as_text(value)
            yield f"{name}:\n{text}" if "\n" in text else f"{name}: {text}"


def _call(exchange: Exchange) -> str:
    action, call = exchange.action, exchange.call
    is_plain = call.name.replace("-", "_").isidentifier() and len(call.name) <= _TOOL_NAME
    tool = call.name if is_plain else inline(call.name[:_TOOL_NAME])
    if action.kind == "search" and not action.command:
        target = opening(" ".join(call.strings()), _TARGET)
    elif paths := action.edits or (() if action.command else action.paths):
        target = " ".join(map(_end_of, paths[:3])) + (" …" if paths[3:] else "")
    else:
        command = _GOING_THERE.sub("", action.command)
        target = opening(command or next(call.strings(), ""), _TARGET)
    return f"{tool} {inline(target)}" if target else tool


def _end_of(path: str) -> str:
    return path if len(path) <= _TARGET else f"…{path[-_TARGET:]}"
