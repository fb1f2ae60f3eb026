"""Pi's message objects, which OpenClaw uses too."""

from collections.abc import Iterator
from typing import Any

from jev_prune.formats.base import Format
from jev_prune.formats.parts import (
    Part,
    as_text,
    content_of,
    dig,
    each_message,
    optional,
    output_of,
    replaced,
    string,
)
from jev_prune.model import facts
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

_FIXED_ROLES = ("bashExecution", "compactionSummary", "branchSummary")
# For Chat servers, Pi keeps in place of a seal the name of the field that the text came in.
_FIELD_NAMES = ("reasoning_content", "reasoning", "reasoning_text")


def read(messages: list[Any]) -> list[Item]:
    found = each_message(messages, items)
    for item in found:
        # Pi cannot edit these entries, so they get no address and are never folded.
        if isinstance(item, Text) and dig(messages[item.at[0]], "role") in _FIXED_ROLES:
            item.at = ()
    # Messages kept through a compaction still carry the counts of the larger context.
    summaries = (message for message in messages if message["role"] == "compactionSummary")
    compacted = max(map(_time, summaries), default=0.0)
    return [item for item in found if not isinstance(item, Usage) or item.time >= compacted]


def items(message: Part, index: int) -> Iterator[Item]:
    match message["role"]:
        case _ if message.get("excludeFromContext") or message.get("provider") == "openclaw":
            pass  # Shown to the user only.
        case "assistant":
            yield from _reply(message, index)
        case "toolResult":
            failed = bool(message.get("isError"))
            yield output_of(message["toolCallId"], message.get("content"), (index,), failed)
        case "user":
            yield Text("user", *content_of(message.get("content")))
        case "custom" if message.get("customType") == "jev-prune":  # A fold's record.
            yield Text("user", *content_of(message.get("content")))
        case "custom":
            yield Text("system", *content_of(message.get("content")), is_injected=True)
        case "bashExecution":
            ran = f"Ran `{message['command']}`\n{message['output']}"
            yield Text("user", ran, is_injected=True)
        case "compactionSummary" | "branchSummary":
            yield Text("system", string(message["summary"]))
        case _:  # Extensions add roles of their own, and what they say must not go missing.
            yield _instructions(message)


def _time(message: Any) -> float:
    milliseconds = message.get("timestamp")
    return milliseconds / 1000 if isinstance(milliseconds, int | float) else 0.0


def _instructions(message: Any) -> Text:
    text, attachments = content_of(message.get("content"))
    sections = (message.get("sections") or {}).values()
    tools = map(as_text, message.get("toolsAdded") or ())
    whole = "\n".join(filter(None, [text, *sections, *tools]))
    return Text("system", whole, attachments, is_setup=message["role"] == "system")


def _reply(message: Any, index: int) -> Iterator[Item]:
    if message.get("stopReason") in ("error", "aborted"):
        return  # Pi stores a broken reply but never sends it.
    model = string(message.get("model") or "")
    usage = message.get("usage") or {}
    cached = usage.get("cacheRead") or 0
    sent = (usage.get("input") or 0) + cached + (usage.get("cacheWrite") or 0)
    if sent:
        yield Usage(sent, usage.get("output") or 0, cached, model, _time(message))
    content = message.get("content") or []
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    for place, block in enumerate(content):
        match block["type"]:
            case "text":
                yield Text("assistant", string(block["text"]))
            case "toolCall":
                yield Call(string(block["id"]), string(block["name"]), block.get("arguments", {}))
            case "thinking":
                yield _thinking(block, message, (index, place))


def _thinking(block: Part, message: Part, at: Address) -> Thinking:
    text, seal = optional(block.get("thinking")), optional(block.get("thinkingSignature"))
    if seal in _FIELD_NAMES:
        return Thinking(text, at=at)
    maker = facts.of(message.get("model") or "").maker
    if maker == "anthropic" or message.get("api") == "anthropic-messages":
        return Thinking(text, seal, len(seal) if block.get("redacted") or not text else 0, at)
    # For OpenAI the seal is the whole reasoning item, with its id.
    return Thinking(text, seal, len(seal), at, maker or "other", is_tied=maker == "openai")


def _replace_output(message: Part, new: Output) -> Part:
    return message | {"content": replaced(message.get("content") or [], new, "text", _attach)}


def _attach(attachment: Attachment) -> Part:
    return {"type": "image", "mimeType": attachment.media_type, "data": attachment.data}


def _record(text: str) -> Part:
    return {"role": "user", "content": [{"type": "text", "text": text}], "timestamp": 0}


FORMAT = Format(read=read, replace_output=_replace_output, record=_record)
