"""Anthropic Messages."""

from collections.abc import Iterator
from typing import Any, Literal

from jev_prune.formats import parts
from jev_prune.formats.parts import Part, string
from jev_prune.model.conversation import Attachment, Call, Item, Output, Text, Thinking

_ROLES: dict[str, Literal["user", "assistant"]] = {"user": "user", "assistant": "assistant"}


def read(messages: list[Any]) -> list[Item]:
    return parts.each_message(messages, items)


def items(message: Part, index: int) -> Iterator[Item]:
    kind: Literal["system", "user", "assistant"] = _ROLES.get(message["role"], "system")
    content = message["content"]
    if not isinstance(content, list):
        yield Text(kind, string(content))
        return
    for number, block in enumerate(map(parts.plain, content)):
        at = (index, number)
        match block.get("type"):
            case "tool_result":
                failed = bool(block.get("is_error"))
                yield parts.output_of(block["tool_use_id"], block.get("content"), at, failed)
            case "tool_use":
                yield Call(string(block["id"]), string(block["name"]), block.get("input"))
            case "thinking":
                signature = string(block.get("signature") or "")
                yield Thinking(string(block.get("thinking") or ""), signature, len(signature), at)
            case "redacted_thinking":
                yield Thinking("", string(block["data"]), len(block["data"]), at)
            case "compaction" if block.get("content"):
                yield Text("system", string(block["content"]), is_compaction=True)
            case _:
                yield Text(kind, *parts.content_of([block]))


def edit(message: Part, new: Output) -> Part:
    blocks = list(message["content"])
    block = parts.plain(blocks[new.at[1]])
    content = parts.replaced(block.get("content"), new, "text", _attach)
    blocks[new.at[1]] = block | {"content": content}
    return message | {"content": blocks}


def _attach(attachment: Attachment) -> Part:
    if attachment.is_link:
        return {"type": "image", "source": {"type": "url", "url": attachment.data}}
    source = {"type": "base64", "media_type": attachment.media_type, "data": attachment.data}
    is_image = attachment.media_type.startswith("image/")
    return {"type": "image" if is_image else "document", "source": source}
