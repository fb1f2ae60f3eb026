"""What a plan does, as plain data for people and programs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from jev_prune.pruning.plan import Plan
from jev_prune.pruning.ratings import Exchange
from jev_prune.pruning.survey import label_of

Action = Literal["kept", "shortened", "folded", "pinned"]

_TINY = 60


@dataclass(frozen=True, slots=True)
class Decision:
    """What became of one tool output."""

    call_id: str
    call: str
    """The call in a few words."""
    action: Action
    reason: str
    tokens_before: int
    tokens_after: int
    recall_id: str | None
    """The output's, or for a folded one its whole step's."""


@dataclass(frozen=True, slots=True)
class Report:
    """Token figures are estimates for the conversation's model."""

    tokens_before: int
    tokens_after: int
    target_tokens: int
    over_budget: bool
    """Whether what cannot be cut (words, calls, pins and markers) is already past the target."""
    tokens_by_kind: Mapping[str, int]
    """Before the prune."""
    tokens_by_kind_after: Mapping[str, int]
    """A fold's record counts as the user's."""
    thinking_dropped: int
    steps_folded: int
    decisions: list[Decision]
    scoring: Mapping[str, float]
    """Requests, seconds, tokens and cost, for a scorer that uses a service."""

    def headline(self) -> str:
        freed = (self.tokens_before - self.tokens_after) / max(self.tokens_before, 1)
        return f"{self.tokens_before:,} -> {self.tokens_after:,} tokens ({freed:.0%} freed)"

    def remarks(self) -> list[str]:
        said = []
        if self.steps_folded:
            said.append(
                f"{self.steps_folded} old step(s) fold into a record; the user's words stay."
            )
        if self.over_budget and self.steps_folded:
            said.append(
                f"Over the budget of {self.target_tokens:,} tokens: the user's words, pinned steps "
                "and the newest step are never folded."
            )
        elif self.over_budget:
            said.append(
                f"Over the budget of {self.target_tokens:,} tokens: messages, calls and pinned "
                "output are never cut."
            )
        is_still_sent = self.tokens_by_kind["thinking"] == self.tokens_by_kind_after["thinking"] > 0
        if self.thinking_dropped and is_still_sent:
            said.append(
                f"{self.thinking_dropped} thinking block(s) are still sent, but the provider "
                "reads none that follows a change."
            )
        elif self.thinking_dropped:
            said.append(
                f"{self.thinking_dropped} thinking block(s) go, as too old or as made stale."
            )
        return said + scoring_remarks(self.scoring)


def scoring_remarks(cost: Mapping[str, float]) -> list[str]:
    if "requests" not in cost:
        return []
    spent = f"{cost['input_tokens']:,.0f} tokens, ${cost['dollars']:.4f}"
    return [f"Jev: {cost['requests']:.0f} request(s), {cost['seconds']:.2f} s, {spent}."]


def report_of(plan: Plan) -> Report:
    after = replace(plan.survey, now=plan.sizes).by_kind()
    after["user"] += plan.fold.record_tokens if plan.fold else 0
    steps = plan.fold.recall_ids() if plan.fold else {}
    decisions = [
        _folded(plan, exchange, steps[exchange.position])
        if exchange.position in steps
        else decision_of(plan, exchange)
        for exchange in plan.survey.exchanges
    ]
    return Report(
        plan.tokens_before,
        plan.tokens_after,
        plan.target,
        plan.tokens_after > plan.target,
        plan.survey.by_kind(),
        after,
        plan.thinking_lost,
        plan.fold.steps if plan.fold else 0,
        decisions,
        plan.scores.report,
    )


def _folded(plan: Plan, exchange: Exchange, recall_id: str) -> Decision:
    before, reason = plan.survey.now[exchange.position], "its whole step is archived"
    return Decision(
        exchange.output.call_id, label_of(exchange), "folded", reason, before, 0, recall_id
    )


def decision_of(plan: Plan, exchange: Exchange) -> Decision:
    at = exchange.position
    cut, rating = plan.cuts.get(at), plan.scores.ratings.get(at)
    action: Action
    if cut and plan.sizes[at] > plan.survey.now[at]:
        action, reason = "shortened", "pruned earlier; some lines come back"
    elif cut:
        action, reason = "shortened", rating.reason if rating else "pruned earlier"
    elif exchange.pin:
        action, reason = "pinned", exchange.pin
    elif rating is None:
        action, reason = "kept", "within the budget"
    else:
        is_tiny = exchange.tokens < _TINY and not exchange.output.attachments
        action, reason = (
            "kept",
            "too small to be worth cutting" if is_tiny else "likely to be needed",
        )
    sizes = plan.survey.now[at], plan.sizes[at]
    recall_id = cut.recall_id if cut else None
    return Decision(exchange.output.call_id, label_of(exchange), action, reason, *sizes, recall_id)
