"""Gemini's generateContent, in the wire's camelCase or the Python SDK's snake_case."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

from jev_prune.formats import media, parts, structured, unnamed, usage
from jev_prune.formats.base import Format, with_block, without_block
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

_ROLES: dict[str, Literal["system", "assistant"]] = {"system": "system", "model": "assistant"}
_CODE = "code_execution"


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _get(holder: Any, name: str) -> Any:
    value = dig(holder, name)
    return dig(holder, _snake(name)) if value is None else value


def _key(holder: Part, name: str) -> str:
    return name if holder.get(name) is not None else _snake(name)


def items(message: Part, index: int) -> Iterator[Item]:
    kind: Literal["system", "user", "assistant"] = _ROLES.get(message.get("role", ""), "user")
    for number, part in enumerate(map(parts.plain, message.get("parts") or ())):
        at = (index, number)
        seal = media.encoded(_get(part, "thoughtSignature") or "")
        if seal or part.get("thought"):
            text = optional(part.get("text")) if part.get("thought") else ""
            yield Thinking(text, seal, len(seal), at, "google")
        if not part.get("thought"):
            yield _item(part, kind, at)


def _item(part: Part, kind: Literal["system", "user", "assistant"], at: Address) -> Item:
    if call := _get(part, "functionCall"):
        name = string(parts.plain(call)["name"])
        return Call(optional(dig(call, "id")) or name, name, dig(call, "args") or {})
    if result := _get(part, "functionResponse"):
        return _result(parts.plain(result), at)
    if code := _get(part, "executableCode"):
        return Call(_CODE, _CODE, {"code": dig(code, "code")})
    if ran := _get(part, "codeExecutionResult"):
        failed = dig(ran, "outcome") not in (None, "OUTCOME_OK")
        # Gemini's own tools' parts are signed, and must come back as they were.
        return Output(_CODE, optional(dig(ran, "output")), (), failed, at, CANNOT_SHORTEN)
    if call := _get(part, "toolCall"):
        return Call(optional(dig(call, "id")), "server_tool", dig(call, "args") or {})
    if result := _get(part, "toolResponse"):
        text = structured.text_of(dig(result, "response"))
        return Output(optional(dig(result, "id")), text, at=at, pin=CANNOT_SHORTEN)
    if attachment := _attachment(part):
        return Text(kind, "", (attachment,))
    is_text = "text" in part or _get(part, "thoughtSignature")
    return Text(kind, optional(part.get("text")) if is_text else parts.as_text(part))


def _result(result: Part, at: Address) -> Output:
    response = result.get("response") or {}
    key = _only_text(response)
    text = response[key] if key else structured.text_of(response) if response else ""
    attached = [_attachment(part) for part in parts.objects_in(result.get("parts"))]
    call_id = optional(result.get("id")) or string(result["name"])
    pin = "" if all(attached) else CANNOT_SHORTEN
    failed = structured.has_failed(response)
    return Output(call_id, text, tuple(filter(None, attached)), failed, at, pin)


def _only_text(response: Any) -> str:
    """The key of a response such as {"output": "..."}, or "" if there is more to it."""
    if isinstance(response, dict) and len(response) == 1:
        return next((key for key, value in response.items() if isinstance(value, str)), "")
    return ""


def _attachment(part: Part) -> Attachment | None:
    held = _get(part, "inlineData") or _get(part, "fileData")
    if not held:
        return None
    data = media.encoded(dig(held, "data") or _get(held, "fileUri") or "")
    return Attachment(optional(_get(held, "mimeType")) or "image/*", data)


def _replace_output(message: Part, new: Output) -> Part:
    part = parts.plain(message["parts"][new.at[1]])
    field = _key(part, "functionResponse")
    result = {key: value for key, value in parts.plain(part[field]).items() if key != "parts"}
    old = result.get("response")
    key = _only_text(old) or ("error" if structured.has_failed(old) else "output")
    result["response"] = {key: new.text}
    if new.attachments:
        result["parts"] = list(map(_attach, new.attachments))
    return with_block(message, new.at, part | {field: result}, "parts")


def _attach(attachment: Attachment) -> Part:
    if attachment.is_link:
        return {"fileData": {"mimeType": attachment.media_type, "fileUri": attachment.data}}
    return {"inlineData": {"mimeType": attachment.media_type, "data": attachment.data}}


def _drop_thinking(message: Part, at: Address) -> Part | None:
    part = parts.plain(message["parts"][at[1]])
    if part.get("thought"):
        return without_block(message, at, "parts")
    seal = _key(part, "thoughtSignature")
    return with_block(message, at, {k: v for k, v in part.items() if k != seal}, "parts")


def _tools(body: Part) -> list[Part]:
    listed = parts.objects_in(body.get("tools") or dig(body, "config", "tools"))
    return [one for t in listed for one in parts.objects_in(_get(t, "functionDeclarations")) or [t]]


def _usage(reply: Part) -> Usage | None:
    counts = _get(reply, "usageMetadata")

    def count(name: str) -> int:
        return usage.count(counts, name) or usage.count(counts, _snake(name))

    written = count("candidatesTokenCount") + count("thoughtsTokenCount")
    return usage.counted(count("promptTokenCount"), written, count("cachedContentTokenCount"))


FORMAT = Format(
    items=items,
    finish=unnamed.with_call_ids,
    replace_output=_replace_output,
    drop_thinking=_drop_thinking,
    record=lambda text: {"role": "user", "parts": [{"text": text}]},
    key="contents",
    preamble=(
        "systemInstruction",
        "system_instruction",
        "config.system_instruction",
        "tools",
        "config.tools",
    ),
    reply_limits=(
        "generationConfig.maxOutputTokens",
        "generation_config.max_output_tokens",
        "config.max_output_tokens",
    ),
    tools=_tools,
    tool_definition=lambda tool: {"functionDeclarations": [tool]},
    usage=_usage,
)
