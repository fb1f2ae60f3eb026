"""One prune: where the tokens go, and each output's kept and cut lines."""

from collections.abc import Iterator
from dataclasses import replace

from jev_prune.lab.pages.markup import Markup, bullets, page, table, tag
from jev_prune.model import secrets
from jev_prune.model.conversation import Output, Range
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.report import Decision, report_of


def preview_page(plan: Plan, name: str) -> str:
    return page(
        "jev-prune preview",
        tag("p.dim", secrets.mask(name)),
        *sections(plan),
        tag("p.dim", "Sizes are estimates. Nothing was changed or stored."),
    )


def sections(plan: Plan) -> Iterator[Markup]:
    report = report_of(plan)
    yield tag("p.lead", report.headline().replace("->", "→"))
    if remarks := report.remarks():
        yield bullets(remarks)
    yield tag("h2", "Where the tokens go")
    yield _kinds(plan)
    yield tag("h2", "Tool output")
    yield tag("p", tag("span.key.stays", "stays"), tag("span.key.goes", "goes to the archive"))
    largest = max((decision.tokens_before for decision in report.decisions), default=0)
    for exchange, decision in zip(plan.survey.exchanges, report.decisions, strict=True):
        yield _output(exchange.output, plan.cuts.get(exchange.position), decision, largest)


def _bar(before: int, after: int, largest: int) -> Markup:
    stays, goes = (max(tokens, 0) / (largest or 1) for tokens in (after, before - after))
    return tag(
        "span.bar",
        tag("span.stays", style=f"width:{stays:.1%}"),
        tag("span.goes", style=f"width:{goes:.1%}"),
    )


def _kinds(plan: Plan) -> Markup:
    before, after = plan.survey.by_kind(), replace(plan.survey, now=plan.sizes).by_kind()
    largest = max(before.values())
    rows: list[list[str | Markup]] = [
        [kind, f"{before[kind]:,}", f"{after[kind]:,}", _bar(before[kind], after[kind], largest)]
        for kind in before
        if before[kind]
    ]
    return tag("div.kinds", table(["", "before", "after", ""], rows))


def _output(output: Output, cut: Cut | None, decision: Decision, largest: int) -> Markup:
    before, after = decision.tokens_before, decision.tokens_after
    call = secrets.mask(decision.call)
    heading = tag(
        "summary",
        tag("code", call, title=call),
        tag("span.why", tag(f"b.{decision.action}", decision.action), f" {decision.reason}"),
        tag("span.size", f"{before:,}" if before == after else f"{before:,} → {after:,}"),
        _bar(before, after, largest),
    )
    runs = list(_runs(output.text, cut.kept if cut else ((0, len(output.text)),)))
    runs += (_run(f"[{one.media_type}]", kept=cut is None) for one in output.attachments)
    return tag("details.output", heading, tag("div.text", *runs))


def _runs(text: str, kept: tuple[Range, ...]) -> Iterator[Markup]:
    # Found in the whole text, since a credential can straddle a cut.
    credentials = secrets.find(text)
    edges = [0, *(edge for span in kept for edge in span), len(text)]
    for number in range(len(edges) - 1):
        start, end = edges[number : number + 2]
        if start < end:
            inside = secrets.within(credentials, start, end)
            yield _run(secrets.mask_ranges(text[start:end], inside), kept=number % 2 == 1)


def _run(text: str, kept: bool) -> Markup:
    return tag("samp.kept" if kept else "del", text)
