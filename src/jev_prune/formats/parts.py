"""Content parts, which every format spells a little differently."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from jev_prune.errors import InputError
from jev_prune.model.conversation import Address, Attachment, Call, Item, Output, Text

Part = dict[str, Any]

_TEXT = frozenset({"text", "input_text", "output_text"})
_FOREIGN = "holds content other than text and images"


def plain(value: Any) -> Part:
    """A message or part as a dictionary. Agent loops put the SDKs' own objects in their lists."""
    if isinstance(value, dict):
        return value
    if not hasattr(value, "model_dump"):
        raise TypeError(f"found {type(value).__name__} where an object belongs")
    dumped: Part = value.model_dump(exclude_none=True)
    return dumped


def string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"found {type(value).__name__} where a string belongs")
    return value


def as_text(value: Any) -> str:
    """Anything else the model reads, such as tool definitions, so that it can be counted."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def arguments_of(raw: Any) -> Any:
    try:
        return json.loads(raw) if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        return raw


def each_message(messages: list[Any], items: Callable[[Part, int], Iterable[Item]]) -> list[Item]:
    """Read every message with `items`, naming the first that is malformed."""
    found: list[Item] = []
    for index, message in enumerate(messages):
        try:
            for item in items(plain(message), index):
                if isinstance(item, Text | Call) and not item.at:
                    item.at = (index,)
                found.append(item)
        except KeyError as error:
            raise InputError(f"message {index + 1} lacks the field {error}") from None
        except (TypeError, AttributeError) as error:
            raise InputError(f"message {index + 1} is malformed: {error}") from None
    return found


def content_of(content: Any) -> tuple[str, tuple[Attachment, ...]]:
    text, attachments, _ = _split(content)
    return text, attachments


def output_of(call_id: Any, content: Any, at: Address, is_error: bool = False) -> Output:
    """A tool result. One that could not be put back exactly is pinned."""
    text, attachments, foreign = _split(content)
    return Output(string(call_id), text, attachments, is_error, at, _FOREIGN if foreign else "")


def _split(content: Any) -> tuple[str, tuple[Attachment, ...], bool]:
    if content is None or isinstance(content, str):
        return content or "", (), False
    if not isinstance(content, list):
        return as_text(content), (), True
    texts, attachments, foreign = [], [], False
    for part in content:
        if hasattr(part, "model_dump"):
            part = plain(part)
        if isinstance(part, dict) and part.get("type") in _TEXT:
            texts.append(string(part["text"]))
        elif isinstance(part, dict) and (attachment := _attachment(part)):
            attachments.append(attachment)
        else:
            texts.append(as_text(part))
            foreign = True
    return "\n".join(texts), tuple(attachments), foreign


def _attachment(part: Part) -> Attachment | None:
    match part:
        case {"source": {"type": "base64", "media_type": str(kind), "data": str(data)}}:
            return Attachment(kind, data)
        case {"type": "image", "mimeType": str(kind), "data": str(data)}:
            return Attachment(kind, data)
        case (
            {"type": "image", "source": {"url": str(url)}}
            | {"image_url": str(url) | {"url": str(url)}}
            | {"file_data": str(url)}
            | {"file": {"file_data": str(url)}}
        ):
            return from_url(url)
    return None


def from_url(url: str) -> Attachment:
    header, found, data = url.partition(";base64,")
    if found and header.startswith("data:"):
        return Attachment(header.removeprefix("data:"), data)
    return Attachment("image/*", url)


def to_url(attachment: Attachment) -> str:
    if attachment.is_link:
        return attachment.data
    return f"data:{attachment.media_type};base64,{attachment.data}"


def replaced(
    content: Any, new: Output, text_type: str, attach: Callable[[Attachment], Part]
) -> str | list[Part]:
    """`new` in the shape of `content`. Cache marks and unknown fields move to its one text part."""
    if not isinstance(content, list) and not new.attachments:
        return new.text
    merged: Part = {"type": text_type}
    for part in map(plain, content if isinstance(content, list) else []):
        if part.get("type") in _TEXT:
            merged |= part
        elif "cache_control" in part:
            merged["cache_control"] = part["cache_control"]
    # Providers refuse an empty text part.
    text = [merged | {"text": new.text}] if new.text else []
    return [*text, *map(attach, new.attachments)]
