"""Recognising text that looks like a credential: by its shape, its name or its place in a command.

Every rule reads a bounded stretch of text for each place that it rejects, so time is linear.
"""

from bisect import bisect_right
from collections.abc import Sequence

from jev_prune.model.conversation import Range
from jev_prune.model.secrets import names, shapes

MASK = "[masked credential]"


def find(text: str) -> list[Range]:
    """Where the credentials are, in order and not overlapping."""
    return merged([*shapes.find(text), *names.find(text)])


def merged(ranges: list[Range]) -> list[Range]:
    joined: list[Range] = []
    for start, end in sorted(ranges):
        if joined and start <= joined[-1][1]:
            start, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((start, end))
    return joined


def mask(text: str) -> str:
    return mask_ranges(text, find(text))


def mask_ranges(text: str, ranges: list[Range]) -> str:
    edges = [0, *(edge for span in ranges for edge in span), len(text)]
    return MASK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def within(found: Sequence[Range], start: int, end: int) -> list[Range]:
    """The parts of `found` that lie in a slice of the text, as offsets into that slice.

    Credentials are sought in the whole text, since a cut may halve one or part it from its name.
    """
    inside = []
    at = bisect_right(found, start, key=lambda span: span[1])
    while at < len(found) and found[at][0] < end:
        first, last = found[at]
        inside.append((max(first, start) - start, min(last, end) - start))
        at += 1
    return inside
