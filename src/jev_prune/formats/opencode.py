"""OpenCode 1's `{info, parts}` messages, where one part holds both a call and its result."""

from collections.abc import Iterator
from typing import Any

from jev_prune.formats import seals
from jev_prune.formats.base import Format
from jev_prune.formats.media import from_url
from jev_prune.formats.opencode2 import usage_of
from jev_prune.formats.parts import Part, each_message, string
from jev_prune.model.conversation import (
    Address,
    Attachment,
    Call,
    Item,
    Output,
    Text,
    Usage,
)

CLEARED = "[Old tool result content cleared]"
"""What OpenCode sends in place of an output that it has pruned itself."""


def read(messages: list[Any], *, original: bool = False) -> list[Item]:
    """With `original`, what OpenCode or our plugin has pruned is read as it first was."""

    def items(message: Part, index: int) -> Iterator[Item]:
        if message["info"]["role"] == "user":
            yield from _prompt(message["parts"])
        elif _is_sent(message):
            info = message["info"]
            *earlier, last = _steps(message, index, original)
            for step in (*earlier, usage_of(info, info.get("modelID", "")), last):
                yield from step

    found = each_message(messages, items)
    # A summary's own count, and those of the messages kept with it, are of the larger context.
    compacted = max((_time(m["info"]) for m in messages if is_summary(m["info"])), default=-1.0)
    return [item for item in found if not isinstance(item, Usage) or item.time > compacted]


def is_summary(info: Any) -> bool:
    return info.get("summary") is True and bool(info.get("finish")) and not info.get("error")


def _is_sent(message: Any) -> bool:
    """A failed reply is left out of requests, unless the user stopped it part of the way."""
    error = message["info"].get("error")
    return not error or (
        error.get("name") == "MessageAbortedError"
        and any(part["type"] not in ("step-start", "reasoning") for part in message["parts"])
    )


def _time(info: Any) -> float:
    return float((info.get("time") or {}).get("created", 0)) / 1000


def _attachment(part: Any) -> Attachment:
    return Attachment(string(part["mime"]), from_url(part["url"]).data)


def _prompt(parts: list[Any]) -> Iterator[Item]:
    for part in parts:
        match part["type"]:
            case "text" if part.get("ignored"):
                pass
            case "text" if part.get("synthetic"):
                yield Text("system", string(part["text"]), is_injected=True)
            case "text":
                yield Text("user", string(part["text"]))
            # Text files and folders are sent as the synthetic text parts beside them.
            case "file" if part["mime"] not in ("text/plain", "application/x-directory"):
                yield Text("user", "", (_attachment(part),))
            case "compaction":
                yield Text("system", "What did we do so far?", is_injected=True)


def _steps(message: Any, index: int, original: bool) -> Iterator[list[Item]]:
    """One list for each request that the message answers; older versions made several."""
    written: list[Item] = []
    outputs: list[Item] = []
    is_compaction = is_summary(message["info"])
    for place, part in enumerate(message["parts"]):
        match part["type"]:
            case "step-start" if written:
                yield written + outputs
                written, outputs = [], []
            case "text":
                written.append(Text("assistant", string(part["text"]), is_compaction=is_compaction))
            case "reasoning" if original or "jev_prune" not in (part.get("metadata") or {}):
                text, at = string(part["text"]), (index, place)
                written.append(seals.of_provider_options(part.get("metadata"), text, at))
            case "tool":
                written.append(
                    Call(
                        string(part["callID"]), string(part["tool"]), part["state"].get("input", {})
                    )
                )
                outputs += _output(part, (index, place), original)
    yield written + outputs


def _output(part: Any, at: Address, original: bool) -> Iterator[Output]:
    state, call = part["state"], string(part["callID"])
    if state["status"] not in ("completed", "error"):
        return
    metadata = state.get("metadata") or {}
    failed = state["status"] == "error"
    if metadata.get("jev_prune") and not original:
        yield Output(call, string(metadata["jev_prune"]["excerpt"]), (), failed, at)
    elif failed:
        partial = metadata.get("output") if metadata.get("interrupted") else None
        text = partial if isinstance(partial, str) else string(state["error"])
        yield Output(call, text, (), True, at)
    elif (state.get("time") or {}).get("compacted") and not original:
        yield Output(call, CLEARED, at=at)
    else:
        attachments = tuple(map(_attachment, state.get("attachments") or ()))
        yield Output(call, string(state["output"]), attachments, at=at)


FORMAT = Format(read=read)
