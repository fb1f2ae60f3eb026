"""A session's context size over time, with a line for each strategy."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil

from markupsafe import Markup

from jev_prune.lab.pages.markup import tag

_HEIGHT = 100
_HEADROOM = 1.3
"""Of the window. An unmanaged context runs off the top, where it would flatten the others."""
_COLUMNS = 120


def chart(sizes: Mapping[str, Sequence[int]], window: int, description: str) -> Markup:
    """`sizes` is by class, and the first is drawn on top.

    The lines stretch to the page's width. The labels are HTML, so that they do not.
    """
    count, top = max(map(len, sizes.values())), window * _HEADROOM
    last = max(count - 1, 1)

    def height(tokens: int) -> str:
        return f"{_HEIGHT * max(1 - tokens / top, -1):.3g}"

    def line(style: str) -> Markup:
        points = " ".join(f"{x},{height(size)}" for x, size in _outline(sizes[style]))
        return tag(f"polyline.{style}", points=points)

    plot = tag(
        "svg",
        tag("polyline.limit", points=f"0,{height(window)} {last},{height(window)}"),
        *map(line, reversed(list(sizes))),
        viewBox=f"0 0 {last} {_HEIGHT}",
        preserveAspectRatio="none",
        role="img",
        aria_label=description,
    )
    ticks = (
        tag("span.tick", _round(n), style=f"top:{height(n)}%") for n in (0, window // 2, window)
    )
    return tag(
        "figure",
        tag("figcaption", "Tokens in the context (dashed: the window)"),
        tag("div.plot", plot, *ticks),
        tag("div.axis", tag("span", "1"), tag("span", "Request"), tag("span", f"{count:,}")),
    )


def _round(tokens: int) -> str:
    if tokens >= 1_000_000:
        return f"{tokens / 1e6:.3g}M"
    return f"{tokens / 1000:.0f}k" if tokens else "0"


def _outline(sizes: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Of a long session, only the ends and each column's highest and lowest point."""
    width = ceil(len(sizes) / _COLUMNS)
    chosen = {0, len(sizes) - 1}
    for start in range(0, len(sizes), width):
        column = range(start, min(start + width, len(sizes)))
        chosen |= {min(column, key=sizes.__getitem__), max(column, key=sizes.__getitem__)}
    return ((at, sizes[at]) for at in sorted(chosen))
