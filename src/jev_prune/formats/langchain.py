"""LangChain's message objects, whose blocks are its own standard ones or the provider's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
)

from jev_prune.formats import anthropic, chat, media, parts, responses, usage
from jev_prune.formats.base import Format
from jev_prune.formats.parts import Part, dig, optional
from jev_prune.model.conversation import (
    CANNOT_SHORTEN,
    Address,
    Attachment,
    Call,
    Item,
    Output,
    Text,
    Thinking,
    Usage,
)

_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# These repeat what `tool_calls` holds.
_CALLS = (
    "tool_use",
    "tool_call",
    "tool_call_chunk",
    "invalid_tool_call",
    "function_call",
    "custom_tool_call",
)
_SAID = ("text", "refusal", "image", "image_url", "audio", "video", "file")


def _opened(message: Any) -> BaseMessage:
    if isinstance(message, BaseMessage):
        return message
    try:
        return convert_to_messages([message])[0]
    except (ValueError, NotImplementedError):
        raise TypeError(f"LangChain makes no message of this {type(message).__name__}") from None


def _items(message: Any, index: int) -> Iterator[Item]:
    # Cheaper than `isinstance`, which pydantic's classes answer in Python.
    match message.type if message.type != "chat" else message.role:
        case "tool":
            content, failed = _spelled(message.content), message.status == "error"
            yield parts.output_of(message.tool_call_id, content, (index,), failed)
        case "ai" | "AIMessageChunk":
            yield from _reply(message, index)
        case "human" | "HumanMessageChunk" | "user":
            yield Text("user", *parts.content_of(_spelled(message.content)))
        case _:
            yield Text("system", *parts.content_of(_spelled(message.content)))


def _spelled(content: Any) -> Any:
    """The content, with its blocks spelled as the other formats spell them."""
    return content if isinstance(content, str) else list(map(_spelled_block, content))


def _spelled_block(block: str | Part) -> Part:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    source = block.get("base64") or block.get("data") or block.get("url")
    if block.get("type") not in ("image", "audio", "video", "file") or not source:
        return block
    return {"type": "file", "data": source, "mimeType": _media_type(block)}


def _media_type(block: Part) -> str:
    likeliest = "application/pdf" if block["type"] == "file" else f"{block['type']}/*"
    return optional(block.get("mime_type")) or likeliest


def _reply(message: AIMessage, index: int) -> Iterator[Item]:
    if counts := _usage(vars(message)):
        yield counts
    # Routers and some makers keep their thinking beside the content, as in Chat Completions.
    if message.additional_kwargs:
        beside = {key: message.additional_kwargs.get(key) for key in chat.THINKING}
        yield from (i for i in chat.items(beside | {"role": "assistant"}, index) if _is_thought(i))
    if not isinstance(message.content, str):
        for number, block in enumerate(_spelled(message.content)):
            yield from _block(dig(block, "value") or block, (index, number))
    elif message.content or not message.tool_calls:
        yield Text("assistant", message.content)
    for call in (*message.tool_calls, *message.invalid_tool_calls):
        yield Call(optional(call["id"]), optional(call["name"]), call["args"])


def _is_thought(item: Item) -> bool:
    return isinstance(item, Thinking)


def _block(block: Part, at: Address) -> Iterator[Item]:
    kind = str(block.get("type"))
    if kind in _THINKING:
        yield _thinking(block, at)
    elif kind in _SAID:
        yield Text("assistant", *parts.content_of([block]))
    elif kind == "compaction":
        sealed = len(optional(block.get("encrypted_content")))
        summary = optional(block.get("content"))
        yield Text("system", summary, is_compaction=bool(summary or sealed), opaque=sealed)
    elif kind in anthropic.SETTINGS or kind in responses.SETTINGS:
        yield Text("system", parts.as_text(block))
    elif kind not in _CALLS:
        # The work of the provider's own tools. As the agent's words, it would enter the record.
        call_id = f"{kind} {block.get('id') or block.get('tool_use_id') or at}"
        yield Call(call_id, kind, None)
        yield Output(call_id, parts.as_text(block), at=at, pin=CANNOT_SHORTEN)


def _thinking(block: Part, at: Address) -> Thinking:
    fields = block | (block.get("extras") or {}) | (block.get("reasoning_content") or {})
    summary = "\n".join(optional(p.get("text")) for p in parts.objects_in(fields.get("summary")))
    text = optional(fields.get("thinking") or fields.get("reasoning") or fields.get("text"))
    if seal := fields.get("signature") or fields.get("data"):
        return Thinking(text, media.encoded(seal), len(seal), at)
    seal, name = optional(fields.get("encrypted_content")), optional(fields.get("id"))
    found = Thinking(text or summary, seal or name, len(seal), at)
    return replace(found, sealed_by="openai", is_tied=bool(name)) if seal or name else found


def _usage(reply: Part) -> Usage | None:
    counts = reply.get("usage_metadata")
    sent = usage.count(counts, "input_tokens")
    # With the provider's own tools, one request is several rounds, and this is their sum.
    if not sent or dig(reply, "response_metadata", "usage", "server_tool_use"):
        return None
    cached = usage.count(counts, "input_token_details", "cache_read")
    return Usage(sent, usage.count(counts, "output_tokens"), cached)


def _replace_output(message: ToolMessage, new: Output) -> ToolMessage:
    content = parts.replaced(message.content, new, "text", attach)
    return message.model_copy(update={"content": content})


def attach(attachment: Attachment) -> Part:
    kind = media.kind_of(attachment)
    block = {"type": kind if kind in ("image", "audio", "video") else "file"}
    if name := media.file_id(attachment):
        return block | {"file_id": name}
    source = "url" if attachment.is_link else "base64"
    return block | {source: attachment.data, "mime_type": attachment.media_type}


def _drop_thinking(message: AIMessage, at: Address) -> AIMessage | None:
    if len(at) > 1:
        blocks = [block for number, block in enumerate(message.content) if number != at[1]]
        rest = message.model_copy(update={"content": blocks})
    else:
        beside = {k: v for k, v in message.additional_kwargs.items() if k not in chat.THINKING}
        rest = message.model_copy(update={"additional_kwargs": beside})
    return rest if rest.content or rest.tool_calls or rest.invalid_tool_calls else None


FORMAT = Format(
    opened=_opened,
    items=_items,
    replace_output=_replace_output,
    drop_thinking=_drop_thinking,
    record=HumanMessage,
    usage=_usage,
)
