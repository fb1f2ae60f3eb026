"""A replay: the totals, each session's context over time, and one prune in detail."""

from collections.abc import Iterator
from pathlib import Path

from jev_prune.lab.pages import preview
from jev_prune.lab.pages.markup import Markup, bullets, page, table, tag
from jev_prune.lab.replay import wording
from jev_prune.lab.replay.compare import LABELS, Results
from jev_prune.lab.replay.context import Run
from jev_prune.model import secrets

_OPEN = 3
_HEIGHT = 100


def replay_page(results: Results) -> str:
    header, *rows = wording.table(results)
    longest = sorted(results.sessions.items(), key=lambda pair: -max(pair[1]["unmanaged"].sizes))
    body = [
        tag("p.dim", wording.scope(results)),
        tag("p.lead", wording.headline(results)),
        tag("div.totals", table(header, rows)),
        bullets(wording.findings(results)),
        tag("h2", "Assumptions"),
        bullets(wording.assumptions(results)),
        tag("h2", "Context size, request by request"),
        tag("p", *(tag(f"span.key.{key}", label) for key, label in LABELS.items())),
        *(
            _session(name, runs, results.assumed.window, opened=place < _OPEN)
            for place, (name, runs) in enumerate(longest)
        ),
    ]
    if results.example:
        name, plan = results.example
        title = tag("summary", f"The last prune of {_short(name)}, line by line")
        body += [tag("h2", "One prune"), tag("details.example", title, *preview.sections(plan))]
    return page("jev-prune replay", *body)


def _short(name: str) -> str:
    return secrets.mask("/".join(Path(name).parts[-2:]))


def _session(name: str, runs: dict[str, Run], window: int, opened: bool) -> Markup:
    ours, native = runs["pruned"].tally, runs["native"].tally
    outcome = (
        f"summaries {native.summaries} → {ours.summaries}, ${native.cost:,.2f} → ${ours.cost:,.2f}"
    )
    heading = tag("summary", tag("code", _short(name)), tag("span.size", outcome))
    return tag("details.session", heading, _chart(runs, window), **{"open": ""} if opened else {})


def _chart(runs: dict[str, Run], window: int) -> Markup:
    """The lines stretch to the page's width; the labels are HTML, so that they do not."""
    count = len(runs["native"].sizes)
    # An unmanaged context may run off the top, where it would flatten the others.
    top = max(window * 1.3, *runs["pruned"].sizes, *runs["native"].sizes)
    last = max(count - 1, 1)

    def height(tokens: int) -> float:
        return round(_HEIGHT * (1 - tokens / top), 1)

    def lines() -> Iterator[Markup]:
        yield tag("polyline.limit", points=f"0,{height(window)} {last},{height(window)}")
        for key in reversed(LABELS):
            points = " ".join(f"{x},{height(size)}" for x, size in enumerate(runs[key].sizes))
            yield tag(f"polyline.{key}", tag("title", LABELS[key]), points=points)

    peaks = ", ".join(f"{label} {max(runs[key].sizes):,}" for key, label in LABELS.items())
    plot = tag(
        "svg",
        *lines(),
        viewBox=f"0 0 {last} {_HEIGHT}",
        preserveAspectRatio="none",
        role="img",
        aria_label=f"Largest request in tokens: {peaks}",
    )
    ticks = (
        tag("span.tick", f"{n / 1000:g}k", style=f"top:{height(n)}%")
        for n in (0, window // 2, window)
    )
    axis = tag("figcaption", tag("span", "request 1"), tag("span", f"{count:,}"))
    return tag("figure", tag("div.plot", plot, *ticks), axis)
