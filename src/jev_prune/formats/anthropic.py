"""Anthropic Messages."""

from collections.abc import Iterator
from typing import Literal

from jev_prune.formats import media, parts, structured, usage
from jev_prune.formats.base import Format, with_block
from jev_prune.formats.parts import Part, dig, optional, string
from jev_prune.model.conversation import (
    CANNOT_SHORTEN,
    Address,
    Attachment,
    Call,
    Item,
    Output,
    Text,
    Thinking,
)

CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
SETTINGS = ("tool_addition", "tool_removal", "mcp_tool_listing", "fallback", "container_upload")
"""Blocks that change what the model has to work with, and so must outlast a fold."""

_ROLES: dict[str, Literal["user", "assistant"]] = {"user": "user", "assistant": "assistant"}
# Where the results of the provider's own tools have their text, by the type of their content.
_TEXT_FIELDS = {
    "code_execution_result": ("stdout", "stderr"),
    "bash_code_execution_result": ("stdout", "stderr"),
    "text_editor_code_execution_view_result": ("content",),
}


def items(message: Part, index: int) -> Iterator[Item]:
    kind: Literal["system", "user", "assistant"] = _ROLES.get(message["role"], "system")
    content = message["content"]
    if not isinstance(content, list | tuple):
        yield Text(kind, string(content))
        return
    for number, block in enumerate(map(parts.plain, content)):
        at = (index, number)
        match block.get("type"):
            case "tool_result" | "mcp_tool_result":
                failed = bool(block.get("is_error"))
                yield parts.output_of(block["tool_use_id"], block.get("content"), at, failed)
            case name if name in CALLS:
                yield Call(optional(block["id"]), string(block["name"]), block.get("input"))
            case "thinking":
                signature = optional(block.get("signature"))
                yield Thinking(optional(block.get("thinking")), signature, len(signature), at)
            case "redacted_thinking":
                yield Thinking("", string(block["data"]), len(block["data"]), at)
            case "compaction":
                summary = optional(block.get("content"))  # Null if the compaction failed.
                yield Text("system", summary, is_compaction=bool(summary))
            case name if name in SETTINGS:
                yield Text("system", parts.as_text(block))
            case str(name) if name.endswith("_tool_result"):
                yield _server_result(block, at)
            case _:
                yield Text(kind, *parts.content_of([block]))


def _server_result(block: Part, at: Address) -> Output:
    call_id, content = string(block["tool_use_id"]), block.get("content")
    kind = str(dig(content, "type"))
    if kind == "web_fetch_result":
        document = parts.plain(dig(content, "content"))
        # Its title stays where it is.
        return parts.output_of(call_id, [document | {"title": None, "context": None}], at)
    failed = kind.endswith("_error") or bool(dig(content, "return_code"))
    if dig(content, "file_type") in ("image", "pdf"):
        media_type = "application/pdf" if dig(content, "file_type") == "pdf" else "image/*"
        viewed = Attachment(media_type, string(dig(content, "content")))
        return Output(call_id, "", (viewed,), failed, at, CANNOT_SHORTEN)
    if kind in _TEXT_FIELDS:
        text = structured.text_in(parts.plain(content), _TEXT_FIELDS[kind])
        return Output(call_id, text, (), failed, at)
    entries = parts.objects_in(content if isinstance(content, list | tuple) else [content])
    shown = [{k: v for k, v in e.items() if not k.startswith("encrypted_")} for e in entries]
    sealed = sum(len(v or "") for e in entries for k, v in e.items() if k.startswith("encrypted_"))
    pin = parts.LOADS_TOOLS if block["type"] == "tool_search_tool_result" else CANNOT_SHORTEN
    return Output(call_id, structured.text_of(shown), (), failed, at, pin, sealed)


def _replace_output(message: Part, new: Output) -> Part:
    block = parts.plain(message["content"][new.at[1]])
    old = block.get("content")
    content: object
    if block["type"] in ("tool_result", "mcp_tool_result"):
        content = parts.replaced(old, new, "text", _attach)
    elif (old := parts.plain(old))["type"] == "web_fetch_result":
        source = {"type": "text", "media_type": "text/plain", "data": new.text}
        if new.attachments:
            source = _attach(new.attachments[0])["source"]
        content = old | {"content": parts.plain(old["content"]) | {"source": source}}
    else:
        content = structured.with_text(old, _TEXT_FIELDS[old["type"]], new.text)
    return with_block(message, new.at, block | {"content": content})


def _attach(attachment: Attachment) -> Part:
    if name := media.file_id(attachment):
        source = {"type": "file", "file_id": name}
    elif attachment.is_link:
        source = {"type": "url", "url": attachment.data}
    else:
        source = {"type": "base64", "media_type": attachment.media_type, "data": attachment.data}
    is_image = media.kind_of(attachment) == "image"
    return {"type": "image" if is_image else "document", "source": source}


def _tool_definition(tool: Part) -> Part:
    named = {key: tool[key] for key in ("name", "description")}
    return named | {"input_schema": tool["parameters"]}


FORMAT = Format(
    items=items,
    replace_output=_replace_output,
    reply_limits=("max_tokens",),
    tool_definition=_tool_definition,
    usage=usage.of_reply,
)
