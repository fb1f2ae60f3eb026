"""Pydantic AI's `ModelRequest` and `ModelResponse` objects."""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as ai

from jev_prune.formats import media, parts
from jev_prune.formats.base import Format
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


def _opened(message: Any) -> ai.ModelMessage:
    if not isinstance(message, ai.ModelRequest | ai.ModelResponse):
        raise TypeError(f"found {type(message).__name__} among Pydantic AI's messages")
    return message


def _items(message: ai.ModelMessage, index: int) -> Iterator[Item]:
    if isinstance(message, ai.ModelResponse) and (counts := _usage(message)):
        yield counts
    for number, part in enumerate(message.parts):
        yield _item(part, (index, number))


def _usage(reply: ai.ModelResponse) -> Usage | None:
    # With the provider's own tools, one request is several rounds, and this is their sum.
    if not reply.usage.input_tokens or reply.native_tool_calls:
        return None
    return Usage(reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cache_read_tokens)


def _item(part: ai.ModelRequestPart | ai.ModelResponsePart, at: Address) -> Item:
    match part:
        case ai.BaseToolReturnPart():
            return _result(part, at)
        case ai.BaseToolCallPart():
            return Call(part.tool_call_id, part.tool_name, parts.arguments_of(part.args))
        case ai.TextPart():
            return Text("assistant", part.content)
        case ai.FilePart():
            return Text("assistant", *_content([part.content]))
        case ai.ThinkingPart():
            return _thinking(part, at)
        case ai.UserPromptPart():
            return Text("user", *_content(part.content))
        case ai.RetryFeedbackPart():
            return Text("system", part.model_response(), is_injected=True)
        case ai.CompactionPart():
            sealed = len(part.encrypted_content or "")
            return Text("system", part.content or "", is_compaction=True, opaque=sealed)
        case ai.CapabilityPart():
            return Text("system", *_content(part.model_content()))
    # The system prompt, and changes to the tools or the instructions. They outlast a fold.
    return Text("system", parts.as_text(getattr(part, "content", "")))


def _result(part: ai.BaseToolReturnPart[Any, Any], at: Address) -> Output:
    pin = ""
    if part.outcome == "denied":
        pin = parts.PERMISSION
    elif isinstance(part, ai.ToolSearchReturnPart | ai.LoadCapabilityReturnPart):
        pin = parts.LOADS_TOOLS
    elif part.tool_kind or not isinstance(part, ai.ToolReturnPart):
        pin = CANNOT_SHORTEN
    text, (_, files) = part.model_response_str(wrap_if_error=False), _content(part.files)
    return Output(part.tool_call_id, text, files, part.outcome != "success", at, pin)


def _thinking(part: ai.ThinkingPart, at: Address) -> Thinking:
    seal = part.signature or ""
    is_openais = bool(seal) and part.provider_name in ("openai", "azure")
    if part.id and (is_openais or part.id.startswith("rs_")):
        return Thinking(part.content, seal or part.id, len(seal), at, "openai", is_tied=True)
    return Thinking(part.content, seal, len(seal), at)


def _content(
    content: ai.UserContent | Iterable[ai.UserContent],
) -> tuple[str, tuple[Attachment, ...]]:
    texts, attachments = [], []
    is_list = isinstance(content, Iterable) and not isinstance(content, str)
    pieces: Any = content if is_list else [content]
    for piece in pieces:
        match piece:
            case str(text) | ai.TextContent(content=text):
                texts.append(text)
            case ai.BinaryContent():
                attachments.append(Attachment(piece.media_type, piece.base64))
            case ai.UploadedFile():
                attachments.append(Attachment(piece.media_type, media.UPLOADED + piece.file_id))
            case ai.FileUrl():
                # Asked for its media type, a URL with no extension raises.
                kind = piece.kind.removesuffix("-url")  # type: ignore[attr-defined]
                media_type = "application/pdf" if kind == "document" else f"{kind}/*"
                attachments.append(Attachment(media_type, piece.url))
    return "\n".join(texts), tuple(attachments)


def attach(attachment: Attachment) -> ai.MultiModalContent | str:
    if media.file_id(attachment):
        return f"[{attachment.data}]"
    if not attachment.is_link:
        return ai.BinaryContent(base64.b64decode(attachment.data), media_type=attachment.media_type)
    kinds = {"image": ai.ImageUrl, "audio": ai.AudioUrl, "video": ai.VideoUrl}
    link: ai.MultiModalContent = kinds.get(media.kind_of(attachment), ai.DocumentUrl)(
        attachment.data
    )
    return link


def _replace_output(message: Any, new: Output) -> Any:
    content = [new.text, *map(attach, new.attachments)] if new.attachments else new.text
    changed = list(message.parts)
    changed[new.at[1]] = replace(changed[new.at[1]], content=content)
    return replace(message, parts=changed)


def _drop_thinking(message: ai.ModelResponse, at: Address) -> ai.ModelResponse | None:
    rest = [part for number, part in enumerate(message.parts) if number != at[1]]
    return replace(message, parts=rest) if rest else None


FORMAT = Format(
    opened=_opened,
    items=_items,
    replace_output=_replace_output,
    drop_thinking=_drop_thinking,
    record=ai.ModelRequest.user_text_prompt,
)
