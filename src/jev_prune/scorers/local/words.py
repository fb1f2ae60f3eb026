"""Text as sets of words and lines.

Everything works on bytes, whose `translate` and `split` are several times faster than a pattern.
"""

import re
from collections.abc import Iterable

_WORD_BYTES = bytes(c if re.match(rb"\w", bytes([c])) else 32 for c in range(256))
# Without these a line equals itself with a line number, a diff's mark or other spacing.
_SPACING = b" \t\r"
_GUTTER = "0123456789+-:|→".encode()
_SHORTEST_LINE = 19
_SEARCH_HIT = re.compile(rb"\n[\w./]++(?:-[A-Za-z][\w./]*+)*+[:-]\d+[:-]")
_COINED = re.compile(rb"[a-z][A-Z]|[^\W_]_[^\W_]|[A-Za-z]\d")
_STEM = re.compile(rb"([A-Za-z][a-z]{2,5}+|\n)[a-z]*+")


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
    lines = data.translate(None, _SPACING).split(b"\n")
    return {bare for line in lines if len(bare := line.lstrip(_GUTTER)) >= _SHORTEST_LINE}


def without_places(hits: bytes) -> bytes:
    """Search results without the file and line number before each."""
    return _SEARCH_HIT.sub(b"\n", b"\n" + hits)


def names_among(words: Iterable[bytes]) -> set[bytes]:
    """The words that somebody made up, such as `parse_header` and `retryCount`."""
    return set(filter(_COINED.search, [word for word in words if 8 <= len(word) <= 64]))


def stems_of(words: list[bytes]) -> Iterable[list[bytes]]:
    """For each word the openings of its parts: `parseHeaders` has `parse` and `header`."""
    stems = b" ".join(_STEM.findall(b" \n ".join(words))).lower()
    return map(bytes.split, stems.split(b"\n")) if words else ()
