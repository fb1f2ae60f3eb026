"""The registry of formats. Each module has a `FORMAT`, which base.py describes."""

import importlib
from collections.abc import Callable, Iterable
from functools import cache
from itertools import groupby
from typing import Any

from jev_prune.errors import InputError
from jev_prune.formats import caching, parts, recognition, usage
from jev_prune.formats.base import Format as Format
from jev_prune.formats.parts import Part, dig
from jev_prune.formats.recognition import API_FORMATS as API_FORMATS
from jev_prune.model.conversation import Conversation, Item, Output, Text
from jev_prune.model.edits import (
    DropThinking,
    Edit,
    InsertRecord,
    RemoveMessage,
    ReplaceOutput,
    RestoreMessages,
)

HOST_FORMATS = ("claude_rows", "opencode", "opencode2", "pi")

_HISTORY_KEYS = ("messages", "input", "contents")


@cache
def get(name: str) -> Format:
    if name not in (*API_FORMATS, *HOST_FORMATS, *recognition.FRAMEWORK_FORMATS.values()):
        raise InputError(f"unknown format {name!r}")
    module = importlib.import_module(f"jev_prune.formats.{name}")
    found: Format = module.FORMAT
    return found


def recognise(document: Any) -> str:
    """The API format of a message list or request body."""
    return recognition.recognise(document, messages_of(document))


def messages_of(document: Any) -> list[Any]:
    key = _key(document) if isinstance(document, dict) else None
    messages = document.get(key) if key else document
    if isinstance(messages, str) and key == "input":
        return [{"role": "user", "content": messages}]
    if isinstance(messages, str) and key == "contents":
        return [get("gemini").record(messages)]
    if not isinstance(messages, list | tuple):
        raise InputError(
            'expected a list of messages, or a request body with "messages", "input" or "contents"'
        )
    return list(messages)


def read(
    document: Any,
    name: str | None = None,
    items: Callable[[Part, int], Iterable[Item]] | None = None,
) -> Conversation:
    """Read a message list or a request body. Without `name`, its content tells the API format.

    `items` stands in for the format's own, for a caller that remembers what it has read before.
    """
    messages = messages_of(document)
    name = name or recognition.recognise(document, messages)
    format = get(name)
    if format.read:
        found = format.read(messages)
    else:
        assert format.items
        found = format.finish(parts.each_message(messages, items or format.items, format.opened))
    if not isinstance(document, dict):
        return Conversation(found, name)
    preamble = (dig(document, *path.split(".")) for path in format.preamble)
    found[:0] = [Text("system", parts.as_text(value)) for value in preamble if value]
    model = parts.as_text(document.get("model") or document.get("modelId") or "")
    return Conversation(found, name, model, cache_seconds=caching.lifetime(document, messages))


def write(document: Any, name: str, edits: Iterable[Edit]) -> Any:
    """`document` with the edits made. What they do not touch is shared with it, not copied."""
    format, given = get(name), messages_of(document)
    inserted: dict[int, list[Any]] = {}
    dropped, removed, records = [], [], []
    for edit in edits:
        match edit:
            case ReplaceOutput(at, call_id, text, attachments):
                new = Output(call_id, text, attachments, at=at)
                given[at[0]] = format.replace_output(format.opened(given[at[0]]), new)
            case DropThinking(at):
                dropped.append(at)
            case RemoveMessage(index):
                removed.append(given[index])
                given[index] = None
            case InsertRecord(before, text):
                records.append(format.record(text))
                inserted.setdefault(before, []).append(records[-1])
            case RestoreMessages(before, restored):
                inserted.setdefault(before, []).extend(restored)
    for at in sorted(dropped, reverse=True):
        given[at[0]] = format.drop_thinking(format.opened(given[at[0]]), at)
    if records:
        caching.hand_on_mark(records[-1], removed, given)
    messages: list[Any] = []
    for index, message in enumerate([*given, None]):
        messages += inserted.get(index, ())
        if message is not None:
            messages.append(message)
    if format.alternates and (records or removed):
        messages = _alternating(messages)
    if not isinstance(document, dict):
        return messages
    key = _key(document)
    return document | ({} if isinstance(document[key], str) else {key: messages})


def tool_names(body: Part, name: str) -> list[str]:
    """The tools that a request offers. Those that the provider runs often have no name."""
    names = (tool.get("name") for tool in get(name).tools(body))
    return [one for one in names if isinstance(one, str)]


def reply_limit(body: Part, name: str) -> int:
    """The most tokens that a request allows its reply, or 0 if it does not say."""
    return max((usage.count(body, *path.split(".")) for path in get(name).reply_limits), default=0)


def tool_definition(tool: Part, name: str) -> Part:
    """A tool, given as name, description and parameters, ready for that API's list of tools."""
    if name not in API_FORMATS:
        raise InputError(f"format must be one of {', '.join(API_FORMATS)}, not {name!r}")
    return get(name).tool_definition(tool)


def _alternating(messages: list[Part]) -> list[Part]:
    joined = []
    for _, run in groupby(messages, lambda message: message["role"]):
        first, *others = run
        added = [block for message in others for block in message["content"]]
        joined.append(first | {"content": [*first["content"], *added]} if others else first)
    return joined


def _key(body: Part) -> str:
    return next((key for key in _HISTORY_KEYS if key in body), "messages")
