"""Message formats. Each module has `read(messages)`; the API formats also have `edit`."""

import importlib
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import Any

from jev_prune.conversation import Address, Conversation, Item, Output, Text
from jev_prune.errors import InputError
from jev_prune.formats import parts

API_FORMATS = ("anthropic", "chat", "responses")
HOST_FORMATS = ("claude_rows", "opencode", "pi")

_CHAT_ROLES = ("system", "developer", "user", "assistant", "function")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_RESPONSES_ITEMS = ("reasoning", "compaction", "additional_tools", "item_reference")


def read(document: Any, name: str | None = None) -> Conversation:
    """Read a message list or a request body. Without `name`, its content tells the API format."""
    messages = messages_of(document)
    name = name or recognise(document)
    items: list[Item] = _module(name).read(messages)
    if not isinstance(document, dict):
        return Conversation(items, name)
    preamble = (document.get(key) for key in ("system", "instructions", "tools"))
    items[:0] = [Text("system", parts.as_text(value)) for value in preamble if value]
    return Conversation(items, name, parts.as_text(document.get("model") or ""))


def write(
    document: Any, name: str, edits: Iterable[Output], drop_thinking: Collection[Address] = ()
) -> Any:
    """`document` with the edits made. What they do not touch is shared with it, not copied."""
    messages = list(messages_of(document))
    edit = _module(name).edit
    for new in edits:
        messages[new.at[0]] = edit(parts.plain(messages[new.at[0]]), new)
    for index, number in sorted(drop_thinking, reverse=True):
        message = parts.plain(messages[index])
        blocks = [block for n, block in enumerate(message["content"]) if n != number]
        # The provider refuses a message with nothing left in it.
        messages[index : index + 1] = [message | {"content": blocks}] if blocks else []
    if not isinstance(document, dict):
        return messages
    key = _key(document)
    return document | ({} if isinstance(document[key], str) else {key: messages})


def messages_of(document: Any) -> list[Any]:
    messages = document.get(_key(document)) if isinstance(document, dict) else document
    if isinstance(messages, str) and isinstance(document, dict) and _key(document) == "input":
        return [{"role": "user", "content": messages}]
    if not isinstance(messages, list | tuple):
        raise InputError(
            'expected a list of messages, or a request body with "messages" or "input"'
        )
    return list(messages)


def recognise(document: Any) -> str:
    """The API format of a message list or request body."""
    if isinstance(document, dict) and _key(document) == "input":
        return "responses"
    found: set[str] = set()

    def note(message: parts.Part, index: int) -> Iterable[Item]:
        found.add(_format_of(message, index))
        return ()

    parts.each_message(messages_of(document), note)
    found.discard("")
    if len(found) > 1:
        raise InputError(f"the messages mix the {' and '.join(sorted(found))} formats")
    if found:
        return found.pop()
    if any("role" not in parts.plain(message) for message in messages_of(document)):
        return "responses"
    return "anthropic" if isinstance(document, dict) and "system" in document else "chat"


def _format_of(message: parts.Part, index: int) -> str:
    """The one format that this message can belong to, or "" if it fits several."""
    role, kind, content = message.get("role"), message.get("type"), message.get("content")
    if role == "tool" or message.get("tool_calls"):
        return "chat"
    if role in _CHAT_ROLES:
        blocks = map(parts.plain, content) if isinstance(content, list) else ()
        return "anthropic" if any(b.get("type") in _ANTHROPIC_BLOCKS for b in blocks) else ""
    if isinstance(kind, str) and (kind in _RESPONSES_ITEMS or kind.endswith(("_call", "_output"))):
        return "responses"
    if role is None and isinstance(kind, str) and index > 0:
        return ""  # The Responses API gains kinds of item faster than we can list them.
    why = "it has no role" if role is None else f"its role is {str(role)[:40]!r}"
    raise InputError(f"message {index + 1} is not a Messages, Chat or Responses message: {why}")


def _key(body: parts.Part) -> str:
    return "input" if "input" in body and "messages" not in body else "messages"


def _module(name: str) -> ModuleType:
    if name not in API_FORMATS + HOST_FORMATS:
        raise InputError(f"unknown format {name!r}")
    return importlib.import_module(f"jev_prune.formats.{name}")
