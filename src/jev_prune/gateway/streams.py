"""The JSON documents in a reply that comes bit by bit."""

import base64
import json
import struct
from collections.abc import Iterator
from typing import Protocol

LONGEST = 16 * 2**20
"""The most bytes that are held for one document. A longer one goes unread."""

_AWS_PRELUDE = struct.Struct(">III")
"""A frame's length, that of its headers, and a checksum. Another checksum ends the frame."""
_AWS_CHECKSUM = 4


class Framing(Protocol):
    def split(self, chunk: bytes) -> Iterator[bytes]:
        """The documents that `chunk` completes. An empty chunk is the end of the reply."""


def framing_of(content_type: str) -> Framing:
    if content_type == "application/vnd.amazon.eventstream":
        return AwsEvents()
    return Whole() if content_type == "application/json" else Lines()


class Lines:
    """Server-sent events, or a document on each line."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def split(self, chunk: bytes) -> Iterator[bytes]:
        return filter(None, map(document_in, self.lines(chunk)))

    def lines(self, chunk: bytes) -> list[bytes]:
        self._partial += chunk
        if chunk and b"\n" not in chunk and len(self._partial) < LONGEST:
            return []
        end = self._partial.rfind(b"\n") + 1 or len(self._partial)
        lines = bytes(self._partial[:end]).splitlines(keepends=True)
        del self._partial[:end]
        return lines


def document_in(line: bytes) -> bytes:
    return line.removeprefix(b"data:") if line.startswith((b"data:", b"{")) else b""


class Whole:
    """One document, which for Gemini is a list of events."""

    def __init__(self) -> None:
        self._held = bytearray()

    def split(self, chunk: bytes) -> Iterator[bytes]:
        if not chunk:
            whole, self._held = self._held, bytearray()
            yield bytes(whole)
        elif len(self._held) < LONGEST:
            self._held += chunk


class AwsEvents:
    """Bedrock's binary frames."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._is_lost = False

    def split(self, chunk: bytes) -> Iterator[bytes]:
        if self._is_lost:
            return
        self._partial += chunk
        while len(self._partial) >= _AWS_PRELUDE.size:
            length, headers_length, _ = _AWS_PRELUDE.unpack_from(self._partial)
            start = _AWS_PRELUDE.size + headers_length
            self._is_lost = not start + _AWS_CHECKSUM <= length <= LONGEST
            if self._is_lost or len(self._partial) < length:
                return
            frame = bytes(self._partial[: length - _AWS_CHECKSUM])
            del self._partial[:length]
            yield _aws_document(frame[:start], frame[start:])


def _aws_document(headers: bytes, payload: bytes) -> bytes:
    if b":exception-type" in headers:
        return b'{"error": %s}' % payload
    try:
        # The invoke routes wrap the maker's own event.
        return base64.b64decode(json.loads(payload)["bytes"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return payload
