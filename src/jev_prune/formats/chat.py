"""OpenAI Chat Completions."""

from collections.abc import Iterator
from typing import Any

from jev_prune.formats import parts
from jev_prune.formats.parts import Part, string
from jev_prune.model.conversation import Attachment, Call, Item, Output, Text, Thinking


def read(messages: list[Any]) -> list[Item]:
    return parts.each_message(messages, items)


def items(message: Part, index: int) -> Iterator[Item]:
    role, content = string(message["role"]), message.get("content")
    if role == "tool":
        yield parts.output_of(message["tool_call_id"], content, (index,))
    elif role == "assistant":
        if reasoning := message.get("reasoning_content"):
            yield Thinking(parts.as_text(reasoning), at=(index,))
        calls = message.get("tool_calls") or []
        if content or not calls:
            yield Text("assistant", *parts.content_of(content))
        for call in map(parts.plain, calls):
            tool = call.get("custom") or call["function"]
            arguments = parts.arguments_of(tool.get("arguments", tool.get("input")))
            yield Call(string(call["id"]), string(tool["name"]), arguments)
    else:
        yield Text("user" if role == "user" else "system", *parts.content_of(content))


def edit(message: Part, new: Output) -> Part:
    return message | {"content": parts.replaced(message.get("content"), new, "text", _attach)}


def _attach(attachment: Attachment) -> Part:
    url = parts.to_url(attachment)
    if attachment.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": "attachment", "file_data": url}}
