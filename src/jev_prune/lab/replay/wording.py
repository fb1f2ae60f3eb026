"""A replay's results in words and figures, for the terminal, the page and JSON alike."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any

from jev_prune.lab.preview import counted
from jev_prune.lab.replay import invented, rereads
from jev_prune.lab.replay.advice import recommendation
from jev_prune.lab.replay.assumptions import UNKNOWN_PRICE, Tariff
from jev_prune.lab.replay.compare import MASKING, MASKS, OWN, SUMMARY, UNMANAGED, Results
from jev_prune.lab.replay.context import Tally
from jev_prune.model import facts, secrets

LIMITATION = (
    "A replay cannot measure task success: the recorded agent acts the same whatever it is shown."
)
_SHOWN_SETTINGS = ("when_full", "prune_early", "fold", "keep_output")

Measures = Mapping[str, Callable[[Tally], str]]


def _kept(lost: int, total: int) -> str:
    # Rounded down, so that only a perfect record reads 100%.
    return f"{(total - lost) * 1000 // total / 10:g}%" if total else "-"


def _millions(tokens: int) -> str:
    return f"{tokens / 1e6:,.{2 if tokens < 1e7 else 0}f}M"


def dollars(amount: float, sign: str = "") -> str:
    """`sign` is for an amount above zero."""
    return f"{'-' if amount < 0 else sign}${abs(amount):,.{2 if abs(amount) < 1000 else 0}f}"


MAIN: Measures = {
    "Summaries": lambda t: f"{t.summaries:,}",
    "Messages kept": lambda t: _kept(t.user_messages_lost, t.user_messages),
    "Lookups": lambda t: f"{t.lookups:,}",
    "Cost": lambda t: dollars(t.cost),
}
DETAILS: Measures = {
    "Prunes": lambda t: f"{t.prunes:,}",
    "Steps folded": lambda t: f"{t.steps_folded:,}",
    "Thinking dropped": lambda t: f"{t.thinking_dropped:,}",
    "Needed facts kept": lambda t: _kept(t.facts_lost, t.facts),
    "Requests too large": lambda t: f"{t.requests_over_window:,}",
}
TOKENS: Measures = {
    "Cache reads": lambda t: _millions(t.cache_reads),
    "Cache writes": lambda t: _millions(t.cache_writes),
    "Output": lambda t: _millions(t.output_tokens),
}


def labels(results: Results) -> dict[str, str]:
    others = {each.key: str(each) for each in results.study.alternatives}
    rivals = {SUMMARY: "Summary", MASKING: "Masking", UNMANAGED: "Unmanaged"}
    return {OWN: "Your setting", **others, **rivals}


def table(results: Results, measures: Measures) -> list[list[str]]:
    """A header row, then a row for each strategy."""
    rows = [
        [label, *(show(results.totals[key]) for show in measures.values())]
        for key, label in labels(results).items()
    ]
    return [["", *measures], *rows]


def main_table(results: Results) -> list[list[str]]:
    ratios = ["Against summary", *(f"{results.cost_ratio(key):.0%}" for key in labels(results))]
    return [[*row, ratio] for row, ratio in zip(table(results, MAIN), ratios, strict=True)]


def scope(results: Results) -> str:
    sessions = counted(len(results.sessions), "session")
    requests = counted(results.totals[SUMMARY].requests, "request")
    return f"{sessions}, {requests}, compacting at {results.study.assumed.window:,} tokens"


def own_setting(results: Results) -> str:
    settings = results.study.settings
    shown = [f"{key}={str(getattr(settings, key)).lower()}" for key in _SHOWN_SETTINGS]
    if pins := len(settings.pin_tools + settings.pin_paths):
        shown.append(counted(pins, "pin"))
    if settings.weights:
        shown.append("your own weights")
    return f"Your setting: {', '.join(shown)}"


def headline(results: Results) -> str:
    own, summary = results.totals[OWN], results.totals[SUMMARY]
    return (
        f"{counted(own.summaries, 'summary', 'summaries')} in place of {summary.summaries:,} and "
        f"{counted(own.lookups, 'lookup')} in place of {summary.lookups:,}, "
        f"at {results.cost_ratio():.0%} of the cost"
    )


def findings(results: Results) -> list[str]:
    own, found = results.totals[OWN], []
    if not results.totals[SUMMARY].summaries:
        found.append("No session reached the window.")
    if unavoidable := results.summaries_without_output:
        found.append(
            "Removing all tool output, with no fold, would still leave "
            f"{counted(unavoidable, 'summary', 'summaries')}: messages, calls and thinking fill "
            "the window by themselves."
        )
    if own.prunes:
        found.append(
            f"With the {results.study.settings.scorer} scorer a prune took "
            f"{own.scorer_seconds * 1000 / own.prunes:,.0f} ms, and scoring cost "
            f"{dollars(own.scorer_cost)} in all."
        )
    return found


def tariffs(results: Results) -> list[tuple[Tariff, int]]:
    """Each with the number of its sessions, commonest first."""
    return Counter(session.tariff for session in results.sessions).most_common()


def model_name(tariff: Tariff) -> str:
    return secrets.mask(tariff.model) or "unknown model"


def assumptions(results: Results) -> list[str]:
    assumed = results.study.assumed
    left_out = sum(session.rereads for session in results.sessions)
    return [
        "At the limit you choose Prune, and Compact if that is not enough.",
        f"A summary is one more request, which writes {assumed.summary_tokens:,} tokens. It holds "
        f"your last message and the {assumed.summary_tokens // invented.TOKENS_PER_NAME} names "
        f"last written, and {assumed.tail_tokens:,} tokens of recent history stay beside it.",
        _masking(results),
        "A needed fact is a long line or a distinctive name that a call copied from an earlier "
        "output, message or call. A call that lacks one pays for a lookup: one more request, "
        f"{invented.LOOKUP_OUTPUT} tokens of output, and {invented.LOOKUP_LINES} lines of context.",
        "The cost is that of all input, and of the output of summaries and lookups. "
        + _prices(results),
        _cache(results),
        "Sizes follow the provider's recorded counts, or are estimates where there are none. "
        f"Within {rereads.SOON} requests of a real compaction, a read of what it removed is left "
        f"out ({left_out:,} here).",
        LIMITATION,
    ]


def _masking(results: Results) -> str:
    window = results.study.assumed.window
    keep, batch = (round(share * window) for share in results.mask)
    when = "the context is full"
    if batch < window:
        when = f"{batch:,} more tokens have gathered, the cache has expired or {when}"
    spared = f"the newest {keep:,} tokens" if keep else "what the model has yet to read"
    return (
        f"Masking removes all output but {spared}, once {when}. Of {len(MASKS)} settings, that "
        "needs the fewest lookups within 1% of your cost, or else is the cheapest."
    )


def _prices(results: Results) -> str:
    used = [tariff for tariff, _ in tariffs(results)]
    base = _span(tariff.dollars_per_million for tariff in used)
    source = "as given" if results.study.assumed.price else "by each model's list price"
    unlisted = any(facts.of(tariff.model).dollars_per_million is None for tariff in used)
    if unlisted and not results.study.assumed.price:
        source += f", or ${UNKNOWN_PRICE:g} where that is not known"
    return (
        f"Input costs ${base} a million tokens ({source}), times "
        f"{_span(tariff.cache_read for tariff in used)} to read from the cache, "
        f"{_span(tariff.cache_write for tariff in used)} to write to it, and "
        f"{_span(tariff.output for tariff in used)} for output."
    )


def _span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (ordered[0], ordered[-1])))


def _cache(results: Results) -> str:
    partial = sum(session.tariff.partial_cache for session in results.sessions)
    lost = "all but the system prompt"
    if partial == len(results.sessions):
        lost = "what follows it"
    elif partial:
        lost = f"what follows it in {counted(partial, 'session')}, and {lost} in the others"
    return (
        f"An edit uncaches {lost}. The cache expires after the model's longest lifetime, and "
        "after its shortest where the recording shows that it did."
    )


def as_data(results: Results) -> dict[str, Any]:
    study = results.study
    return {
        "summaries_native": results.totals[SUMMARY].summaries,
        "summaries_pruned": results.totals[OWN].summaries,
        "summaries_without_output": results.summaries_without_output,
        "cost_ratio": results.cost_ratio(),
        "recommendation": recommendation(results),
        "strategies": {key: _figures(tally) for key, tally in results.totals.items()},
        "settings": {key: getattr(study.settings, key) for key in _SHOWN_SETTINGS},
        "masking": {"keep": results.mask[0], "batch": results.mask[1]},
        "scorer": study.settings.scorer,
        "assumptions": asdict(study.assumed) | {"when_full": study.settings.when_full},
        "limitation": LIMITATION,
        "warnings": results.warnings,
        "sessions": [
            {
                "path": session.name,
                "tariff": asdict(session.tariff),
                "rereads_left_out": session.rereads,
                **{key: _figures(session.runs[key].tally) for key in results.totals},
            }
            for session in results.sessions
        ],
    }


def _figures(tally: Tally) -> dict[str, float]:
    figures = asdict(tally)
    figures["recalls"] = figures.pop("lookups")
    return figures
