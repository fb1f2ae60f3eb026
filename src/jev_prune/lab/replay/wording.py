"""A replay's results in words and figures, for the terminal, the page and JSON alike."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from jev_prune.lab.replay.compare import LABELS, Results
from jev_prune.lab.replay.context import Tally

LIMITATION = (
    "A replay cannot measure task success: the recorded agent acts the same whatever it is shown."
)


def _kept(lost: int, total: int) -> str:
    # Rounded down, so that only a perfect record reads 100%.
    return f"{(total - lost) * 1000 // total / 10:g}%" if total else "-"


def _millions(tokens: int) -> str:
    return f"{tokens / 1e6:,.{2 if tokens < 1e7 else 0}f}M"


_ROWS: dict[str, Callable[[Tally], str]] = {
    "Summaries": lambda t: f"{t.summaries:,}",
    "Prunes": lambda t: f"{t.prunes:,}",
    "Requests too large": lambda t: f"{t.requests_over_window:,}",
    "User messages kept": lambda t: _kept(t.user_messages_lost, t.user_messages),
    "Needed facts kept": lambda t: _kept(t.facts_lost, t.facts),
    "Recalls": lambda t: f"{t.recalls:,}",
    "Thinking dropped": lambda t: f"{t.thinking_dropped:,}",
    "Cache reads": lambda t: _millions(t.cache_reads),
    "Cache writes": lambda t: _millions(t.cache_writes),
    "Input cost": lambda t: f"${t.cost:,.2f}",
}


def table(results: Results) -> list[list[str]]:
    """A header row, then a row for each measure."""
    rows = [[name, *(show(results.totals[key]) for key in LABELS)] for name, show in _ROWS.items()]
    ratios = (f"{results.cost_ratio(key):.1%}" for key in LABELS)
    return [["", *LABELS.values()], *rows, ["Against summary", *ratios]]


def scope(results: Results) -> str:
    count, requests = len(results.sessions), results.totals["native"].requests
    return (
        f"{count:,} session{'s' * (count != 1)}, {requests:,} request{'s' * (requests != 1)}, "
        f"compacting at {results.assumed.window:,} tokens"
    )


def headline(results: Results) -> str:
    native, ours = results.totals["native"].summaries, results.totals["pruned"].summaries
    return (
        f"{ours:,} summar{'y' if ours == 1 else 'ies'} in place of {native:,}, "
        f"at {results.cost_ratio():.0%} of the input cost"
    )


def findings(results: Results) -> list[str]:
    ours, found = results.totals["pruned"], []
    if not results.totals["native"].summaries:
        found.append("No session reached the window; try a smaller --window.")
    if unavoidable := results.summaries_without_output:
        found.append(
            f"Even with all tool output removed, {unavoidable:,} of the summaries would be needed: "
            "prompts, messages, calls and thinking fill the window by themselves."
        )
    if ours.prunes:
        found.append(
            f"The {results.scorer} scorer took {ours.scorer_seconds * 1000 / ours.prunes:,.0f} ms "
            f"a prune, and cost ${ours.scorer_cost:,.2f} in all."
        )
    return found


def assumptions(results: Results) -> list[str]:
    assumed = results.assumed
    keep, batch = (round(share * assumed.window) for share in results.mask)
    when = f"{batch:,} more have gathered" if batch < assumed.window else "the context is full"
    cache = "what follows it" if assumed.partial_cache else "all but the system prompt"
    return [
        f'jev-prune runs as when_full = "{assumed.when_full}".'
        + " The answer is Prune, or else Compact." * (assumed.when_full == "ask"),
        f"A summary takes {assumed.summary_tokens:,} tokens and keeps {assumed.tail_tokens:,} of "
        "recent history. It is charged for its input only, and holds no fact or message verbatim.",
        f"Masking keeps the newest {keep:,} tokens of output, once {when} or the cache has "
        "expired: the setting that loses the fewest facts within 1% of jev-prune's cost, or "
        "else its cheapest.",
        f"Input costs ${assumed.price:g} a million tokens, times {assumed.cache_read:g} to read "
        f"from the cache and {assumed.cache_write:g} to write. An edit uncaches {cache}, and the "
        "cache expires where the recording shows that it did.",
        "A needed fact is a line or name that a call took from earlier tool output. A call that "
        f"lacks one pays for a recall: one more request, and {assumed.recall_tokens:,} tokens.",
        LIMITATION,
    ]


def as_data(results: Results) -> dict[str, Any]:
    return {
        "summaries_native": results.totals["native"].summaries,
        "summaries_pruned": results.totals["pruned"].summaries,
        "summaries_without_output": results.summaries_without_output,
        "cost_ratio": results.cost_ratio(),
        "strategies": {key: asdict(tally) for key, tally in results.totals.items()},
        "masking": {"keep": results.mask[0], "batch": results.mask[1]},
        "scorer": results.scorer,
        "assumptions": asdict(results.assumed),
        "limitation": LIMITATION,
        "sessions": [
            {"path": name, **{key: asdict(runs[key].tally) for key in LABELS}}
            for name, runs in results.sessions.items()
        ],
    }
