"""Message formats. Each module has `read(messages)`; the API formats also have `edit`."""

import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from jev_prune.errors import InputError
from jev_prune.formats import parts
from jev_prune.model.conversation import Address, Conversation, Item, Output, Text
from jev_prune.model.edits import (
    DropThinking,
    Edit,
    InsertRecord,
    RemoveMessage,
    ReplaceOutput,
    RestoreMessages,
)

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


def write(document: Any, name: str, edits: Iterable[Edit]) -> Any:
    """`document` with the edits made. What they do not touch is shared with it, not copied."""
    given: list[Any] = messages_of(document)
    inserted: dict[int, list[Any]] = {}
    dropped = []
    for edit in edits:
        match edit:
            case ReplaceOutput(at, call_id, text, attachments):
                new = Output(call_id, text, attachments, at=at)
                given[at[0]] = _module(name).edit(parts.plain(given[at[0]]), new)
            case DropThinking(at):
                dropped.append(at)
            case RemoveMessage(index):
                given[index] = None
            case InsertRecord(before, text):
                inserted.setdefault(before, []).append({"role": "user", "content": text})
            case RestoreMessages(before, restored):
                inserted.setdefault(before, []).extend(restored)
    for at in sorted(dropped, reverse=True):
        given[at[0]] = _without_thinking(parts.plain(given[at[0]]), at)
    messages: list[Any] = []
    for index, message in enumerate([*given, None]):
        messages += inserted.get(index, ())
        if message is not None:
            messages.append(message)
    if not isinstance(document, dict):
        return messages
    key = _key(document)
    return document | ({} if isinstance(document[key], str) else {key: messages})


def _without_thinking(message: parts.Part, at: Address) -> parts.Part | None:
    """None if nothing is left, since the provider refuses an empty message."""
    if len(at) == 1:
        rest = {key: value for key, value in message.items() if key != "reasoning_content"}
        return rest if "role" in message else None
    blocks = [block for number, block in enumerate(message["content"]) if number != at[1]]
    return message | {"content": blocks} if blocks else None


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
