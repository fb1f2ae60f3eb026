"""What the provider said of recent requests, for frameworks whose histories do not record it."""

import threading
from collections.abc import Sequence
from typing import Any

from cachetools import LRUCache

from jev_prune import formats
from jev_prune.integrations.shared import Body, Request
from jev_prune.model.conversation import Call, Item, Output, Text, is_reply
from jev_prune.pruning.keys import digest
from jev_prune.session import Session

Key = tuple[str, int, str]
"""A request, by its session, its number of messages and a digest of the last one."""


class Outcomes:
    """In memory only: without a count the size is estimated, and nothing else changes."""

    def __init__(self) -> None:
        self._known: LRUCache[Key, Any] = LRUCache(10_000)
        self._lock = threading.Lock()

    def note(self, key: Key, outcome: Any) -> None:
        """`outcome` is the reply's usage, or the provider's refusal."""
        with self._lock:
            self._known[key] = outcome

    def request(self, session: Session, body: Body, format: str) -> Request:
        """With the count that came with its last reply, and its own refusal if it is a retry."""
        messages = formats.messages_of(body)
        answered = messages[: _start_of_last_reply(messages, format)]
        earlier, own = _key(session, answered, format), _key(session, messages, format)
        with self._lock:
            usage, refusal = self._known.get(earlier), self._known.pop(own, None)
        request = Request(session, body, format, None if isinstance(usage, Exception) else usage)
        if isinstance(refusal, Exception):
            request.recovers_from(refusal)
        return request


def key_of(request: Request) -> Key:
    return _key(request.session, formats.messages_of(request.body), request.format)


def _key(session: Session, messages: Sequence[Any], format: str) -> Key:
    last = formats.read(messages[-1:], format).items
    return session.name, len(messages), digest(*map(_words, last))


def _words(item: Item) -> str:
    if isinstance(item, Output):
        return item.call_id
    return item.text if isinstance(item, Text) else item.id if isinstance(item, Call) else ""


def _start_of_last_reply(messages: Sequence[Any], format: str) -> int:
    start = 0
    for index in reversed(range(len(messages))):
        if any(map(is_reply, formats.read([messages[index]], format).items)):
            start = index
        elif start:
            break
    return start
