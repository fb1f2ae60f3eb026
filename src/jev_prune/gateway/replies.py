"""What a provider's reply says about the context, read as it goes by."""

import json
import re
import time
from typing import Any

from jev_prune.model.conversation import Usage

_OVERFLOW = re.compile(
    rb"context_length_exceeded|prompt is too long|maximum context length"
    rb"|exceeds? (?:the )?(?:available )?context",
    re.IGNORECASE,
)
_LONGEST_LINE = 16 * 2**20


def is_overflow(error: bytes) -> bool:
    return _OVERFLOW.search(error) is not None


class Watcher:
    """Follows one reply, which is a stream of server-sent events or one JSON object.

    It changes nothing, unless it is given an event to send `instead_of_overflow`.
    """

    def __init__(self, model: str, instead_of_overflow: bytes = b"") -> None:
        self.input = self.output = 0
        self._model, self._time = model, time.time()
        self.overflowed = False
        self.counts_reasoning = False
        """Whether the provider says that its count includes earlier turns' reasoning."""
        self.instead_of_overflow = instead_of_overflow
        self._partial = bytearray()

    def usage(self) -> Usage | None:
        return Usage(self.input, self.output, 0, self._model, self._time) if self.input else None

    def feed(self, chunk: bytes) -> bytes:
        """Take the next bytes of a stream, and return what the client gets for them."""
        self._partial += chunk
        if b"\n" not in chunk and len(self._partial) < _LONGEST_LINE:
            return b"" if self.instead_of_overflow else chunk
        end = self._partial.rfind(b"\n") + 1 or len(self._partial)
        lines = bytes(self._partial[:end]).splitlines(keepends=True)
        del self._partial[:end]
        checked = b"".join(map(self._line, lines))
        return checked if self.instead_of_overflow else chunk

    def rest(self) -> bytes:
        """What `feed` held back, once the stream has ended."""
        return bytes(self._partial) if self.instead_of_overflow else b""

    def read(self, document: bytes) -> None:
        """Take a whole reply, or one event's data."""
        try:
            event = json.loads(document)
            reply = event.get("response") or event.get("message") or event
            reply = reply if isinstance(reply, dict) else event
            if error := reply.get("error") or (event.get("type") == "error" and event):
                self.overflowed |= is_overflow(json.dumps(error).encode())
            self._count(reply.get("usage") or {})
        except (ValueError, RecursionError, AttributeError, TypeError):
            pass  # Not ours to judge: the client gets it as it came.

    def _line(self, line: bytes) -> bytes:
        if line.startswith(b"data:") and (b'"usage"' in line or b'"error"' in line):
            known = self.overflowed
            self.read(line[5:])
            if self.overflowed:
                return b"data: {}\n" if known else b"data: " + self.instead_of_overflow + b"\n"
        return line

    def _count(self, usage: dict[str, Any]) -> None:
        def total(*names: str) -> int:
            return sum(int(usage.get(name) or 0) for name in names)

        # Anthropic counts cached tokens apart; OpenAI includes them.
        cached = total("cache_read_input_tokens", "cache_creation_input_tokens")
        self.input = max(self.input, total("input_tokens", "prompt_tokens") + cached)
        self.output = max(self.output, total("output_tokens", "completion_tokens"))
