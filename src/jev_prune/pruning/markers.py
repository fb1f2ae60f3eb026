"""The words of a marker: how they are written, read back and priced.

    [lines 3-118 pruned: recall 4qzk7m2xw6bna]
    [file lines 400-436 pruned: recall 4qzk7m2xw6bna lines=1-37; file edited since]
    [file lines 460-519 pruned: recall lines=61-120]
    [output lines 12-40 pruned]
    [chars 2001-9000 pruned]
    [2 attachments pruned]
    [parts below pruned: recall 4qzk7m2xw6bna]

An excerpt's first marker gives the recall id. Ranges count from 1 and include their ends, as
recall does.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from jev_prune.model.conversation import Range
from jev_prune.pruning import numbering
from jev_prune.pruning.ratings import Exchange

VIA_TOOL = "recall"
VIA_SHELL = "jev-prune recall"
ID_LENGTH = 13

FIRST_MARKER_TOKENS = 27
LATER_MARKER_TOKENS = 12
_FILE_LINES_TOKENS = 9
_STALE_TOKENS = 5

_STALE = "; file edited since"
_NAMED = rf" pruned: (?:jev-prune )?recall (?P<id>[a-z2-7]{{{ID_LENGTH}}})"
_RANGE = r"\d{1,10}-\d{1,10}"
_RECALL_ID = re.compile(rf"{_NAMED}[] ;]")
PATTERN = re.compile(
    rf"^\[(?:(?:output )?lines (?P<lines>{_RANGE})|chars (?P<chars>{_RANGE})"
    r"|file lines [-\d, ]{1,99}?|\d{1,10} attachments?|(?P<heading>parts below))"
    rf"(?:{_NAMED}| pruned(?:: recall)?)"
    rf"(?: (?:lines=|--lines )(?P<argument>{_RANGE}))?(?:{_STALE})?\]$",
    re.MULTILINE,
)
"""Any marker, those of version 0.1.0 included."""


@dataclass(frozen=True, slots=True)
class Gap:
    """What one marker stands for."""

    what: str
    argument: str = ""
    """The lines to ask recall for, where `what` counts them another way."""


HEADING = Gap("parts below")


def gap_in(exchange: Exchange, missing: Range, first_line: int, last_line: int) -> Gap:
    """Names a range of the text. The two lines are its own, counted in the output."""
    text, (start, end) = exchange.output.text, missing
    starts_line = start == 0 or text[start - 1] == "\n"
    ends_line = end == len(text) or text[end - 1] == "\n"
    if not (starts_line and ends_line):
        return Gap(f"chars {start + 1}-{end}")
    lines = f"{first_line}-{last_line}"
    runs = numbering.runs_in(text, missing, last_line - first_line + 1)
    if runs == [(first_line, last_line)]:
        return Gap(f"lines {lines}")
    if runs:
        return Gap("file lines " + ", ".join(f"{first}-{last}" for first, last in runs), lines)
    # A bare "lines" would be taken for the file's.
    if exchange.action.kind in ("read", "search", "diff") or numbering.is_beside(text, missing):
        return Gap(f"output lines {lines}")
    return Gap(f"lines {lines}")


def gap_for_attachments(count: int) -> Gap:
    return Gap("1 attachment" if count == 1 else f"{count} attachments")


def first_marker(gap: Gap, via: str, recall_id: str, is_stale: bool) -> str:
    label = _STALE if is_stale else ""
    return f"[{gap.what} pruned: {via} {recall_id}{_argument(gap, via)}{label}]"


def later_marker(gap: Gap, via: str) -> str:
    if gap.argument:
        return f"[{gap.what} pruned: recall{_argument(gap, via)}]"
    return f"[{gap.what} pruned]"


def _argument(gap: Gap, via: str) -> str:
    if not gap.argument:
        return ""
    return f" --lines {gap.argument}" if via == VIA_SHELL else f" lines={gap.argument}"


def recall_ids_in(text: str) -> list[str]:
    """The ids that `text` might stand for. Its own lines can quote markers, so a parse decides."""
    return list(dict.fromkeys(_RECALL_ID.findall(text)))


class Prices(NamedTuple):
    """About what an excerpt's markers take, in tokens."""

    first: int
    later: int


def prices(exchange: Exchange) -> Prices:
    first, later = FIRST_MARKER_TOKENS, LATER_MARKER_TOKENS
    if numbering.is_shifted(exchange.output.text):
        first += _FILE_LINES_TOKENS
        later += _FILE_LINES_TOKENS
    if exchange.is_stale:
        first += _STALE_TOKENS
    if exchange.is_wrapped:
        first += LATER_MARKER_TOKENS
    return Prices(first, later)
