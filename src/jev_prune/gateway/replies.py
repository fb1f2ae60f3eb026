"""What a provider's reply says about the context, read as it goes by."""

import json
import time
from typing import Any

from jev_prune import formats
from jev_prune.formats import overflow
from jev_prune.gateway import streams
from jev_prune.model.conversation import Usage

_MAY_BE_OVERFLOW = (400, 413, 422, 500)
"""Not 429: a limit on the rate is worded much like one on the size."""
_FILLS_A_SMALL_WINDOW = 16_000
"""Bytes. A smaller request that is refused with no words has some other fault."""
_PRELUDES = ("response.created", "response.queued", "response.in_progress")
"""Events that a Responses stream sends before it has looked at the request."""


class Watcher:
    """Follows one reply, and changes nothing."""

    def __init__(self, format: str, model: str) -> None:
        self.model = model
        self.usage: Usage | None = None
        self.has_begun = False
        self.overflowed = False
        self.stated_window = 0
        self._format, self._time = formats.get(format), time.time()
        self._framing: streams.Framing = streams.Lines()

    def start(self, content_type: str) -> None:
        self._framing = streams.framing_of(content_type)

    def feed(self, chunk: bytes) -> bytes:
        """Take the reply's next bytes, or none at its end. Returns what the client is to get."""
        for document in self._framing.split(chunk):
            self.read(document)
        return chunk

    def read(self, document: bytes) -> None:
        """Take a whole reply, one event, or a list of events."""
        try:
            parsed = json.loads(document)
            for event in parsed if isinstance(parsed, list) else [parsed]:
                self._note(event)
        except (ValueError, RecursionError, AttributeError, TypeError):
            pass  # Not ours to judge: the client gets it as it came.

    def read_refusal(self, status: int, body: bytes, request_size: int) -> None:
        if status in _MAY_BE_OVERFLOW:
            self._read_error(body.decode(errors="replace"))
        # A limit in bytes gives no figure, and Cerebras gives no words.
        is_wordless = status == 400 and not body and request_size >= _FILLS_A_SMALL_WINDOW
        self.overflowed = self.overflowed or status == 413 or is_wordless

    def _read_error(self, text: str) -> None:
        limit = overflow.limit_in(text)
        if limit is not None:
            self.overflowed, self.stated_window = True, limit or self.stated_window

    def _note(self, event: dict[str, Any]) -> None:
        self.has_begun = self.has_begun or event.get("type") not in _PRELUDES
        if event.get("type") == "error":
            self._read_error(json.dumps(event))
        elif error := (event.get("response") or event).get("error"):
            self._read_error(json.dumps(error))
        elif counted := self._format.usage(event):
            # A stream gives its counts in several events, and later ones may leave some out.
            known = self.usage or counted
            self.usage = Usage(
                counted.input or known.input,
                counted.output or known.output,
                counted.cached or known.cached,
                self.model,
                self._time,
            )


class OverflowReplacer(Watcher):
    """Sends another event in place of one that reports an overflow, in server-sent events."""

    def __init__(self, format: str, model: str, replacement: bytes) -> None:
        super().__init__(format, model)
        self._replacement = replacement
        self._lines = streams.Lines()

    def feed(self, chunk: bytes) -> bytes:
        return b"".join(map(self._passed_on, self._lines.lines(chunk)))

    def _passed_on(self, line: bytes) -> bytes:
        was_replaced = self.overflowed
        document = streams.document_in(line)
        if document:
            self.read(document)
        if not (document and self.overflowed):
            return line
        return b"data: %s\n" % (b"{}" if was_replaced else self._replacement)
