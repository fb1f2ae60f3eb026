"""Text as sets of words and lines.

Everything works on bytes, whose `translate` and `split` are several times faster than a pattern.
The lines and names are a quick approximation of `lab.training.facts`.
"""

import re
from collections.abc import Iterable

_WORD_BYTES = bytes(c if re.match(rb"\w", bytes([c])) else 32 for c in range(256))
# Without these a line equals itself with a line number, a diff's mark or other indentation.
_GUTTER = " 0123456789+-:|→".encode()
_SHORTEST_LINE = 24
_SEARCH_HIT = re.compile(rb"\n[\w./]++(?:-[A-Za-z][\w./]*+)*+[:-]\d+[:-]")
_COINED = re.compile(rb"[a-z][A-Z]|[^\W_]_[^\W_]|[A-Za-z]\d")


def encoded(text: str) -> bytes:
    """`text` as bytes, with the lines of JSON-wrapped text unwrapped."""
    data = text.encode("utf-8", "replace")
    if b"\\" in data and data.count(b"\\n") > 2 * data.count(b"\n"):
        return data.replace(b"\\n", b"\n").replace(b"\\t", b"\t").replace(b'\\"', b'"')
    return data


def words_of(data: bytes) -> set[bytes]:
    return set(data.translate(_WORD_BYTES).split())


def lines_of(data: bytes) -> set[bytes]:
    """The lines that are too long to be guessed, without their decoration."""
    lines = data.translate(None, b"\t\r").split(b"\n")
    return {bare for line in lines if len(bare := line.lstrip(_GUTTER)) >= _SHORTEST_LINE}


def without_places(hits: bytes) -> bytes:
    """Search results without the file and line number before each."""
    return _SEARCH_HIT.sub(b"\n", b"\n" + hits)


def names_among(words: Iterable[bytes]) -> set[bytes]:
    """The words that somebody made up, such as `parse_header` and `retryCount`."""
    long = [word for word in words if 8 <= len(word) <= 64 and not word[:1].isdigit()]
    return set(filter(_COINED.search, long))
