"""Amazon Bedrock's Converse, whose blocks have no type but their one key."""

import base64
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
    Usage,
)

_MEDIA = ("image", "video", "audio", "document")
_SETTINGS = ("toolAddition", "toolRemoval")
_WORDS = ("text", "guardContent", "citationsContent", "searchResult")
BLOCKS = ("toolUse", "toolResult", "reasoningContent", "cachePoint", *_WORDS, *_MEDIA, *_SETTINGS)

_ROLES: dict[str, Literal["user", "assistant"]] = {"user": "user", "assistant": "assistant"}
_TEXT_DOCUMENTS = ("txt", "md", "csv", "html")


def items(message: Part, index: int) -> Iterator[Item]:
    kind: Literal["system", "user", "assistant"] = _ROLES.get(message["role"], "system")
    for number, block in enumerate(map(parts.plain, message["content"])):
        at = (index, number)
        match block:
            case {"toolUse": call}:
                yield Call(optional(call["toolUseId"]), string(call["name"]), call.get("input"))
            case {"toolResult": result}:
                yield _result(result, at)
            case {"reasoningContent": thought}:
                sealed = dig(thought, "reasoningText", "signature") or thought.get(
                    "redactedContent"
                )
                seal = media.encoded(sealed or "")
                yield Thinking(optional(dig(thought, "reasoningText", "text")), seal, len(seal), at)
            case {"cachePoint": _}:
                pass
            case _ if any(key in block for key in _SETTINGS):
                yield Text("system", parts.as_text(block))
            case _:
                text, attachments = _content(block) or (parts.as_text(block), ())
                yield Text(kind, text, attachments)


def _result(result: Part, at: Address) -> Output:
    texts: list[str] = []
    attachments: list[Attachment] = []
    pin = CANNOT_SHORTEN if result.get("type") else ""  # Only the provider's own tools have one.
    for block in map(parts.plain, result["content"]):
        known = _content(block)
        text, attached = known or (parts.as_text(block), ())
        texts += [] if attached else [text]
        attachments += attached
        if any(dig(value, "citations", "enabled") for value in block.values()):
            pin = parts.CITED
        elif not known:
            pin = pin or CANNOT_SHORTEN
    call_id, failed = optional(result["toolUseId"]), result.get("status") == "error"
    return Output(call_id, "\n".join(texts), tuple(attachments), failed, at, pin)


def _content(block: Part) -> tuple[str, tuple[Attachment, ...]] | None:
    match block:
        case {"text": text} | {"guardContent": {"text": {"text": text}}}:
            return string(text), ()
        case {"json": value}:
            return structured.text_of(value), ()
        case {"guardContent": {"image": image}}:
            return _content({"image": image})
        case {"citationsContent": cited}:
            return _lines(cited), ()
        case {"searchResult": found}:
            return f"{found.get('title')}\n{found.get('source')}\n{_lines(found)}", ()
        case {"document": {"source": {"text": _} | {"content": _} as source} as document}:
            return f"{document.get('name')}\n{source.get('text') or _lines(source)}", ()
    for kind in _MEDIA:
        if held := block.get(kind):
            data = held["source"].get("bytes") or dig(held, "source", "s3Location", "uri") or ""
            return "", (Attachment(_media_type(kind, held.get("format")), media.encoded(data)),)
    return None


def _lines(holder: Part) -> str:
    return "\n".join(optional(part.get("text")) for part in parts.objects_in(holder.get("content")))


def _media_type(kind: str, format: str | None) -> str:
    if kind == "document":
        kind = "text" if format in _TEXT_DOCUMENTS else "application"
    return f"{kind}/{format or '*'}"


def _replace_output(message: Part, new: Output) -> Part:
    block = message["content"][new.at[1]]
    content = [{"text": new.text}] if new.text else []
    content += (_attach(one, f"{new.at[0]}-{n}") for n, one in enumerate(new.attachments))
    result = block["toolResult"] | {"content": content}
    return with_block(message, new.at, block | {"toolResult": result})


class _Blob(str):
    """Base64 in JSON, and the bytes themselves to boto3, which encodes any string that it gets."""

    def encode(self, encoding: str = "utf-8", errors: str = "strict") -> bytes:
        return base64.b64decode(str.encode(self))


def _attach(attachment: Attachment, unique: str) -> Part:
    kind, _, format = attachment.media_type.partition("/")
    source: Part = {"bytes": _Blob(attachment.data)}
    if attachment.is_link:
        source = {"s3Location": {"uri": attachment.data}}
    if kind in _MEDIA:
        return {kind: {"format": format, "source": source}}
    return {"document": {"format": format, "name": f"attachment {unique}", "source": source}}


def _tools(body: Part) -> list[Part]:
    listed = parts.objects_in(dig(body, "toolConfig", "tools"))
    return parts.objects_in([tool.get("toolSpec") for tool in listed])


def _tool_definition(tool: Part) -> Part:
    named = {key: tool[key] for key in ("name", "description")}
    return {"toolSpec": named | {"inputSchema": {"json": tool["parameters"]}}}


def _usage(reply: Part) -> Usage | None:
    counts = reply.get("usage") or dig(reply, "metadata", "usage")
    cached = usage.count(counts, "cacheReadInputTokens")
    fresh = usage.count(counts, "inputTokens") + usage.count(counts, "cacheWriteInputTokens")
    return usage.counted(fresh + cached, usage.count(counts, "outputTokens"), cached)


FORMAT = Format(
    items=items,
    replace_output=_replace_output,
    record=lambda text: {"role": "user", "content": [{"text": text}]},
    alternates=True,
    preamble=("system", "toolConfig"),
    reply_limits=("inferenceConfig.maxTokens",),
    tools=_tools,
    tool_definition=_tool_definition,
    usage=_usage,
)
