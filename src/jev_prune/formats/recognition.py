"""Which API format a document is in. A shape that we do not know is refused, never guessed at."""

from collections.abc import Iterable, Set
from typing import Any

from jev_prune.errors import InputError
from jev_prune.formats import anthropic, converse, parts, responses, vercel
from jev_prune.formats.parts import Part, dig
from jev_prune.model.conversation import Item

API_FORMATS = ("anthropic", "chat", "responses", "gemini", "converse", "vercel", "ollama")
FRAMEWORK_FORMATS = {"langchain_core": "langchain", "pydantic_ai": "pydantic_ai"}
"""By the package that defines the messages' classes."""

_ANY = frozenset(API_FORMATS)
_WITH_TYPED_PARTS = frozenset({"anthropic", "chat", "responses", "vercel"})
_WITH_PLAIN_TEXT = _WITH_TYPED_PARTS | {"ollama"}
_WITH_TOOL_MESSAGES = frozenset({"chat", "ollama"})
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
    if framework := _framework_of(messages):
        return framework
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
        if len(possible) > 1 and (hint := _hint(message)):
            hints.append(hint)
        return ()

    parts.each_message(messages, narrow)
    return _likeliest(possible, hints)


def _framework_of(messages: list[Any]) -> str | None:
    classes = (base for kind in set(map(type, messages)) for base in kind.__mro__)
    packages = (base.__module__.partition(".")[0] for base in classes)
    return next(filter(None, map(FRAMEWORK_FORMATS.get, packages)), None)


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


def _fitting(message: Part, index: int) -> Set[str]:
    """The formats that this message can belong to."""
    role, content = message.get("role"), message.get("content")
    if "parts" in message or role == "model":
        return _fitting_parts(parts.objects_in(message.get("parts")))
    if role is None:
        return _fitting_item(message.get("type"), index)
    if role not in _ROLES:
        raise _UnknownError(f"its role is {str(role)[:40]!r}")
    if role == "function" or message.get("function_call"):
        return {"chat"}
    if calls := message.get("tool_calls"):
        return _fitting_call(parts.plain(calls[0]))
    if not isinstance(content, list | tuple):
        return _WITH_TOOL_MESSAGES if role == "tool" else _WITH_PLAIN_TEXT
    if role == "tool" and not any(str(dig(part, "type")).startswith("tool-") for part in content):
        return _WITH_TOOL_MESSAGES
    fitting: Set[str] = _ANY
    for block in content:
        if not (fitting := fitting & _fitting_block(parts.plain(block))):
            raise _UnknownError("its parts are of several formats")
    return fitting


def _fitting_parts(listed: list[Part]) -> Set[str]:
    if any("part_kind" in part for part in listed):
        raise _UnknownError("it looks like a Pydantic AI message; pass the object, not its JSON")
    if any("type" in part for part in listed):
        raise _UnknownError("it looks like an AI SDK UI message; use convertToModelMessages")
    return {"gemini"}


def _fitting_item(kind: Any, index: int) -> Set[str]:
    if kind in _LANGCHAIN_TYPES:
        raise _UnknownError("it looks like a LangChain message; pass the object, not its JSON")
    # The Responses API gains kinds of item faster than we can list them.
    if isinstance(kind, str) and (
        index > 0 or kind in _RESPONSES_ITEMS or kind.endswith(("_call", "_output"))
    ):
        return {"responses"}
    raise _UnknownError("it has no role")


def _fitting_call(call: Part) -> Set[str]:
    if not isinstance(dig(call, "function", "arguments"), dict):
        return {"chat"}
    return _WITH_TOOL_MESSAGES if call.get("id") else {"ollama"}


def _fitting_block(block: Part) -> Set[str]:
    kind = block.get("type")
    if kind == "text":
        return _WITH_TYPED_PARTS
    if not isinstance(kind, str):
        if any(key in converse.BLOCKS for key in block):
            return {"converse"}
        raise _UnknownError("it has a part with no type")
    if kind in _ANTHROPIC_BLOCKS or kind.endswith("tool_result"):
        return {"anthropic"}
    if kind in ("tool-call", "tool-result", "reasoning", *vercel.APPROVALS):
        if "args" in block or "result" in block:
            raise _UnknownError("it looks like a message of AI SDK 4; we read version 5 and later")
        return {"vercel"}
    if kind == "toolCall":
        raise _UnknownError("it looks like a Pi message")
    if "tool" in kind.lower() or "function" in kind.lower():
        raise _UnknownError(f"it has a part of type {kind[:40]!r}")
    return _WITH_TYPED_PARTS
