"""The marks by which a request says where, and for how long, the provider is to cache it."""

import re
from collections.abc import Iterable
from typing import Any

from jev_prune.formats import parts
from jev_prune.formats.parts import Part, dig

_LIFETIME = re.compile(r"(\d{1,4})([mh])")
_MARKED_MESSAGES = 4
"""Clients put their marks on the last few messages."""


def lifetime(body: Part, messages: list[Any]) -> int:
    """The seconds for which the request asks that its history be cached, or 0."""
    marked = _last_mark(reversed(messages[-_MARKED_MESSAGES:])) or body
    mark = marked.get("cache_control") or marked.get("cachePoint")
    asked = dig(body, "prompt_cache_options", "ttl") or dig(mark, "ttl") or ("5m" if mark else "")
    found = _LIFETIME.fullmatch(str(asked))
    return int(found[1]) * (60 if found[2] == "m" else 3600) if found else 0


def hand_on_mark(record: Any, removed: list[Any], kept: list[Any]) -> None:
    """Marks a new record if the fold took the only mark, without which nothing would be cached."""
    if not isinstance(record, dict):
        return  # The frameworks mark each request afresh, after we have fitted it.
    if _last_mark(reversed(kept)) or not (mark := _last_mark(reversed(removed))):
        return
    if isinstance(record["content"], str):
        record["content"] = [{"type": "text", "text": record["content"]}]
    if "cachePoint" in mark:  # In Converse a mark is a block of its own.
        record["content"].append(mark)
    else:
        record["content"][0] |= mark


def _last_mark(newest_first: Iterable[Any]) -> Part:
    for message in newest_first:
        if isinstance(message, dict) and isinstance(message.get("content"), str):
            continue  # Only parts take marks, and this scan runs at every request.
        for part in reversed(parts.objects_in(dig(message, "content") or dig(message, "output"))):
            if mark := parts.cache_marks(part):
                return mark
    return {}
