"""Pi's message objects, which OpenClaw uses too."""

from collections.abc import Iterator
from typing import Any

from jev_prune.formats.parts import Part, as_text, content_of, each_message, output_of, string
from jev_prune.model.conversation import Call, Item, Text, Thinking, Usage


def read(messages: list[Any]) -> list[Item]:
    found = each_message(messages, items)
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
        case "bashExecution":
            yield Text("user", f"Ran `{message['command']}`\n{message['output']}")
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
                seal = block.get("thinkingSignature") or ""
                claude = message.get("api") == "anthropic-messages" or "claude" in model
                text = string(block.get("thinking") or "")
                hidden = block.get("redacted") or not (claude and text)
                yield Thinking(
                    text, seal if claude else "", len(seal) if hidden else 0, (index, place)
                )
