"""The model messages of Vercel's AI SDK, from version 5 on."""

from collections.abc import Iterator
from typing import Literal

from jev_prune.formats import media, parts, seals, structured, usage
from jev_prune.formats.base import Format, listed_tools, with_block, without_block
from jev_prune.formats.parts import Part, dig, optional, string
from jev_prune.model.conversation import (
    CANNOT_SHORTEN,
    Address,
    Attachment,
    Call,
    Item,
    Output,
    Text,
    Usage,
)

APPROVALS = ("tool-approval-request", "tool-approval-response")

_ROLES: dict[str, Literal["user", "assistant"]] = {"user": "user", "assistant": "assistant"}
_OPTIONS = "providerOptions"


def items(message: Part, index: int) -> Iterator[Item]:
    kind: Literal["system", "user", "assistant"] = _ROLES.get(message["role"], "system")
    content = message["content"]
    if not isinstance(content, list | tuple):
        yield Text(kind, string(content))
        return
    blocks = list(map(parts.plain, content))
    if kind == "assistant" and not any(block.get("type") == "reasoning" for block in blocks):
        yield from _bare_seal([message, *blocks], index)
    for number, block in enumerate(blocks):
        at = (index, number)
        match block.get("type"):
            case "tool-call":
                yield Call(optional(block["toolCallId"]), string(block["toolName"]), block["input"])
            case "tool-result":
                output = _result(block, at)
                # The SDK checks the results of a provider's own tools against their schemas.
                output.pin = output.pin or (CANNOT_SHORTEN if kind == "assistant" else "")
                yield output
            case "reasoning":
                yield seals.of_provider_options(block.get(_OPTIONS), string(block["text"]), at)
            case name if name in APPROVALS:
                yield Text("system", parts.as_text(block))
            case _:
                yield Text(kind, *parts.content_of([block]))


def _bare_seal(holders: list[Part], index: int) -> Iterator[Item]:
    """OpenRouter's seal on a reply that shows no reasoning."""
    found = (dig(holder, _OPTIONS, "openrouter", "reasoning_details") for holder in holders)
    if details := next(filter(None, found), None):
        yield seals.of_details(details, "", (index,))


def _result(block: Part, at: Address) -> Output:
    call_id, output = optional(block["toolCallId"]), block["output"]
    match output["type"]:
        case "content":
            return parts.output_of(call_id, output["value"], at)
        case "text" | "json" | "error-text" | "error-json" as kind:
            return Output(call_id, structured.text_of(output["value"]), (), "error" in kind, at)
        case "execution-denied":
            return Output(call_id, optional(output.get("reason")), (), True, at, parts.PERMISSION)
    return Output(call_id, parts.as_text(output), at=at, pin=CANNOT_SHORTEN)


def _replace_output(message: Part, new: Output) -> Part:
    block = parts.plain(message["content"][new.at[1]])
    old = block["output"]
    if old["type"] == "content" or new.attachments:
        listed = old["value"] if old["type"] == "content" else []
        output = {"type": "content", "value": parts.replaced(listed, new, "text", _attach)}
    else:
        output = {"type": "error-text" if "error" in old["type"] else "text", "value": new.text}
    return with_block(message, new.at, block | {"output": old | output})


def _attach(attachment: Attachment) -> Part:
    kind = "image" if media.kind_of(attachment) == "image" else "file"
    if name := media.file_id(attachment):
        return {"type": "image-file-id" if kind == "image" else "file-id", "fileId": name}
    if attachment.is_link:
        return {"type": f"{kind}-url", "url": attachment.data}
    return {"type": "media", "data": attachment.data, "mediaType": attachment.media_type}


def _drop_thinking(message: Part, at: Address) -> Part | None:
    blocks = [seals.without_details(parts.plain(block), _OPTIONS) for block in message["content"]]
    message = seals.without_details(message, _OPTIONS) | {"content": blocks}
    return without_block(message, at) if at[1:] else message


def _tools(body: Part) -> list[Part]:
    if isinstance(tools := body.get("tools"), dict):
        return [tool | {"name": name} for name, tool in tools.items() if isinstance(tool, dict)]
    return listed_tools(body)


def _tool_definition(tool: Part) -> Part:
    named = {key: tool[key] for key in ("name", "description")}
    return {"type": "function", **named, "inputSchema": tool["parameters"]}


def _usage(reply: Part) -> Usage | None:
    counts = reply.get("usage")
    cached = usage.count(counts, "inputTokenDetails", "cacheReadTokens")
    cached = cached or usage.count(counts, "cachedInputTokens")
    sent = usage.count(counts, "inputTokens")
    return usage.counted(sent, usage.count(counts, "outputTokens"), cached)


FORMAT = Format(
    items=items,
    replace_output=_replace_output,
    drop_thinking=_drop_thinking,
    reply_limits=("maxOutputTokens",),
    tools=_tools,
    tool_definition=_tool_definition,
    usage=_usage,
)
