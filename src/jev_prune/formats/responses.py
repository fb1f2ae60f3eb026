"""OpenAI Responses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from jev_prune.formats import media, parts, placard, structured, usage
from jev_prune.formats.base import Format, listed_tools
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

SETTINGS = (
    "additional_tools",
    "compaction_trigger",
    "configuration_update",
    "current_time_reminder",
    "item_reference",
    "mcp_list_tools",
    "reasoning_deadline",
)
"""Items that are only counted. Like any that we do not know, they outlast a fold."""

_PERMISSION = "it belongs to a permission decision"
_PROGRAM = "it belongs to a program that the provider runs"
_PICTURE = ("image_url", "file_id")
_BOOKKEEPING = ("type", "id", "call_id", "status", "caller", "execution")
# Results whose `output` is a string or a list of content parts.
_PLAIN_RESULTS = (
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "apply_patch_call_output",
    "mcp_call",
)
# Results of a fixed shape: the field that holds them, and the keys of their text.
_FIXED_RESULTS = {
    "shell_call_output": ("output", ("stdout", "stderr")),
    "file_search_call": ("results", ("text",)),
    "code_interpreter_call": ("outputs", ("logs",)),
}
# Items that hold both a call that the provider ran and its result, by the field of its arguments.
_HOSTED = {
    "mcp_call": "arguments",
    "file_search_call": "queries",
    "code_interpreter_call": "code",
    "web_search_call": "action",
    "image_generation_call": "revised_prompt",
}


def read(messages: list[Any]) -> list[Item]:
    return parts.each_message(messages, items)


def items(item: Part, index: int) -> Iterator[Item]:
    at = (index,)
    untyped = "item_reference" if item.keys() <= {"id", "type"} else "message"
    match string(item.get("type") or untyped):
        case "message":
            text, attachments = parts.content_of(item.get("content"))
            role = item["role"]
            yield Text(role if role in ("user", "assistant") else "system", text, attachments)
        case "function_call":
            arguments = parts.arguments_of(item.get("arguments"))
            yield Call(optional(item["call_id"]), string(item["name"]), arguments)
        case "custom_tool_call":
            yield Call(optional(item["call_id"]), string(item["name"]), item.get("input"))
        case "local_shell_call" | "shell_call":
            yield Call(optional(item["call_id"]), "shell", item.get("action"))
        case "reasoning":
            said = parts.objects_in(item.get("content")) or parts.objects_in(item.get("summary"))
            text = "\n".join(string(part["text"]) for part in said)
            seal, name = optional(item.get("encrypted_content")), optional(item.get("id"))
            yield Thinking(text, seal or name, len(seal), at, is_tied=bool(name))
        case "compaction" | "compaction_summary":
            sealed = len(optional(item.get("encrypted_content")))
            yield Text("system", "", is_compaction=True, opaque=sealed)
        case "mcp_approval_request":
            yield Call(string(item["id"]), string(item["name"]), item.get("arguments"))
        case "mcp_approval_response":
            call_id = string(item["approval_request_id"])
            yield Output(call_id, parts.as_text(_details(item)), at=at, pin=_PERMISSION)
        case kind if kind in _HOSTED:
            call_id, name = optional(item.get("id")), item.get("name") or kind.removesuffix("_call")
            yield Call(call_id, string(name), parts.arguments_of(item.get(_HOSTED[kind])))
            yield _result(item, call_id, at)
        case kind if kind.endswith("_call") or kind == "program":
            yield Call(optional(item.get("call_id")), kind.removesuffix("_call"), _details(item))
        case kind if kind.endswith("_output"):
            yield _result(item, _answered(item), at)
        case _:
            yield Text("system", parts.as_text(item))


def _answered(result: Part) -> str:
    """The id of the call. A local shell's result has it as its own."""
    if result["type"] == "local_shell_call_output":
        return string(result.get("call_id") or result["id"])
    return optional(result.get("call_id"))


