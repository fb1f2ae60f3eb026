"""Splitting an output into the spans that are kept or cut as one."""

import re

from jev_prune.conversation import Range

SHORTEST = 160
LONGEST = 560
FEWEST_LINES = 3
LONGEST_LINE = 3000

# A line number, as hosts and `nl` print it, and a diff's mark.
_GUTTER = r"(?: *+\d++(?:→|\t|: ?|\|)|[+ ])?+"
# Where a span may end, best first: before a top-level block or a hunk, then after a blank line.
_BLOCK = re.compile(rf"\n(?:{_GUTTER}\r?\n(?={_GUTTER}\S)|(?=diff --git |@@ )|--\n)")
_PARAGRAPH = re.compile(rf"\n{_GUTTER}\r?\n")
# The same inside a huge line: JSON-wrapped text, progress bars, data, prose.
_BREAKS_IN_A_LINE = ("\\n\\n", "\\n", "\r", "},", ", ", " ", ",")


def split(text: str) -> list[Range]:
    """Ranges that cover `text` in order. They hold whole lines unless a line is huge."""
    spans = []
    start = 0
    while len(text) - start > 2 * SHORTEST:
        end = _end_of_span(text, start)
        if len(text) - end < SHORTEST // 2 or (
            len(text) - end < LONGEST
            and text[end - 1] == "\n"
            and text.count("\n", end, -1) < FEWEST_LINES - 1
        ):
            break
        spans.append((start, end))
        start = end
    spans.append((start, len(text)))
    return spans


def _end_of_span(text: str, start: int) -> int:
    low, high = start + SHORTEST, start + LONGEST
    if found := _BLOCK.search(text, low, high) or _PARAGRAPH.search(text, low, high):
        end = found.end()
    else:
        end = (
            text.find("\n", low + SHORTEST // 2, start + LONGEST_LINE) + 1
            or text.rfind("\n", start, high) + 1
        )
    if not end:
        if len(text) - start <= LONGEST_LINE and text[start - 1 : start] in ("", "\n"):
            return len(text)
        for mark in _BREAKS_IN_A_LINE:
            if (at := text.rfind(mark, low, high)) >= 0:
                return at + len(mark)
        return min(high, len(text))
    for _ in range(FEWEST_LINES - text.count("\n", start, end)):
        end = text.find("\n", end, end + LONGEST_LINE) + 1 or end
    return end
