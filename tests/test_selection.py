"""Spans, and the choice among them."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jev_prune.model import tokens
from jev_prune.model.conversation import Attachment, Call, Output
from jev_prune.pruning import excerpt, markers, spans
from jev_prune.pruning.actions import Action
from jev_prune.pruning.select import floor, select
from jev_prune.scorers import Exchange, Rating, Span
from tests.builders import source

IMAGE = Attachment("image/png", "https://example.com/shot.png")


def pieces(text):
    return [text[start:end] for start, end in spans.split(text)]


@given(st.lists(st.tuples(st.sampled_from("x }é\r"), st.sampled_from([0, 1, 40, 300, 700, 4000]))))
def test_spans_cover_the_text_and_tear_only_huge_lines(lines):
    text = "\n".join(letter * length for letter, length in lines)
    found = spans.split(text)
    assert "".join(pieces(text)) == text
    assert all(start < end for start, end in found) or not text
    for (_, end), _ in pairwise(found):
        if text[end - 1] != "\n":
            line = text[:end].rpartition("\n")[2] + text[end:].partition("\n")[0]
            assert len(line) > spans.LONGEST_LINE


@pytest.mark.parametrize("gutter", ["", "{:6}→", "{:6}\t", "{}: ", "{}|"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_spans_start_at_functions(gutter, newline):
    lines = source("cart").splitlines()
    found = pieces(newline.join(gutter.format(n) + line for n, line in enumerate(lines, 1)))
    assert len(found) > 5
    assert all("def cart_step" in piece.partition("\n")[0] for piece in found)


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        (json.dumps({"content": source("cart", 200)}), "\\n\\n"),
        ("".join(f"fetching {n}/900\r" for n in range(900)), "\r"),
        (json.dumps([{"id": n, "state": "open"} for n in range(900)]), "},"),
        ("A" * 20_000, "A"),
    ],
    ids=["wrapped text", "progress bar", "records", "base64"],
)
def test_a_huge_line_is_split_where_it_pauses(text, ending):
    found = pieces(text)
    assert max(map(len, found)) < 2 * spans.LONGEST
    assert all(piece.endswith(ending) for piece in found[:-1])


def rated(position, parts, attached=False, pin=""):
    """An exchange and its rating, from each span's tokens and value. A token is one character."""
    found, end = [], 0
    for size, value in parts:
        found.append(Span(end, end := end + size, value))
    output = Output("1", "x" * end, (IMAGE,) * attached)
    call = Call("1", "read", {})
    image = sum(map(tokens.of_attachment, output.attachments))
    return Exchange(position, call, Action("read"), output, end, pin, image), Rating(found, "")


def choose(room, *pairs):
    return select([e for e, _ in pairs], {e.position: r for e, r in pairs if not e.pin}, room)


def size_of(exchange, kept=None):
    if kept is None:
        return exchange.tokens + sum(map(tokens.of_attachment, exchange.output.attachments))
    shown = excerpt.pieces(exchange.output, excerpt.cut_of(exchange, kept, "a" * 13))
    later_markers = sum(is_marker for is_marker, _ in shown) - 1
    assert later_markers >= 0
    marked = markers.FIRST_MARKER_TOKENS + later_markers * markers.LATER_MARKER_TOKENS
    return marked + sum(end - start for start, end in kept)


_PARTS = st.lists(st.tuples(st.integers(0, 120), st.integers(0, 9)), min_size=1, max_size=8)


@given(
    st.lists(st.tuples(_PARTS, st.booleans(), st.sampled_from(["", "", "pin"]))), st.floats(0, 1)
)
def test_the_room_is_never_exceeded_and_no_cut_makes_anything_longer(outputs, share):
    pairs = [rated(position, *output) for position, output in enumerate(outputs)]
    loose = [exchange for exchange, _ in pairs if not exchange.pin]
    room = int(share * sum(map(size_of, loose)))
    kept = choose(room, *pairs)
    assert kept.keys() <= {exchange.position for exchange in loose}
    assert sum(size_of(e, kept.get(e.position)) for e in loose) <= max(room, floor(loose))
    for exchange in loose:
        if (ranges := kept.get(exchange.position)) is not None:
            assert excerpt.is_well_formed(excerpt.Cut("", ranges), exchange.tokens)
            assert size_of(exchange, ranges) < size_of(exchange)


def test_value_per_token_decides_and_the_room_is_filled():
    old = rated(0, [(100, 1), (100, 9), (100, 8), (100, 1)])
    new = rated(1, [(400, 12), (50, 1)])
    room = 250 + 2 * markers.FIRST_MARKER_TOKENS + markers.LATER_MARKER_TOKENS
    assert choose(room + 8, old, new) == {0: ((100, 300),), 1: ((400, 450),)}
    assert choose(0, old, new) == {0: (), 1: ()}
    assert choose(850, old, new) == {}


def test_an_image_stays_only_with_all_of_its_text():
    shot, dull = rated(0, [(100, 9)], attached=True), rated(1, [(500, 0)])
    needed = size_of(shot[0]) + markers.FIRST_MARKER_TOKENS
    assert choose(needed, shot, dull) == {1: ()}
    assert 0 in choose(needed - 60, shot, dull)