def _details(item: Part) -> Part:
    return {key: value for key, value in item.items() if key not in _BOOKKEEPING}


def _result(item: Part, call_id: str, at: Address) -> Output:
    kind, failed = item["type"], item.get("status") == "failed" or bool(item.get("error"))
    if kind in _PLAIN_RESULTS:
        result = parts.output_of(call_id, item.get("output"), at, failed)
    elif kind in _FIXED_RESULTS:
        field, keys = _FIXED_RESULTS[kind]
        entries = parts.objects_in(item.get(field))
        failed = failed or any(map(_has_failed, entries))
        result = Output(call_id, structured.text_in(entries, keys), (), failed, at)
    elif kind == "computer_call_output":
        result = parts.output_of(call_id, [item["output"]], at, failed)
        if text := placard.text_on(optional(dig(item, "output", "image_url"))):
            result = Output(call_id, text, (), failed, at)
    elif kind == "image_generation_call":
        drawn = (Attachment("image/*", string(item["result"])),) if item.get("result") else ()
        result = Output(call_id, "", drawn, failed, at, CANNOT_SHORTEN)
    else:
        content = item.get("output") or item.get("results") or item.get("result")
        result = parts.output_of(call_id, content or item.get("tools"), at, failed)
        result.pin = parts.LOADS_TOOLS if kind == "tool_search_output" else CANNOT_SHORTEN
    # Without the result of a call that was approved, the provider would make the call again.
    if item.get("approval_request_id"):
        return replace(result, pin=_PERMISSION)
    return replace(result, pin=_PROGRAM) if kind == "program_output" else result


def _has_failed(command: Part) -> bool:
    return dig(command, "outcome", "type") == "timeout" or bool(
        dig(command, "outcome", "exit_code")
    )


def _replace_output(item: Part, new: Output) -> Part:
    if item["type"] in _FIXED_RESULTS:
        field, keys = _FIXED_RESULTS[item["type"]]
        return item | {field: structured.with_text(parts.objects_in(item[field]), keys, new.text)}
    if item["type"] == "computer_call_output":
        # It must hold a screenshot and nothing else, so the marker is sent as a picture.
        picture = _attach(new.attachments[0] if new.attachments else placard.of(new.text))
        rest = {k: v for k, v in parts.plain(item["output"]).items() if k not in _PICTURE}
        return item | {"output": picture | rest}
    return item | {"output": parts.replaced(item.get("output"), new, "input_text", _attach)}


def _attach(attachment: Attachment) -> Part:
    kind, url = media.kind_of(attachment), media.to_url(attachment)
    part = {"type": f"input_{kind}" if kind in ("image", "audio") else "input_file"}
    if kind == "audio":
        part["format"] = attachment.media_type.removeprefix("audio/")
    if name := media.file_id(attachment):
        return part | {"file_id": name}
    if kind in ("image", "audio"):
        return part | {f"{kind}_url": url}
    if attachment.is_link:
        return part | {"file_url": url}
    return part | {"filename": "attachment", "file_data": url}


def _record(text: str) -> Part:
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def _tools(body: Part) -> list[Part]:
    added = (i for i in parts.objects_in(body.get("input")) if i.get("type") == "additional_tools")
    found: list[Part] = []
    for tool in (tool for holder in (body, *added) for tool in listed_tools(holder)):
        if tool.get("type") == "local_shell" or dig(tool, "environment", "type") == "local":
            tool = tool | {"name": "shell"}
        # The model calls a namespace's tools by both names.
        inner = listed_tools(tool)
        found += [t | {"name": f"{tool.get('name')}.{t.get('name')}"} for t in inner] or [tool]
    return found


FORMAT = Format(
    items=items,
    replace_output=_replace_output,
    drop_thinking=lambda item, at: None,
    record=_record,
    key="input",
    reply_limits=("max_output_tokens",),
    tools=_tools,
    tool_definition=lambda tool: {"type": "function", "strict": False, **tool},
    usage=usage.of_reply,
)
