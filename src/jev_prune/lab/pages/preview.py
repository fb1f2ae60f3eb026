"""One prune: where the tokens go, the fold, the pins, each file, and each output's lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from jev_prune.lab import preview
from jev_prune.lab.pages.markup import bar, bullets, page, path, switch, table, tag
from jev_prune.model import secrets
from jev_prune.model.conversation import Range
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.ratings import Exchange
from jev_prune.pruning.report import Decision, Report, report_of

_LONGEST_CALL = 140
_OPEN_FILES = 25
"""A longer list of files starts closed."""


class _Row(NamedTuple):
    number: int
    exchange: Exchange
    decision: Decision
    kept: tuple[Range, ...]
    """What the model still sees of the output's text."""

    def link(self, *text: str) -> Markup:
        """A browser opens the row that holds a link's target."""
        return tag("a", *text, href=f"#output-{self.number}")


def preview_page(plan: Plan, name: str, notes: Sequence[str] = ()) -> str:
    return page(
        "jev-prune preview",
        tag("p", path(name)),
        *(tag("p.dim", secrets.mask(note)) for note in notes),
        *sections(plan),
    )


def sections(plan: Plan, heading: str = "h2") -> Iterator[Markup]:
    report = report_of(plan)
    rows = list(_rows(plan, report))
    yield tag("p.lead", report.headline().replace("->", "→"))
    yield bullets(report.remarks())
    for title, content in (
        ("Where the tokens go", _shares(plan)),
        ("The fold", _fold(plan)),
        ("Pinned", _pins(rows)),
        ("Files", _files(rows)),
        ("Tool output, in order", _outputs(rows)),
    ):
        if parts := list(content):
            yield tag("section", tag(heading, title), *parts)


def _rows(plan: Plan, report: Report) -> Iterator[_Row]:
    both = zip(plan.survey.exchanges, report.decisions, strict=True)
    for number, (exchange, decision) in enumerate(both, 1):
        kept: tuple[Range, ...] = ((0, len(exchange.output.text)),)
        if decision.action == "folded":
            kept = ()
        elif cut := plan.cuts.get(exchange.position):
            kept = cut.kept
        yield _Row(number, exchange, decision, kept)


def _bar(before: int, after: int, largest: int) -> Markup:
    return bar({"stays": after / (largest or 1), "goes": (before - after) / (largest or 1)})


def _shares(plan: Plan) -> Iterator[Markup]:
    shares = preview.shares(plan)
    largest = max((max(before, after) for _, before, after in shares), default=0)
    rows = (
        [kind, f"{before:,}", f"{after:,}", _bar(before, after, largest)]
        for kind, before, after in shares
    )
    yield tag("p", tag("span.key.stays", "stays"), tag("span.key.goes", "is freed"))
    yield table(["", "Tokens before", "Tokens after", ""], rows, "shares")


def _fold(plan: Plan) -> Iterator[Markup]:
    if plan.fold:
        record = _run(secrets.mask(plan.fold.stored.record), is_kept=True)
        yield tag("p", preview.fold_summary(plan))
        title = tag("summary", "The record, as the model would read it")
        yield tag("details.record", title, tag("div.text", record))


def _pins(rows: Sequence[_Row]) -> Iterator[Markup]:
    pinned = [row for row in rows if row.decision.action == "pinned"]
    listed = (
        [row.link(_call(row.decision)), row.decision.reason, f"{row.decision.tokens_after:,}"]
        for row in sorted(pinned, key=lambda row: row.decision.reason)
    )
    if pinned:
        total = sum(row.decision.tokens_after for row in pinned)
        outputs = preview.counted(len(pinned), "output")
        yield tag("p", f"Kept whole: {outputs}, with {total:,} tokens.")
        yield table(["Call", "Why", "Tokens"], listed, "pins")
    elif rows:
        yield tag("p", "No output is pinned.")


