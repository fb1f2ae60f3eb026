"""OpenAI Responses."""

from collections.abc import Iterator
from typing import Any

from jev_prune.formats import parts
from jev_prune.formats.parts import Part, string
from jev_prune.model.conversation import Attachment, Call, Item, Output, Text, Thinking


def read(messages: list[Any]) -> list[Item]:
    return parts.each_message(messages, items)


def items(item: Part, index: int) -> Iterator[Item]:
    match string(item.get("type", "message")):
        case "message":
            text, attachments = parts.content_of(item.get("content"))
            role = item["role"]
            yield Text(role if role in ("user", "assistant") else "system", text, attachments)
        case "function_call":
            arguments = parts.arguments_of(item.get("arguments"))
            yield Call(string(item["call_id"]), string(item["name"]), arguments)
        case "custom_tool_call":
            yield Call(string(item["call_id"]), string(item["name"]), item.get("input"))
        case "local_shell_call":
            yield Call(string(item["call_id"]), "shell", item.get("action"))
        case "function_call_output" | "custom_tool_call_output" | "local_shell_call_output":
            yield parts.output_of(item.get("call_id") or item["id"], item.get("output"), (index,))
        case "compaction" | "compaction_summary":
            sealed = len(item.get("encrypted_content") or "")
            yield Text("system", "", is_compaction=True, opaque=sealed)
        case "reasoning":
            summary = "\n".join(string(parts.plain(s)["text"]) for s in item.get("summary") or [])
            seal, name = string(item.get("encrypted_content") or ""), string(item.get("id") or "")
            yield Thinking(summary, seal or name, len(seal), (index,), is_tied=bool(name))
        case kind:
            # Tool definitions, and the calls that the provider runs itself.
            yield Text("assistant" if kind.endswith("_call") else "system", parts.as_text(item))


def edit(item: Part, new: Output) -> Part:
    return item | {"output": parts.replaced(item.get("output"), new, "input_text", _attach)}


def _attach(attachment: Attachment) -> Part:
    url = parts.to_url(attachment)
    if attachment.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": url}
    return {"type": "input_file", "filename": "attachment", "file_data": url}
