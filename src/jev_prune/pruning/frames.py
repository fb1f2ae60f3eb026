"""The part of an output that survives any cut, and how its call ended."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from jev_prune.model.conversation import Output, Range
from jev_prune.pruning import shapes
from jev_prune.pruning.actions import Action
from jev_prune.pruning.ratings import Exchange

SMALL = 160
"""A text of fewer characters is all frame, not counting a host's header."""
ERROR_CHARS = 120
REPORT_CHARS = 200
"""About how much stays of each part of an error, and of a report."""
_LONGEST_LINE = 1000
"""Of a longer line a frame takes only a piece."""
_MOST_CONCLUSIONS = 2

_ERROR = re.compile(
    r"(?:Error|Exception|\berror(?:\[\w+\]| TS\d+)?|\bfatal|\bpanic):|\b(?:ERROR|FAIL|FAILED)\b"
    r"|panicked at|command not found|No such file or directory|Permission denied"
)
_CONCLUSION = re.compile(
    r"(?:^|(?<=\\n))[#*\d. ]{0,12}+(?:(?:final|overall|executive|key|my) )?"
    r"(?:conclusions?|verdict|summary|bottom line|tl;dr|root cause|recommendations?|answer)\b",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class Frame:
    ranges: tuple[Range, ...]
    """In order, neither empty nor touching."""
    is_wrapped: bool = False


def frame_of(action: Action, output: Output) -> Frame:
    text = output.text
    wrappers = shapes.wrappers_in(text)
    if len(text) < SMALL:
        return Frame(_merged([(0, len(text))]), bool(wrappers))
    status = shapes.status_of(action, output)
    if len(text) - status.body < SMALL:
        return Frame(((0, len(text)),), bool(wrappers))
    parts = [*status.lines, *wrappers]
    if status.has_failed or status.exit_code:
        parts += _error(text, status)
    if action.kind == "agent":
        for report in shapes.reports_in(text, status):
            parts += _conclusion(text, report)
    lines = [_whole_lines(text, part) for part in parts if part[0] < part[1]]
    return Frame(_merged([*lines, *status.fields]), bool(wrappers))


def outcome_of(exchange: Exchange) -> str:
    """One of "ok", "failed", "exit N" and "running": never any other text of the output."""
    status = shapes.status_of(exchange.action, exchange.output)
    if status.is_running:
        return "running"
    if status.exit_code:
        return f"exit {status.exit_code}"
    return "failed" if status.has_failed else "ok"


def _error(text: str, status: shapes.Status) -> Iterator[Range]:
    """A host's own message starts with its error, a compiler names it first, a traceback last."""
    if not status.exit_code:
        yield status.body, min(status.body + ERROR_CHARS, len(text))
    if found := _ERROR.search(text, status.body):
        yield found.span()
    # The tool's own text ends where the host's closing status begins.
    closings = [start for start, _ in (*status.lines, *status.fields) if start > len(text) // 2]
    yield _ending(text, (status.body, min(closings, default=len(text))), ERROR_CHARS)


def _conclusion(text: str, report: Range) -> Iterator[Range]:
    """A report's opening, and the sections that say that they conclude it, or else its ending."""
    start, end = report
    yield start, min(start + REPORT_CHARS, end)
    headings = list(islice(_CONCLUSION.finditer(text, start, end), _MOST_CONCLUSIONS))
    for heading in headings:
        yield heading.start(), min(heading.start() + REPORT_CHARS, end)
    if not headings:
        yield _ending(text, report, REPORT_CHARS)


def _ending(text: str, within: Range, size: int) -> Range:
    """The last lines that fit the size, or else the end of the last line."""
    start, end = within
    while end > start and text[end - 1].isspace():
        end -= 1
    start = max(start, end - size)
    return text.find("\n", start, end) + 1 or start, end


def _whole_lines(text: str, part: Range) -> Range:
    """In a huge line it goes to the nearest escaped newline or space instead."""
    start, end = part
    earliest, latest = max(start - _LONGEST_LINE, 0), min(end + _LONGEST_LINE, len(text))
    line_start = text.rfind("\n", earliest, start) + 1
    line_end = text.find("\n", end - 1, latest) + 1
    is_start_near = line_start > 0 or earliest == 0
    is_end_near = line_end > 0 or latest == len(text)
    line_end = line_end or len(text)
    if is_start_near and is_end_near and line_end - line_start < end - start + _LONGEST_LINE:
        return line_start, line_end
    earliest, latest = max(start - ERROR_CHARS, 0), min(end + ERROR_CHARS, len(text))
    for pause in ("\n", "\\n", " "):
        if (at := text.rfind(pause, earliest, start)) >= 0:
            start = at + len(pause)
            break
    for pause in ("\n", "\\n", ". ", " "):
        if (at := text.find(pause, end - 1, latest)) >= 0:
            end = at + len(pause)
            break
    return start, end


def _merged(ranges: Iterable[Range]) -> tuple[Range, ...]:
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return tuple(merged)
