"""A replay: the settings side by side, the sessions from worst to best, and one prune in detail."""

from collections.abc import Iterator

from markupsafe import Markup

from jev_prune.lab.pages import preview
from jev_prune.lab.pages.chart import chart
from jev_prune.lab.pages.markup import bar, bullets, page, path, switch, table, tag
from jev_prune.lab.preview import counted
from jev_prune.lab.replay import advice, wording
from jev_prune.lab.replay.compare import MASKING, OWN, SUMMARY, UNMANAGED, Replayed, Results
from jev_prune.model import secrets

_SHOWN = 10
"""Sessions at each end of the ranking. Those between are behind one more click."""
_STYLES = {OWN: "own", SUMMARY: "native", MASKING: "masking", UNMANAGED: "unmanaged"}


def replay_page(results: Results) -> str:
    header, *rows = wording.table(results, {**wording.DETAILS, **wording.TOKENS})
    return page(
        "jev-prune replay",
        tag("p.dim", wording.scope(results)),
        tag("p.dim", wording.own_setting(results)),
        tag("p.lead", wording.headline(results)),
        bullets(map(secrets.mask, results.warnings), "warnings"),
        tag(
            "section",
            tag("h2", "Which setting"),
            tag("p.advice", *_with_code(advice.recommendation(results))),
            _choices(results),
            bullets(wording.findings(results)),
            tag(
                "details", tag("summary", "More figures"), table(header, rows, "figures.own-first")
            ),
        ),
        tag("section", tag("h2", "Sessions, worst first"), *_sessions(results)),
        *_example(results),
        tag("section", tag("h2", "Assumptions"), bullets(wording.assumptions(results))),
        _tariffs(results),
    )


def _with_code(text: str) -> Iterator[str]:
    for number, part in enumerate(text.split("`")):
        yield tag("code", part) if number % 2 else part


def _styles(results: Results) -> dict[str, str]:
    """By strategy, its class in the style sheet."""
    switches = {each.key: each.switch for each in results.study.alternatives}
    return {key: _STYLES.get(key) or switches[key] for key in results.totals}


def _choices(results: Results) -> Markup:
    """The bars leave out the unmanaged row, which no model could be sent."""
    header, *rows = wording.main_table(results)
    managed = {key: tally for key, tally in results.totals.items() if key != UNMANAGED}
    styles = _styles(results)
    for column, measure in (("Summaries", "summaries"), ("Lookups", "lookups"), ("Cost", "cost")):
        at = header.index(column)
        most = max(getattr(tally, measure) for tally in managed.values()) or 1
        for row, (key, tally) in zip(rows, managed.items(), strict=False):
            row[at] = tag("span", row[at], bar({styles[key]: getattr(tally, measure) / most}))
    return table(header, rows, "figures.own-first")


def _sessions(results: Results) -> Iterator[Markup]:
    ranked, styles = results.worst_first(), _styles(results)
    if unaffected := len(results.sessions) - len(ranked):
        yield tag("p.dim", f"Not listed: {counted(unaffected, 'session')} that never filled up.")
    if not ranked:
        return
    yield tag("p", "Ranked by extra cost. Each figure sets your setting against Summary.")
    boxes = (
        switch(styles[key], label, key in (OWN, SUMMARY))
        for key, label in wording.labels(results).items()
    )
    yield tag("p.switches", *boxes)
    most = max(abs(session.extra_cost) for session in ranked) or 1
    rows = [_session(results, session, most, session is ranked[0]) for session in ranked]
    if len(rows) > 3 * _SHOWN:
        between = rows[_SHOWN:-_SHOWN]
        title = tag("summary", f"{len(between):,} sessions between")
        rows[_SHOWN:-_SHOWN] = [tag("details.between", title, *between)]
    yield from rows


def _session(results: Results, session: Replayed, most: float, is_open: bool) -> Markup:
    own, summary = session.runs[OWN].tally, session.runs[SUMMARY].tally
    side = "loss" if session.extra_cost > 0 else "gain"
    share = session.extra_cost / (summary.cost or 1)
    changes = (
        tag("span.change", f"summaries {summary.summaries} → {own.summaries}"),
        tag("span.change", f"lookups {summary.lookups} → {own.lookups}"),
    )
    heading = tag(
        "summary",
        path(session.name),
        tag("span.why", *changes),
        tag(f"b.size.fate.{side}", f"{wording.dollars(session.extra_cost, '+')} ({share:+.0%})"),
        bar({side: abs(session.extra_cost) / most}),
    )
    labels, runs = wording.labels(results), session.runs
    sizes = {style: runs[key].sizes for key, style in _styles(results).items()}
    peaks = ", ".join(f"{label} {max(runs[key].sizes):,}" for key, label in labels.items())
    costs = ", ".join(
        f"{label} {wording.dollars(runs[k].tally.cost)}" for k, label in labels.items()
    )
    return tag(
        "details.session",
        heading,
        chart(sizes, results.study.assumed.window, f"Largest request in tokens: {peaks}"),
        tag("p.why", f"{wording.model_name(session.tariff)}. {costs}."),
        **{"open": ""} if is_open else {},
    )


def _example(results: Results) -> Iterator[Markup]:
    if results.example and (plan := results.example.last_plan):
        title = tag("summary", "The last prune of ", path(results.example.name))
        details = tag("details.example", title, *preview.sections(plan, "h3"))
        yield tag("section", tag("h2", "One prune, line by line"), details)


def _tariffs(results: Results) -> Markup:
    header = [
        "Model",
        "Sessions",
        "$ a million",
        "Cache read",
        "Cache write",
        "Output",
        "An edit uncaches",
    ]
    rows = (
        [
            wording.model_name(tariff),
            f"{count:,}",
            f"{tariff.dollars_per_million:g}",
            *(f"{times:.3g}x" for times in (tariff.cache_read, tariff.cache_write, tariff.output)),
            "what follows" if tariff.partial_cache else "all history",
        ]
        for tariff, count in wording.tariffs(results)
    )
    return table(header, rows, "figures")
