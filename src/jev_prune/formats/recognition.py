"""Which API format a document is in. A shape that we do not know is refused, never guessed at."""

from collections.abc import Iterable
from typing import Any

from jev_prune.errors import InputError
from jev_prune.formats import anthropic, converse, parts, responses, vercel
from jev_prune.formats.parts import Part, dig
from jev_prune.model.conversation import Item

API_FORMATS = ("anthropic", "chat", "responses", "gemini", "converse", "vercel", "ollama")

_ANY = frozenset(API_FORMATS)
_WITH_TYPED_PARTS = frozenset({"anthropic", "chat", "responses", "vercel"})
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ANTHROPIC_BLOCKS = (
    *anthropic.CALLS,
    *anthropic.SETTINGS,
    "thinking",
    "redacted_thinking",
    "compaction",
)
_RESPONSES_ITEMS = (*responses.SETTINGS, "reasoning", "compaction", "compaction_summary", "program")
_LANGCHAIN_TYPES = ("human", "ai", "tool", "system", "constructor")
# Fields that settle what the messages leave open, as they do when they hold only words.
_BODY_HINTS = {
    "converse": ("modelId", "toolConfig", "inferenceConfig"),
    "ollama": ("options", "keep_alive", "think"),
    "anthropic": ("system", "anthropic_version"),
}


class _UnknownError(Exception):
    """Says what a message is, or why it fits no format."""


def recognise(document: Any, messages: list[Any]) -> str:
    body = document if isinstance(document, dict) else {}
    if "messages" not in body and "input" in body:
        return "responses"
    possible = {"gemini"} if body and "messages" not in body else set(_ANY)
    hints = [name for name, keys in _BODY_HINTS.items() if any(key in body for key in keys)]

    def narrow(message: Part, index: int) -> Iterable[Item]:
        try:
            fitting = _fitting(message, index)
        except _UnknownError as why:
            raise InputError(
                f"message {index + 1} is not in a format that we read: {why}"
            ) from None
        if possible.isdisjoint(fitting):
            names = " and ".join(sorted([_likeliest(possible, []), _likeliest(fitting, [])]))
            raise InputError(f"the messages mix the {names} formats, from message {index + 1} on")
        possible.intersection_update(fitting)
        if hint := _hint(message):
            hints.append(hint)
        return ()

    parts.each_message(messages, narrow)
    return _likeliest(possible, hints)


def _likeliest(possible: Iterable[str], hints: list[str]) -> str:
    return next(name for name in (*hints, "chat", *API_FORMATS) if name in possible)


def _hint(message: Part) -> str:
    if "role" not in message or message.get("type") == "message":
        return "responses" if "model" not in message else "anthropic"
    is_unnamed_result = "tool_name" in message and "tool_call_id" not in message
    calls = parts.objects_in(message.get("tool_calls"))
    # Chat's calls have a type, even from servers that give their arguments as an object.
    has_bare_call = any("type" not in call for call in calls)
    has_images = message["role"] != "assistant" and message.get("images")
    is_ollama = is_unnamed_result or has_bare_call or has_images or message.get("thinking")
    return "ollama" if is_ollama else ""


def _fitting(message: Part, index: int) -> Iterable[str]:
    """The formats that this message can belong to."""
    role, kind, content = message.get("role"), message.get("type"), message.get("content")
    if name := _foreign(message):
        raise _UnknownError(f"it looks like {name}")
    if "parts" in message or role == "model":
        return {"gemini"}
    is_item = kind in _RESPONSES_ITEMS or str(kind).endswith(("_call", "_output"))
    # The Responses API gains kinds of item faster than we can list them.
    if role is None and isinstance(kind, str) and (is_item or index > 0):
        return {"responses"}
    if role not in _ROLES:
        raise _UnknownError("it has no role" if role is None else f"its role is {str(role)[:40]!r}")
    if role == "function" or message.get("function_call"):
        return {"chat"}
    if calls := message.get("tool_calls"):
        return _fitting_calls(parts.plain(calls[0]))
    blocks = content if isinstance(content, list | tuple) else ()
    if role == "tool":
        is_vercel = any(str(dig(block, "type")).startswith("tool-") for block in blocks)
        return {"vercel"} if is_vercel else {"chat", "ollama"}
    fitting = _ANY - {"gemini", "converse"} if not blocks else _ANY
    for block in map(parts.plain, blocks):
        if not (fitting := fitting.intersection(_fitting_block(block))):
            raise _UnknownError("its parts are of several formats")
    return _ANY if content == [] else fitting


def _fitting_calls(call: Part) -> Iterable[str]:
    if not isinstance(dig(call, "function", "arguments"), dict):
        return {"chat"}
    return {"chat", "ollama"} if call.get("id") else {"ollama"}


def _fitting_block(block: Part) -> Iterable[str]:
    kind = block.get("type")
    if not isinstance(kind, str):
        if any(key in block for key in converse.BLOCKS):
            return {"converse"}
        raise _UnknownError("it has a part with no type")
    if kind in _ANTHROPIC_BLOCKS or kind.endswith("tool_result"):
        return {"anthropic"}
    if kind in ("tool-call", "tool-result", "reasoning", *vercel.APPROVALS):
        return {"vercel"}
    if "tool" in kind.lower() or "function" in kind.lower():
        raise _UnknownError(f"it has a part of type {kind[:40]!r}")
    return _WITH_TYPED_PARTS


def _foreign(message: Part) -> str:
    """The name of a shape that could pass for one of ours."""
    if "role" not in message and message.get("type") in _LANGCHAIN_TYPES:
        return "a LangChain message"
    for part in parts.objects_in(message.get("parts")):
        if "part_kind" in part:
            return "a Pydantic AI message"
        if "type" in part:
            return "an AI SDK UI message; convert it with convertToModelMessages"
    for block in parts.objects_in(message.get("content")):
        if block.get("type") == "toolCall":
            return "a Pi message"
        if "toolCallId" in block and ("args" in block or "result" in block):
            return "a message of AI SDK 4; version 5 is the oldest that we read"
    return ""
