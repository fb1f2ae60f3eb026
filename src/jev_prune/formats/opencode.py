"""OpenCode's `{info, parts}` messages, where one part holds both a call and its result."""

from collections.abc import Iterator
from typing import Any

from jev_prune.formats.parts import Part, each_message, from_url, string
from jev_prune.model.conversation import (
    Address,
    Attachment,
    Call,
    Item,
    Output,
    Text,
    Thinking,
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
            *earlier, last = _steps(message["parts"], index, original)
            for step in (*earlier, _usage(message["info"]), last):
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


def _usage(info: Any) -> list[Item]:
    counts = info.get("tokens") or {}
    cache = counts.get("cache") or {}
    sent = counts.get("input", 0) + cache.get("read", 0) + cache.get("write", 0)
    written = counts.get("output", 0) + counts.get("reasoning", 0)
    usage = Usage(sent, written, cache.get("read", 0), info.get("modelID", ""), _time(info))
    return [usage] if sent else []


def _attachment(part: Any) -> Attachment:
    return Attachment(string(part["mime"]), from_url(part["url"]).data)


def _prompt(parts: list[Any]) -> Iterator[Item]:
    for part in parts:
        match part["type"]:
            case "text" if not part.get("ignored"):
                yield Text("system" if part.get("synthetic") else "user", string(part["text"]))
            # Text files and folders are sent as the synthetic text parts beside them.
            case "file" if part["mime"] not in ("text/plain", "application/x-directory"):
                yield Text("user", "", (_attachment(part),))
            case "compaction":
                yield Text("system", "What did we do so far?")


def _steps(parts: list[Any], index: int, original: bool) -> Iterator[list[Item]]:
    """One list for each request that the message answers; older versions made several."""
    written: list[Item] = []
    outputs: list[Item] = []
    for place, part in enumerate(parts):
        match part["type"]:
            case "step-start" if written:
                yield written + outputs
                written, outputs = [], []
            case "text":
                written.append(Text("assistant", string(part["text"])))
            case "reasoning" if original or "jev_prune" not in (part.get("metadata") or {}):
                sealed = (part.get("metadata") or {}).get("anthropic") or {}
                signature = sealed.get("signature") or sealed.get("redactedData") or ""
                written.append(Thinking(string(part["text"]), signature, at=(index, place)))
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
