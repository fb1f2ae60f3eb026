"""Short names for content, which outlive positions, restarts and forks."""

import hashlib
import re

from jev_prune.model.conversation import Call, Output, Text

_ARGUMENT_OPENING = 200
_REPLY_KEY_LENGTH = 12
_PUNCTUATION = re.compile(r"[^A-Za-z0-9]")


def digest(*texts: str) -> str:
    hashed = hashlib.sha256()
    for text in texts:
        hashed.update(b"%d:" % len(text))
        hashed.update(text.encode("utf-8", "surrogatepass"))
    return hashed.hexdigest()[:32]


def call_key(call_id: str) -> str:
    """Some hosts strip an id's punctuation between storing a call and sending it.

    Two ids can share a key, so a key alone never says which output is meant.
    """
    return _PUNCTUATION.sub("", call_id)


def fingerprint(output: Output) -> str:
    return digest(call_key(output.call_id), output.text, *(a.data for a in output.attachments))


def reply_key(item: Call | Text) -> str:
    """Tells something that the model wrote from the rest. Empty if it wrote nothing."""
    if item.known_key is None:
        words = _telling_words(item)
        item.known_key = digest(*words)[:_REPLY_KEY_LENGTH] if any(words) else ""
    return item.known_key


def _telling_words(item: Call | Text) -> list[str]:
    if isinstance(item, Text):
        return [item.text.strip()]
    return [call_key(item.id), item.name, *(text[:_ARGUMENT_OPENING] for text in item.strings())]
