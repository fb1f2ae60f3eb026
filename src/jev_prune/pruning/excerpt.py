"""The text that stands in for a shortened output: original lines, and a marker for each gap.

    def parse(text):
        return loads(text)
    [lines 3-118 pruned: recall 4qzk7m2xw6bna]
    def main():
    [lines 120-164 pruned]

The first marker gives the recall id. A gap that starts or ends inside a line is given in
characters. Both count from 1 and include their ends, as recall does.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jev_prune.model.conversation import Output, Range

VIA_TOOL = "recall"
VIA_SHELL = "jev-prune recall"
ID_LENGTH = 13

FIRST_MARKER_TOKENS = 21
LATER_MARKER_TOKENS = 10

_WAY = rf" pruned: ((?:jev-prune )?recall) ([a-z2-7]{{{ID_LENGTH}}})\]"
_FIRST_MARKER = re.compile(_WAY)
_MARKER = re.compile(
    rf"^\[(?:(lines|chars) (\d{{1,10}})-(\d{{1,10}})|\d+ attachments?)(?:{_WAY}| pruned\])$",
    re.MULTILINE,
)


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


def cut_of(original: Output, kept: Sequence[Range], recall_id: str, via: str = VIA_TOOL) -> Cut:
    """The cut that keeps these ranges, with a marker for each gap."""
    text = original.text
    way = f": {via} {recall_id}"
    made: list[Range | str] = []
    position, line = 0, 1
    for start, end in (*kept, (len(text), len(text))):
        if position < start:
            starts_line = position == 0 or text[position - 1] == "\n"
            if starts_line and (start == len(text) or text[start - 1] == "\n"):
                gap = f"lines {line}-{line + text.count(chr(10), position, start - 1)}"
            else:
                gap = f"chars {position + 1}-{start}"
            made.append(f"[{gap} pruned{way}]")
            way = ""
        if start < end:
            made.append((start, end))
        line += text.count("\n", position, end)
        position = end
    if count := len(original.attachments):
        made.append(f"[{count} attachment{'s' * (count > 1)} pruned{way}]")
    return Cut(recall_id, tuple(made))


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


def recall_ids_in(text: str) -> list[str]:
    """The ids that `text` might stand for. Its own lines can quote markers, so `parse` decides."""
    return list(dict.fromkeys(found[2] for found in _FIRST_MARKER.finditer(text)))


def parse(shown: str, original: Output, recall_id: str) -> Cut | None:
    """The cut that turns `original` into exactly `shown`, if there is one."""
    text = original.text
    starts = [0, *(newline.end() for newline in re.finditer("\n", text)), len(text)]
    kept: list[Range] = []
    position = shown_position = 0
    via = ""
    for marker in _MARKER.finditer(shown):
        unit, first, last, way, named = marker.groups()
        if unit == "lines" and 0 < int(first) <= int(last) < len(starts):
            gap = starts[int(first) - 1], starts[int(last)]
        else:
            gap = (int(first) - 1, int(last)) if unit == "chars" else (len(text), len(text))
        # A marker of ours stands where its gap begins, give or take the newline put before it.
        is_in_place = (marker.start() - shown_position) - (gap[0] - position) in (0, 1)
        if is_in_place and named == (None if via else recall_id):
            kept.append((position, gap[0]))
            position, shown_position, via = gap[1], marker.end() + 1, via or way
    kept.append((position, len(text)))
    cut = cut_of(original, [(start, end) for start, end in kept if start < end], recall_id, via)
    return (
        cut if is_well_formed(cut, len(text)) and via and render(original, cut) == shown else None
    )


def is_well_formed(cut: Cut, length: int) -> bool:
    edges = [edge for span in cut.kept for edge in span]
    return all(a < b for a, b in zip([-1, *edges], [*edges, length + 1], strict=True))
