"""A name for a session whose client gives none. Look-alikes may share it."""

from typing import Any

from jev_prune.model.conversation import Call, Item, Output, Text
from jev_prune.pruning.keys import digest, fingerprint

_OWNER_FIELDS = ("user", "safety_identifier", "prompt_cache_key")
_LENGTH = 16


def guess(body: dict[str, Any], items: list[Item]) -> str:
    """By its first call and result. Not by its first message, where some clients put a clock."""
    call = next((item for item in items if isinstance(item, Call)), Call("", "", None))
    output = next(item for item in items if isinstance(item, Output))
    return digest(_owner(body), call.name, *call.strings(), fingerprint(output))[:_LENGTH]


def in_format_1(body: dict[str, Any], items: list[Item]) -> str:
    """The name under which an archive from version 0.1.0 has this session's prunes."""
    said = next((item.text for item in items if isinstance(item, Text) and item.kind == "user"), "")
    caller = None
    for item in items:
        if isinstance(item, Call):
            caller = item.at[:1]
        # That version did not read a result that stands in the message of its call.
        elif isinstance(item, Output) and item.at[:1] != caller:
            return digest(_owner(body), said, fingerprint(item))[:_LENGTH]
    return ""


def _owner(body: dict[str, Any]) -> str:
    return repr([body.get(field) for field in _OWNER_FIELDS])
