# mypy: disable-error-code="import-not-found"
"""Hermes's messages, to the bridge and back.

Hermes keeps one shape of message, and turns it into each provider's format at the last moment.
Editing that shape serves every format alike.
"""

import json
from typing import Any

from agent.tool_dispatch_helpers import make_tool_result_message

from .bridge import Json
from .fold import Fold

_UNTRUSTED = "<untrusted_tool_result"


def is_reply(message: Json) -> bool:
    """Hermes closes a stopped turn in the model's name, though the model has seen nothing new."""
    return message.get("role") == "assistant" and (
        bool(message.get("tool_calls")) or not _text(message).startswith("Operation interrupted")
    )


def as_untrusted(tool: str, content: Any) -> Any:
    """`content` in the frame by which Hermes warns the model of text from outside, for `tool`."""
    return make_tool_result_message(tool, content, "")["content"]


class View:
    """The edits that the bridge has sent for one session. The stored history never changes."""

    def __init__(self) -> None:
        self.fold = Fold()
        self._excerpts: dict[tuple[str, str], str] = {}
        self._dropped: set[str] = set()
        """Signatures of the thinking that the edits invalidate."""

    def for_bridge(self, messages: list[Json], model: str, sends_reasoning: bool) -> list[Json]:
        """In Anthropic's format, the one that can carry signed thinking; indexes are the same.

        Known excerpts go in place of their originals, so a step costs what the model sees and not
        what the session ever held. Hermes stores every model's reasoning as plain text, and
        `sends_reasoning` back only to the few that require it.
        """
        excerpts = self._by_index(messages)
        replies = [at for at, message in enumerate(messages) if is_reply(message)]
        converted = []
        for at, message in enumerate(messages):
            role, content = message.get("role"), excerpts.get(at) or _content(message)
            if role == "tool":
                result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id") or ""}
                role, content = "user", [result | {"content": content}]
            elif is_reply(message):
                thinking = (
                    _thinking(message, at == replies[-1]) if "claude" in model.lower() else []
                )
                if sends_reasoning and not thinking:
                    thinking = [{"type": "thinking", "thinking": message.get("reasoning_content")}]
                content = [
                    *thinking,
                    *_parts(content),
                    *map(_call, message.get("tool_calls") or []),
                ]
            elif role != "user":
                role = "system"
            converted.append({"role": role, "content": content})
        return converted

    def update(self, messages: list[Json], reply: Json) -> None:
        excerpts = self._by_index(messages) | {e["at"][0]: e["text"] for e in reply["edits"]}
        self._excerpts = {
            key: text for at, text in excerpts.items() if text != (key := _key(messages[at]))[1]
        }
        for at, _ in reply["drop_thinking"]:
            self._dropped |= _signatures(messages[at])

    def apply(self, whole: list[Json]) -> list[Json]:
        """Copies of the messages, as the model is to see them."""
        messages = self.fold.apply(whole)
        shown = [dict(message) for message in messages]
        for at, text in self._by_index(messages).items():
            shown[at]["content"] = _in_place_of(messages[at], text)
            shown[at].pop("_anthropic_content_blocks", None)
        for message in shown:
            if self._dropped & _signatures(message):
                for field in ("reasoning_details", "reasoning_content", "anthropic_content_blocks"):
                    message.pop(field, None)
        return self.fold.for_request(shown, whole)

    def cuts(self) -> set[object]:
        """Gains a member whenever something more is taken out."""
        return {*self._excerpts, self.fold.head}

    def _by_index(self, messages: list[Json]) -> dict[int, str]:
        # A later output with the same id and text is a new result, not the one that was cut.
        unused = dict(self._excerpts)
        return {
            at: unused.pop(key)
            for at, message in enumerate(messages)
            if message.get("role") == "tool" and (key := _key(message)) in unused
        }


def _key(message: Json) -> tuple[str, str]:
    return message.get("tool_call_id") or "", _text(message)


def _content(message: Json) -> Any:
    # A stored message has what was sent for it, with the notes of other plugins, in this field.
    content = message.get("api_content") or message.get("content") or ""
    if isinstance(content, dict):
        return content["content"] if content.get("_multimodal") else json.dumps(content)
    return content


def _parts(content: Any) -> list[Json]:
    if isinstance(content, list):
        return [p if isinstance(p, dict) else {"type": "text", "text": str(p)} for p in content]
    return [{"type": "text", "text": str(content)}]


def _text(message: Json) -> str:
    return "\n".join(part["text"] for part in _parts(_content(message)) if "text" in part)


def _in_place_of(message: Json, text: str) -> Any:
    if _text(message).startswith(_UNTRUSTED):  # The cut may have taken the frame with it.
        text = as_untrusted(message.get("name") or message.get("tool_name") or "mcp_tool", text)
    for part in _parts(_content(message)):
        if "cache_control" in part:
            return [{"type": "text", "text": text, "cache_control": part["cache_control"]}]
    return text


def _call(call: Json) -> Json:
    function = call.get("function") or {}
    arguments: Any = function.get("arguments")
    try:
        arguments = json.loads(arguments)
    except (TypeError, ValueError):
        arguments = arguments or {}
    name = function.get("name") or ""
    return {"type": "tool_use", "id": call.get("id") or "", "name": name, "input": arguments}


def _thinking(message: Json, is_last: bool) -> list[Json]:
    """Hermes sends Anthropic the last reply's thinking only, and OpenRouter every reply's."""
    return [
        {"type": "thinking", "thinking": d.get("thinking") or d.get("text"), "signature": signature}
        for d in message.get("reasoning_details") or []
        if isinstance(d, dict) and (signature := d.get("signature") or d.get("data"))
        if is_last or str(d.get("type")).startswith("reasoning.")
    ]


def _signatures(message: Json) -> set[str]:
    return {block["signature"] for block in _thinking(message, is_last=True)}
