"""Ollama's own chat API."""

from collections.abc import Iterator
from typing import Any

from jev_prune.formats import chat, media, parts, unnamed, usage
from jev_prune.formats.base import Format
from jev_prune.formats.parts import Part, optional, string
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


def items(message: Part, index: int) -> Iterator[Item]:
    role, text = string(message["role"]), optional(message.get("content"))
    images = tuple(map(_image, message.get("images") or ()))
    if role == "tool":
        call_id = message.get("tool_call_id") or message.get("tool_name") or message.get("name")
        yield Output(optional(call_id), text, images, at=(index,))
        return
    if role != "assistant":
        yield Text("user" if role == "user" else "system", text, images)
        return
    if thought := message.get("thinking"):
        yield Thinking(string(thought), at=(index,))
    calls = message.get("tool_calls") or ()
    if text or images or not calls:
        yield Text("assistant", text, images)
    for call in map(parts.plain, calls):
        tool = parts.plain(call["function"])
        name = string(tool["name"])
        yield Call(optional(call.get("id")) or name, name, tool.get("arguments") or {})


def _image(image: Any) -> Attachment:
    """Base64, bytes, a path, or the SDK's wrapper for one of those. A path is not opened."""
    value = getattr(image, "value", image)
    return Attachment("image/*", media.encoded(value if isinstance(value, bytes) else str(value)))


def _replace_output(message: Part, new: Output) -> Part:
    rest = {key: value for key, value in message.items() if key != "images"}
    images = {"images": [image.data for image in new.attachments]} if new.attachments else {}
    return rest | {"content": new.text} | images


def _drop_thinking(message: Part, at: Address) -> Part:
    return {key: value for key, value in message.items() if key != "thinking"}


def _usage(reply: Part) -> Usage | None:
    sent = usage.count(reply, "prompt_eval_count")
    return usage.counted(sent, usage.count(reply, "eval_count"), 0)


FORMAT = Format(
    items=items,
    finish=unnamed.with_call_ids,
    replace_output=_replace_output,
    drop_thinking=_drop_thinking,
    reply_limits=("options.num_predict",),
    tools=chat.tools,
    tool_definition=chat.tool_definition,
    usage=_usage,
)
