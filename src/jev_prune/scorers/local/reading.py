"""What one text holds, span by span. It depends on that text alone, so it is remembered."""

from collections.abc import Iterator, Set
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from jev_prune.model.conversation import Range
from jev_prune.pruning.spans import split
from jev_prune.scorers.local import words

MOST_SPANS = 1000
"""Of one text. Reading takes 20 times a text's memory, so only so much of a longer one is read."""
LONG = 400_000
"""Characters from which a text may have more spans than that."""
_REMEMBERED = 1_500_000
"""Characters: what the largest context windows hold of output, or a few ordinary ones."""

SHAPE = ("size", "before", "after", "width", "indent", "colons", "brackets", "slashes")
_NO_SIGN = bytes(set(range(256)).difference(b"\n\t:(/"))


class Reading(NamedTuple):
    """One entry for each span. Tuples are smaller than sets, and the collector skips them."""

    ranges: tuple[Range, ...]
    words: tuple[tuple[bytes, ...], ...]
    lines: tuple[tuple[bytes, ...], ...]
    shape: tuple[tuple[float, ...], ...]


def _weight(reading: Reading) -> int:
    return reading.ranges[-1][1] + 100


@cached(LRUCache(_REMEMBERED, _weight), lock=Lock())
def read(text: str, is_search: bool) -> Reading:
    ranges = split(text)
    return _reading(ranges, [words.encoded(text[start:end]) for start, end in ranges], is_search)


def skim(text: str, is_search: bool, wanted: Set[bytes]) -> Reading:
    """Of each stretch of a long text, read only the span with the most `wanted` words."""
    ranges, texts = zip(*_best_spans(text, wanted), strict=True)
    return _reading(list(ranges), list(texts), is_search)


def _best_spans(text: str, wanted: Set[bytes]) -> Iterator[tuple[Range, bytes]]:
    def hits(span: Range) -> int:
        return len(words.words_of(words.encoded(text[slice(*span)])) & wanted)

    spans = split(text)
    step = -(-len(spans) // MOST_SPANS)
    read_until = 0
    for first in range(0, len(spans), step):
        start, end = max(spans[first : first + step], key=hits)
        if read_until < start:
            yield (read_until, start), b""
        yield (start, end), words.encoded(text[start:end])
        read_until = end
    if read_until < len(text):
        yield (read_until, len(text)), b""


def _reading(ranges: list[Range], texts: list[bytes], is_search: bool) -> Reading:
    length = ranges[-1][1]
    shape = []
    for (start, end), text in zip(ranges, texts, strict=True):
        count = text.translate(None, _NO_SIGN).count
        height = count(b"\n") + 1
        size = len(text) + 1
        shape.append(
            (
                size,
                start,
                length - end,
                size / height,
                (text.count(b"  ") + count(b"\t")) / height,
                count(b":") / height,
                count(b"(") / height,
                count(b"/") / height,
            )
        )
    plain = map(words.without_places, texts) if is_search else texts
    return Reading(
        tuple(ranges),
        tuple(map(tuple, map(words.words_of, texts))),
        tuple(map(tuple, map(words.lines_of, plain))),
        tuple(shape),
    )
