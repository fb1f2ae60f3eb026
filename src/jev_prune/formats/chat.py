"""OpenAI Chat Completions, with what routers and other makers add to it."""

from collections.abc import Iterator
from typing import Any

from jev_prune.formats import media, parts, seals, usage
from jev_prune.formats.base import Format
from jev_prune.formats.parts import Part, dig, optional, string
from jev_prune.model.conversation import Address, Attachment, Call, Item, Output, Text, Thinking

THINKING = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")


def read(messages: list[Any]) -> list[Item]:
    return parts.each_message(messages, items)


def items(message: Part, index: int) -> Iterator[Item]:
    role, content = string(message["role"]), message.get("content")
    if role == "tool":
        yield parts.output_of(message["tool_call_id"], content, (index,))
    elif role == "function":  # The old way has no ids, so the function's name serves as one.
        yield parts.output_of(message["name"], content, (index,))
    elif role == "assistant":
        yield from _reply(message, index)
    else:
        yield Text("user" if role == "user" else "system", *parts.content_of(content))


def _reply(message: Part, index: int) -> Iterator[Item]:
    calls = list(map(parts.plain, message.get("tool_calls") or ()))
    function = message.get("function_call")
    reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
    details = message.get("thinking_blocks") or message.get("reasoning_details")
    if reasoning or details:
        yield seals.of_details(details, parts.as_text(reasoning), (index,))
    elif calls and (seal := dig(calls[0], "extra_content", "google", "thought_signature")):
        yield Thinking("", string(seal), len(seal), (index,), "google")
    content = message.get("content") or message.get("refusal")
    if content or not (calls or function):
        yield Text("assistant", *parts.content_of(content))
    for call in calls:
        yield _call(call.get("id"), parts.plain(call.get("custom") or call["function"]))
    if function:
        yield _call(dig(function, "name"), parts.plain(function))


def _call(call_id: Any, tool: Part) -> Call:
    arguments = parts.arguments_of(tool.get("arguments", tool.get("input")))
    return Call(optional(call_id), string(tool["name"]), arguments)


def _replace_output(message: Part, new: Output) -> Part:
    return message | {"content": parts.replaced(message.get("content"), new, "text", _attach)}


def _drop_thinking(message: Part, at: Address) -> Part | None:
    rest = {key: value for key, value in message.items() if key not in THINKING}
    says_more = any(rest.get(key) for key in ("content", "refusal", "tool_calls", "function_call"))
    return rest if says_more else None


def _attach(attachment: Attachment) -> Part:
    kind, url = media.kind_of(attachment), media.to_url(attachment)
    if name := media.file_id(attachment):
        return {"type": "file", "file": {"file_id": name}}
    if kind in ("image", "video"):
        return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}
    if kind == "audio":
        sound = {"data": attachment.data, "format": attachment.media_type.removeprefix("audio/")}
        return {"type": "input_audio", "input_audio": sound}
    return {"type": "file", "file": {"filename": "attachment", "file_data": url}}


def tools(body: Part) -> list[Part]:
    listed = parts.objects_in(body.get("tools")) + parts.objects_in(body.get("functions"))
    return [parts.objects_in([t.get("function"), t.get("custom"), t])[0] for t in listed]


def tool_definition(tool: Part) -> Part:
    return {"type": "function", "function": tool}


FORMAT = Format(
    items=items,
    replace_output=_replace_output,
    drop_thinking=_drop_thinking,
    preamble=("system", "instructions", "tools", "functions"),
    reply_limits=("max_completion_tokens", "max_tokens"),
    tools=tools,
    tool_definition=tool_definition,
    usage=usage.of_reply,
)
