"""A host's account of one session at one moment."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from jev_prune import formats
from jev_prune.errors import InputError
from jev_prune.formats.parts import as_text
from jev_prune.model.conversation import (
    Conversation,
    Item,
    Output,
    Text,
    Usage,
    is_reply,
    seen_until,
)
from jev_prune.pruning.excerpt import VIA_SHELL, VIA_TOOL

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
    via: str = VIA_TOOL
    time: float = field(default_factory=time.time)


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
    via = optional(request, "via", str, VIA_TOOL)
    if via not in (VIA_TOOL, VIA_SHELL):
        raise InputError(f"via must be {VIA_TOOL!r} or {VIA_SHELL!r}")
    return Snapshot(
        required(request, "host"),
        required(request, "session"),
        conversation,
        window=_count(request, "window"),
        limit=_count(request, "limit"),
        reserve=_count(request, "reserve"),
        overhead=_count(request, "overhead"),
        parent=optional(request, "parent", str, ""),
        via=via,
    )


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
