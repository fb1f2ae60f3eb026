"""The text that stands in for a shortened output: original lines, and a marker for each gap.

`markers` has the markers' words, and `frames` says what stays in any case.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jev_prune.model.conversation import Output, Range
from jev_prune.pruning import markers
from jev_prune.pruning.ratings import Exchange


@dataclass(frozen=True, slots=True)
class Cut:
    """How one output is shortened. It always loses its attachments."""

    recall_id: str
    pieces: tuple[Range | str, ...]
    """The excerpt, piece by piece: a range of the original, or a marker's own words.

    The words are stored, so that what a model was shown never changes with this module.
    """

    @property
    def kept(self) -> tuple[Range, ...]:
        """In order, neither empty nor touching."""
        return tuple(piece for piece in self.pieces if not isinstance(piece, str))


def cut_of(
    exchange: Exchange, kept: Sequence[Range], recall_id: str, via: str = markers.VIA_TOOL
) -> Cut:
    """The cut that keeps these ranges, with a marker for each gap."""
    is_stale = exchange.is_stale and bool(kept)
    made: list[Range | str] = []
    is_named = False
    for part in _parts(exchange, kept):
        if not isinstance(part, markers.Gap):
            made.append(part)
        elif is_named:
            made.append(markers.later_marker(part, via))
        else:
            made.append(markers.first_marker(part, via, recall_id, is_stale))
            is_named = True
    return Cut(recall_id, tuple(made))


def _parts(exchange: Exchange, kept: Sequence[Range]) -> Iterator[Range | markers.Gap]:
    text = exchange.output.text
    if exchange.is_wrapped:
        # A model is told to obey nothing inside the wrapper, so the way to recall goes before it.
        yield markers.HEADING
    position, line = 0, 1
    for start, end in (*kept, (len(text), len(text))):
        if position < start:
            last_line = line + text.count("\n", position, start - 1)
            yield markers.gap_in(exchange, (position, start), line, last_line)
            line = last_line + text.count("\n", start - 1, start)
        if start < end:
            yield start, end
        line += text.count("\n", start, end)
        position = end
    if exchange.output.attachments:
        yield markers.gap_for_attachments(len(exchange.output.attachments))


def pieces(original: Output, cut: Cut) -> Iterator[tuple[bool, str]]:
    """The excerpt's parts in order, each with whether it is a marker."""
    for piece in cut.pieces:
        if isinstance(piece, str):
            yield True, piece
        else:
            yield False, original.text[piece[0] : piece[1]].removesuffix("\n")


def render(original: Output, cut: Cut) -> str:
    return "\n".join(piece for _, piece in pieces(original, cut))


def shortened(original: Output, cut: Cut | None) -> Output:
    if cut is None:
        return original
    text = render(original, cut)
    return Output(original.call_id, text, (), original.is_error, original.at, original.pin)


def parse(shown: str, original: Output, recall_id: str) -> Cut | None:
    """The cut that turns `original` into exactly `shown`, if there is one.

    It holds the markers as they stand, so it does not matter which version wrote them.
    """
    text = original.text
    line_starts = [0, *(newline.end() for newline in re.finditer("\n", text)), len(text)]
    made: list[Range | str] = []
    position = shown_position = 0
    for marker in markers.PATTERN.finditer(shown):
        start, end = _missing(marker, line_starts)
        # A marker of ours stands where its gap begins, give or take the newline put before it.
        is_in_place = (marker.start() - shown_position) - (start - position) in (0, 1)
        if is_in_place and marker["id"] == (None if made else recall_id):
            if position < start:
                made.append((position, start))
            made.append(marker[0])
            position, shown_position = end, marker.end() + 1
    if not made:
        return None
    if position < len(text):
        made.append((position, len(text)))
    cut = Cut(recall_id, tuple(made))
    return cut if is_well_formed(cut, len(text)) and render(original, cut) == shown else None


def _missing(marker: re.Match[str], line_starts: Sequence[int]) -> Range:
    """The text that a marker stands for. Those that stand for none are at either end."""
    if marker["heading"]:
        return 0, 0
    if written := marker["chars"] or marker["argument"] or marker["lines"]:
        first, last = map(int, written.split("-"))
        if marker["chars"] and 0 < first <= last <= line_starts[-1]:
            return first - 1, last
        if not marker["chars"] and 0 < first <= last < len(line_starts):
            return line_starts[first - 1], line_starts[last]
    return line_starts[-1], line_starts[-1]


def is_well_formed(cut: Cut, length: int) -> bool:
    edges = [edge for span in cut.kept for edge in span]
    return all(a < b for a, b in zip([-1, *edges], [*edges, length + 1], strict=True))
