"""OpenCode 2's stored messages: flat, with a `type`. One item holds a call and its result."""

import base64
from collections.abc import Iterator
from typing import Any

from jev_prune.formats import seals
from jev_prune.formats.base import Format
from jev_prune.formats.media import from_url
from jev_prune.formats.parts import Part, as_text, each_message, string
from jev_prune.model.conversation import (
    Address,
    Attachment,
    Call,
    Item,
    Output,
    Text,
    Thinking,
    Usage,
)


def read(messages: list[Any]) -> list[Item]:
    return each_message(messages, _items)


def is_summary(message: Any) -> bool:
    return bool(message["type"] == "compaction" and message.get("status") == "completed")


def usage_of(message: Any, model: str) -> list[Item]:
    """The provider's count for a reply, if there is one. Version 1 keeps it in the same form."""
    counts = message.get("tokens") or {}
    cache = counts.get("cache") or {}
    sent = counts.get("input", 0) + cache.get("read", 0) + cache.get("write", 0)
    written = counts.get("output", 0) + counts.get("reasoning", 0)
    time = float((message.get("time") or {}).get("created", 0)) / 1000
    return [Usage(sent, written, cache.get("read", 0), model, time)] if sent else []


def _items(message: Part, index: int) -> Iterator[Item]:
    match message["type"]:
        case "assistant":
            yield from _reply(message, index)
        case "user":
            yield from _prompt(message)
        case "system":
            yield Text("system", string(message["text"]))
        case "synthetic" | "skill":
            yield _injected(message["text"])
        case "location-switched":
            folder = message["location"]["directory"]
            yield _injected(f"The working directory has been changed to {folder}.")
        case "shell" if not (message.get("metadata") or {}).get("background"):
            printed = (message.get("output") or {}).get("output", "")
            yield _injected(f"The user ran: {message['command']}\n{printed}")
        case "compaction" if is_summary(message):
            yield _summary(message)


def _injected(text: Any) -> Text:
    return Text("system", string(text), is_injected=True)


def _prompt(message: Part) -> Iterator[Item]:
    for skill in message.get("skills") or ():
        if skill.get("text"):
            yield _injected(skill["text"])
    if message["text"]:
        yield Text("user", string(message["text"]))
    for file in message.get("files") or ():
        mime, data = string(file["mime"]), string(file.get("data", ""))
        if mime in ("text/plain", "application/x-directory"):
            yield _injected(f"Attached: {file.get('name', '')}\n{_decoded(data)}")
        else:
            yield Text("user", "", (Attachment(mime, data),))


def _decoded(data: str) -> str:
    try:
        return base64.b64decode(data).decode(errors="replace")
    except ValueError:
        raise TypeError("an attached file is not base64") from None


def _summary(message: Part) -> Text:
    """OpenCode's summary and its quote of the last turn, or else a provider's sealed form."""
    if sealed := (message.get("native") or {}).get("messages"):
        return Text("system", "", is_compaction=True, opaque=len(as_text(sealed)))
    recent = (message.get("metadata") or {}).get("recent") or ""
    text = f"{string(message['summary'])}\n\n{string(recent)}".rstrip()
    return Text("system", text, is_compaction=True)


def _reply(message: Part, index: int) -> Iterator[Item]:
    has_failed = bool(message.get("error"))
    outputs: list[Item] = []
    if not has_failed:
        yield from usage_of(message, message["model"]["id"])
    for place, part in enumerate(message["content"]):
        match part["type"]:
            case "text" if part["text"]:
                yield Text("assistant", string(part["text"]))
            case "reasoning" if not has_failed:  # OpenCode leaves out a failed reply's.
                yield _thinking(part, (index, place))
            case "tool":
                yield Call(string(part["id"]), string(part["name"]), part["state"].get("input", {}))
                outputs += _output(part, (index, place))
    yield from outputs


def _thinking(part: Part, at: Address) -> Thinking:
    text, seal = string(part["text"]), part.get("native") or {}
    if details := seal.get("reasoningDetails"):
        return seals.of_details(details, text, at)
    return seals.of_provider_options({"native": seal}, text, at)


def _output(part: Part, at: Address) -> Iterator[Output]:
    state = part["state"]
    if state["status"] not in ("completed", "error"):
        return
    content = state.get("content") or ()
    texts = [string(one["text"]) for one in content if one["type"] == "text"]
    files = [one for one in content if one["type"] == "file"]
    attachments = tuple(Attachment(string(f["mime"]), from_url(f["uri"]).data) for f in files)
    has_failed = state["status"] == "error"
    if has_failed:
        texts.insert(0, string(state["error"]["message"]))
    pin = ""
    if part.get("executed"):
        pin = "the provider ran this tool"
    elif has_failed and state["error"].get("type") == "permission.rejected":
        pin = "a permission decision"
    yield Output(string(part["id"]), "\n".join(texts), attachments, has_failed, at, pin)


FORMAT = Format(items=_items)
