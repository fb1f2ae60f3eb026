"""Splitting an output into the spans that are kept or cut as one."""

import re

from jev_prune.model.conversation import Range

SHORTEST = 160
LONGEST = 560
"""In characters. A span runs longer only to finish its lines."""
FEWEST_LINES = 3
LONGEST_LINE = 3000
"""A longer line is split."""

# A line number, as hosts and `nl` print it, or a diff's mark.
_GUTTER = r"(?: *+\d++(?:→|\t|: ?|\|)|[+ ])?+"
# How a definition starts, its comment or decorator included.
_DEFINITION = (
    r"(?:(?:def|class|func|fn|function|impl|async|pub|public|private|protected|static|export"
    r"|interface|struct|enum|type)[ (]|(?:it|test|describe)\(|@\w|/\*\*|///|#\[)"
)
# Where a span may end, best first: before a hunk, a section or a definition, before any other
# top-level block, after a blank line, after a closing brace.
_BREAKS = (
    re.compile(
        rf"\n(?:(?=diff --git |@@ )|--\n"
        rf"|{_GUTTER}\r?\n(?={_GUTTER}(?:#{{1,6}} |[ \t]*+{_DEFINITION})))"
    ),
    re.compile(rf"\n{_GUTTER}\r?\n(?={_GUTTER}\S)"),
    re.compile(rf"\n{_GUTTER}\r?\n"),
    re.compile(r"\}[);,]*+\r?\n"),
)
# The same inside a huge line: JSON-wrapped text, progress bars, data, prose.
_BREAKS_IN_A_LINE = ("\\n\\n", "\\n", "\r", "},", ", ", " ", ",")


def split(text: str) -> list[Range]:
    """Ranges that cover `text` in order. They hold whole lines unless a line is huge."""
    spans = []
    start = 0
    while len(text) - start > 2 * SHORTEST:
        end = _end_of_span(text, start)
        if len(text) - end < LONGEST_LINE and _is_scrap(text, end):
            break
        spans.append((start, end))
        start = end
    spans.append((start, len(text)))
    return spans


def _is_scrap(text: str, start: int) -> bool:
    """Whether what is left is too little to stand alone."""
    if len(text) - start < SHORTEST // 2:
        return True
    return text[start - 1] == "\n" and text.count("\n", start, -1) + 1 < FEWEST_LINES


def _end_of_span(text: str, start: int) -> int:
    low, high = start + SHORTEST, start + LONGEST
    for pattern in _BREAKS:
        if found := pattern.search(text, low, high):
            end = found.end()
            break
    else:
        middle = low + SHORTEST // 2
        torn = start > 0 and text[start - 1] != "\n" and text.find("\n", start, high) < 0
        end = 0 if torn else _end_of_line(text, middle) or text.rfind("\n", start, middle) + 1
        if not end:
            return _break_in_a_line(text, low, high)
    for _ in range(FEWEST_LINES - text.count("\n", start, end)):
        end = _end_of_line(text, end) or end
    return end


def _end_of_line(text: str, at: int) -> int:
    """0 if it is too far off."""
    if end := text.find("\n", at, at + LONGEST_LINE) + 1:
        return end
    earliest = len(text) - LONGEST_LINE - 1
    return len(text) if earliest < 0 or text.find("\n", earliest, at) >= 0 else 0


def _break_in_a_line(text: str, low: int, high: int) -> int:
    for mark in _BREAKS_IN_A_LINE:
        if (at := text.rfind(mark, low, high)) >= 0:
            return at + len(mark)
    return min(high, len(text))
