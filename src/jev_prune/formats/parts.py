"""Content parts, which every format spells a little differently."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from jev_prune.errors import InputError
from jev_prune.formats import media
from jev_prune.model.conversation import (
    CANNOT_SHORTEN,
    Address,
    Attachment,
    Call,
    Item,
    Output,
    Text,
)

Part = dict[str, Any]

CITED = "later replies may cite it by position"
LOADS_TOOLS = "it loads tool definitions"
PERMISSION = "it is a permission decision"

_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
_TEXT = frozenset({"text", "input_text", "output_text"})
# The provider reads a browser's open tabs from this part, so it stays beside an excerpt.
_STAYS = "browser_state"


def plain(value: Any) -> Part:
    """A message or part as a dictionary. Agent loops put the SDKs' own objects in their lists."""
    if isinstance(value, dict):
        return value
    if not hasattr(value, "model_dump"):
        raise TypeError(f"found {type(value).__name__} where an object belongs")
    dumped: Part = value.model_dump(exclude_none=True)
    return dumped


def objects_in(value: Any) -> list[Part]:
    """The objects of a list, for fields in which anything else can be passed over."""
    members = value if isinstance(value, list | tuple) else ()
    return [plain(one) for one in members if isinstance(one, dict) or hasattr(one, "model_dump")]


def dig(value: Any, *keys: str) -> Any:
    """What stands under these keys, one inside the other, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else getattr(value, key, None)
    return value


def string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"found {type(value).__name__} where a string belongs")
    return value


def optional(value: Any) -> str:
    """A string that may be null, as local servers' call ids are."""
    return "" if value is None else string(value)


def as_text(value: Any) -> str:
    """Anything else the model reads, such as tool definitions, so that it can be counted."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def arguments_of(raw: Any) -> Any:
    try:
        return json.loads(raw) if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        return raw


def each_message(
    messages: list[Any],
    items: Callable[[Any, int], Iterable[Item]],
    opened: Callable[[Any], Any] = plain,
) -> list[Item]:
    """Read every message with `items`, naming the first that is malformed."""
    found: list[Item] = []
    for index, message in enumerate(messages):
        try:
            for item in items(opened(message), index):
                if isinstance(item, Text | Call) and not item.at:
                    item.at = (index,)
                found.append(item)
        except KeyError as error:
            raise InputError(f"message {index + 1} lacks the field {error}") from None
        except (TypeError, AttributeError) as error:
            raise InputError(f"message {index + 1} is malformed: {error}") from None
        except RecursionError:
            raise InputError(f"message {index + 1} is nested too deeply") from None
    return found


def content_of(content: Any) -> tuple[str, tuple[Attachment, ...]]:
    text, attachments, _ = _split(content)
    return text, attachments


def output_of(call_id: Any, content: Any, at: Address, is_error: bool = False) -> Output:
    """A tool result. One that holds what an excerpt could not stand for is pinned."""
    text, attachments, pin = _split(content)
    return Output(optional(call_id), text, attachments, is_error, at, pin)


def _split(content: Any) -> tuple[str, tuple[Attachment, ...], str]:
    if content is None or isinstance(content, str):
        return content or "", (), ""
    if not isinstance(content, list | tuple):
        return as_text(content), (), CANNOT_SHORTEN
    texts: list[str] = []
    attachments: list[Attachment] = []
    pin = ""
    for part in content:
        if hasattr(part, "model_dump"):
            part = plain(part)
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in _TEXT:
            texts.append(string(part["text"]))
        elif kind == _STAYS:
            continue
        elif isinstance(part, dict) and (attachment := media.of_part(part)):
            attachments.append(attachment)
        elif kind in ("search_result", "document") and (body := _body_of(part)) is not None:
            text, inner, _ = _split(body)
            heading = (part.get(key) for key in ("title", "source", "context"))
            texts.append("\n".join([*(line for line in heading if isinstance(line, str)), text]))
            attachments += inner
        else:
            texts.append(as_text(part))
            pin = LOADS_TOOLS if kind == "tool_reference" else pin or CANNOT_SHORTEN
        if kind in ("search_result", "document") and dig(part, "citations", "enabled"):
            pin = CITED
    return "\n".join(texts), tuple(attachments), pin


def _body_of(part: Part) -> Any:
    """What a search result or a text document says."""
    return part.get("content") or dig(part, "source", "content") or dig(part, "source", "data")


def replaced(
    content: Any, new: Output, text_type: str, attach: Callable[[Attachment], Part]
) -> str | list[Part]:
    """`new` in the shape of `content`. Cache marks and unknown fields move to its one text part."""
    if not isinstance(content, list | tuple) and not new.attachments:
        return new.text
    old = objects_in(content)
    merged: Part = {"type": text_type}
    for part in old:
        if part.get("type") in _TEXT:
            merged |= part
        elif part.get("type") != _STAYS:
            merged |= cache_marks(part)
    attached = list(map(attach, new.attachments))
    if new.text:
        attached.insert(0, merged | {"text": new.text})
    elif attached:  # Providers refuse an empty text part.
        attached[-1] |= cache_marks(merged)
    return attached + [part for part in old if part.get("type") == _STAYS]


def cache_marks(part: Part) -> Part:
    return {key: part[key] for key in _CACHE_MARKS if part.get(key)}
