"""Splitting an output into the spans that are kept or cut as one."""

from jev_prune.conversation import Range

SHORTEST = 240
LONGEST = 720
LONGEST_LINE = 2000

# Where a huge line may end a span, best first: JSON-wrapped text, progress bars, data, prose.
_BREAKS_IN_A_LINE = ("\\n", "\r", "},", ", ", " ", ",")


def split(text: str) -> list[Range]:
    """Ranges that cover `text` in order. They hold whole lines unless a line is huge."""
    spans = []
    start = 0
    while len(text) - start > LONGEST:
        end = _end_of_span(text, start)
        spans.append((start, end))
        start = end
    if start < len(text) or not spans:
        spans.append((start, len(text)))
    return spans


def _end_of_span(text: str, start: int) -> int:
    if (found := text.find("\n\n", start + SHORTEST, start + LONGEST)) >= 0:
        return found + 2
    if (found := text.find("\n", start + SHORTEST, start + LONGEST_LINE)) >= 0:
        return found + 1
    for mark in _BREAKS_IN_A_LINE:
        if (found := text.rfind(mark, start + SHORTEST, start + LONGEST)) >= 0:
            return found + len(mark)
    return start + LONGEST
