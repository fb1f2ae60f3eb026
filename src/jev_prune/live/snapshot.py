"""A host's account of one session at one moment."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from jev_prune import formats
from jev_prune.errors import InputError
from jev_prune.formats.parts import as_text
from jev_prune.live.recallable import way_to_recall
from jev_prune.model.conversation import (
    Conversation,
    Item,
    Output,
    Text,
    Usage,
    is_reply,
    seen_until,
)
from jev_prune.pruning.markers import VIA_SHELL, VIA_TOOL

T = TypeVar("T")


@dataclass(slots=True)
class Snapshot:
    """docs/bridge.md explains the fields."""

    host: str
    session: str
    conversation: Conversation
    """The whole next request, pending input included."""
    window: int
    limit: int = 0
    reserve: int = 0
    overhead: int = 0
    parent: str = ""
    via: str | None = VIA_TOOL
    """None if the model has no way to recall."""
    time: float = field(default_factory=time.time)
    fold: str = ""
    messages: Sequence[Any] = ()
    """The host's own, which the undo of a written fold gives back."""
    project: str = ""
    is_name_guessed: bool = False
    """Whether other people's conversations may have the same `session`, by opening alike."""
    may_inherit: bool = True
    """Whether excerpts in the history make this a fork of the session that they came from."""


def from_json(request: Mapping[str, Any]) -> Snapshot:
    conversation = formats.read(request.get("messages"), required(request, "format"))
    conversation.model = optional(request, "model", str, conversation.model)
    items = conversation.items
    items[:0] = [Text("system", as_text(request[k])) for k in ("system", "tools") if request.get(k)]
    if usage := optional(request, "usage", dict, {}):
        counts = _count(usage, "input"), _count(usage, "output"), _count(usage, "cached")
        model = optional(usage, "model", str, conversation.model)
        add_usage(items, Usage(*counts, model, _count(usage, "time")))
    items += [Text("user", as_text(text)) for text in optional(request, "pending", list, [])]
    if pins := optional(request, "pins", dict, {}):
        for item in items:
            if isinstance(item, Output):
                item.pin = item.pin or str(pins.get(item.call_id, ""))
    fold = optional(request, "fold", str, "")
    if fold not in ("", "projected", "written"):
        raise InputError('fold must be "projected" or "written"')
    return Snapshot(
        required(request, "host"),
        required(request, "session"),
        conversation,
        window=_count(request, "window"),
        limit=_count(request, "limit"),
        reserve=_count(request, "reserve"),
        overhead=_count(request, "overhead"),
        parent=optional(request, "parent", str, ""),
        via=_way_to_recall(request),
        fold=fold,
        messages=_restorable(request) if fold == "written" else (),
        project=optional(request, "project", str, ""),
    )


def _way_to_recall(request: Mapping[str, Any]) -> str | None:
    via = optional(request, "via", str, VIA_TOOL)
    if via not in (VIA_TOOL, VIA_SHELL):
        raise InputError(f"via must be {VIA_TOOL!r} or {VIA_SHELL!r}")
    if request.get("tool_names") is None:
        return via
    names = [str(name) for name in optional(request, "tool_names", list, [])]
    if optional(request, "recall_name", str, VIA_TOOL) in names:
        return VIA_TOOL
    return way_to_recall(names, "", optional(request, "shell_recall", bool, False))


def _restorable(request: Mapping[str, Any]) -> list[Any]:
    return formats.get(request["format"]).restorable(formats.messages_of(request["messages"]))


def add_usage(items: list[Item], usage: Usage) -> None:
    """Put the provider's count for the last reply in its place, just before that reply."""
    position = seen_until(items)
    if position < 0 or not usage.input:
        return
    while position > 0 and is_reply(items[position - 1]):
        position -= 1
    items.insert(position, usage)


def required(request: Mapping[str, Any], key: str) -> str:
    if value := optional(request, key, str, ""):
        return value
    raise InputError(f"the request lacks {key!r}")


def optional(request: Mapping[str, Any], key: str, kind: type[T], default: T) -> T:
    value = request.get(key)
    if value is None:
        return default
    if not isinstance(value, kind):
        raise InputError(f"{key!r} must be a {kind.__name__}, not {type(value).__name__}")
    return value


def _count(request: Mapping[str, Any], key: str) -> int:
    value = request.get(key) or 0
    if not (isinstance(value, int | float) and 0 <= value < 1e15):
        raise InputError(f"{key!r} must be a number, zero or more")
    return int(value)