def _files(rows: Sequence[_Row]) -> Iterator[Markup]:
    uses: dict[str, list[_Row]] = defaultdict(list)
    for row in rows:
        for file in dict.fromkeys(row.exchange.action.reads + row.exchange.action.edits):
            uses[file].append(row)
    if not uses:
        return
    by_name = sorted(uses, key=lambda file: re.split(r"[/\\]", file.lower())[::-1])
    listed = ([path(file), _uses(file, uses[file])] for file in by_name)
    title = f"What stays of each read and edit of {preview.counted(len(uses), 'file')}, by name"
    opened = {"open": ""} if len(uses) <= _OPEN_FILES else {}
    yield tag(
        "details", tag("summary", title), table(["File", "In order"], listed, "files"), **opened
    )


def _uses(file: str, rows: Sequence[_Row]) -> Markup:
    return tag("span.uses", *(_use(file, row) for row in rows))


def _use(file: str, row: _Row) -> Markup:
    fate, text, action = preview.fate(row.decision), row.exchange.output.text, row.exchange.action
    if file in action.edits:
        fate = "folded" if fate == "folded" else "kept"  # Only a fold changes a call.
        words = f"edit {fate}"
    elif fate in ("shortened", "restored"):
        kept = sum(_lines(text[start:end]) for start, end in row.kept)
        words = f"{min(kept, _lines(text)):,} of {preview.counted(_lines(text), 'line')}"
        if (files := len(set(action.reads))) > 1:
            words += f" from {files} files"
    else:
        words = f"read {fate}"
    return tag(f"span.fate.{fate}", row.link(words))


def _lines(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n")) if text else 0


def _outputs(rows: Sequence[_Row]) -> Iterator[Markup]:
    if not rows:
        return
    counts = Counter(preview.fate(row.decision) for row in rows)
    fates = (fate for fate in preview.FATES if counts[fate])
    largest = max(max(row.decision.tokens_before, row.decision.tokens_after) for row in rows)
    yield tag("p", "Open a row to see its lines: green ones stay, and the rest are archived.")
    yield tag("p.switches", *(switch(fate, f"{counts[fate]:,} {fate}") for fate in fates))
    yield from (_output(row, largest) for row in rows)


def _call(decision: Decision) -> Markup:
    """A long call loses its middle, since a file's name stands at the end."""
    call, half = preview.short_call(decision), _LONGEST_CALL // 2
    return tag("code", call if len(call) <= _LONGEST_CALL else f"{call[:half]} … {call[-half:]}")


def _output(row: _Row, largest: int) -> Markup:
    decision, output, fate = row.decision, row.exchange.output, preview.fate(row.decision)
    before, after = decision.tokens_before, decision.tokens_after
    sizes = f"{before:,}" if before == after else f"{before:,} → {after:,}"
    heading = tag(
        "summary",
        _call(decision),
        tag("span.why", tag(f"b.fate.{fate}", fate), f" {decision.reason}"),
        tag("span.size", f"{sizes} tokens"),
        _bar(before, after, largest),
    )
    is_whole = fate in ("kept", "pinned")
    runs = [
        *_runs(output.text, row.kept),
        *(_run(secrets.mask(f"[{one.media_type}]"), is_whole) for one in output.attachments),
    ]
    call = tag("p.call", tag("code", secrets.mask(decision.call)), id=f"output-{row.number}")
    return tag(f"details.output.{fate}", heading, call, tag("div.text", *runs))


def _runs(text: str, kept: tuple[Range, ...]) -> Iterator[Markup]:
    # Found in the whole text, since a credential can straddle a cut.
    credentials = secrets.find(text)
    edges = [0, *(edge for span in kept for edge in span), len(text)]
    for number in range(len(edges) - 1):
        start, end = edges[number : number + 2]
        if start < end:
            inside = secrets.within(credentials, start, end)
            yield _run(secrets.mask_ranges(text[start:end], inside), is_kept=number % 2 == 1)


def _run(text: str, is_kept: bool) -> Markup:
    return tag("samp" if is_kept else "del", text)
