"""Which setting a replay speaks for, in one line."""

from jev_prune.lab.replay.compare import OWN, SUMMARY, Alternative, Results
from jev_prune.lab.replay.context import Tally

_NOTABLE = 0.05
"""A smaller difference in cost is no reason to change a setting."""


def recommendation(results: Results) -> str:
    own, summary = results.totals[OWN], results.totals[SUMMARY]
    others = [(each, results.totals[each.key]) for each in results.study.alternatives]
    for each, other in others:
        if _is_better(other, own):
            return f"Run `{_command(each)}`: {_difference(other, own)}."
    if own.prunes and _is_better(summary, own):
        return f"Pruning does not pay here. Summarising gives {_difference(summary, own)}."
    for each, other in others:
        if _saving(other, own) >= _NOTABLE and other.summaries <= own.summaries:
            gives = _difference(other, own)
            return f"Keep your setting, or for a smaller bill run `{_command(each)}`: {gives}."
    if not (own.prunes or summary.summaries):
        return "Nothing to change: no session filled the window. Try a smaller --window."
    if not others:
        return "No other setting was tried."
    return "Keep your setting: no other that was tried is better on every count."


def _is_better(other: Tally, own: Tally) -> bool:
    """No worse in anything and clearly better in something; or it saves the user's words."""
    if other.user_messages_lost != own.user_messages_lost:
        return other.user_messages_lost < own.user_messages_lost
    saving = _saving(other, own)
    if other.summaries > own.summaries or other.lookups > own.lookups or saving < -_NOTABLE / 5:
        return False
    has_fewer_lookups = other.lookups < own.lookups * (1 - 2 * _NOTABLE)
    return other.summaries < own.summaries or has_fewer_lookups or saving >= _NOTABLE


def _saving(other: Tally, own: Tally) -> float:
    return 1 - other.cost / own.cost if own.cost else 0


def _command(alternative: Alternative) -> str:
    return f"jev-prune config {alternative.switch} {str(alternative.value).lower()}"


def _difference(other: Tally, own: Tally) -> str:
    saving = _saving(other, own)
    parts = [f"{abs(saving):.0%} {'less' if saving > 0 else 'more'} cost"]
    if abs(saving) < 0.005:
        parts = ["the same cost"]
    for change, one, many in (
        (other.summaries - own.summaries, "summary", "summaries"),
        (other.lookups - own.lookups, "lookup", "lookups"),
    ):
        if change:
            noun = one if abs(change) == 1 else many
            parts.append(f"{abs(change):,} {'more' if change > 0 else 'fewer'} {noun}")
    return ", ".join(parts)
