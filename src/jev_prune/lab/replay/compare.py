"""Every strategy on every session, added up."""

from dataclasses import dataclass, field, replace
from itertools import product

from jev_prune.lab.replay import strategies
from jev_prune.lab.replay.context import Assumptions, Context, Run, Tally
from jev_prune.lab.replay.script import script_of
from jev_prune.model.conversation import Conversation
from jev_prune.pruning.plan import Plan
from jev_prune.scorers import Scorer
from jev_prune.settings import Settings
from jev_prune.store import Store

LABELS = {
    "pruned": "jev-prune",
    "native": "Summary",
    "masking": "Masking",
    "unmanaged": "Unmanaged",
}

Mask = tuple[float, float]
_MASKS: list[Mask] = list(
    product((0, 0.025, 0.05, 0.1, 0.2, 0.35), (0.15, 0.25, 0.3, 0.35, 0.4, 0.45, 0.55, 1))
)
_SAME_COST = 1.01


@dataclass(slots=True)
class Replayed:
    """One session under each strategy."""

    name: str
    runs: dict[str, Run]
    masks: dict[Mask, Run]


@dataclass(slots=True)
class Comparison:
    assumed: Assumptions
    settings: Settings
    scorer: Scorer
    sessions: list[Replayed] = field(default_factory=list)
    example: tuple[str, Plan] | None = None
    """The prune of the largest context, among each session's last, and that session's name."""

    def add(self, name: str, history: Conversation) -> None:
        script = script_of(history, self.assumed.model)
        if not script.steps:
            return
        settings = replace(self.settings, when_full=self.assumed.when_full)
        with Store(None) as store:
            pruning = strategies.Pruning(store, settings, self.scorer)
            runs = {
                "pruned": Context(script, self.assumed).play(pruning),
                "native": Context(script, self.assumed).play(strategies.summary),
                "unmanaged": Context(script, self.assumed).play(strategies.unmanaged),
            }
        plan = pruning.last_plan
        if plan and not (self.example and self.example[1].tokens_before >= plan.tokens_before):
            self.example = name, plan
        masks = {m: Context(script, self.assumed).play(strategies.Masking(*m)) for m in _MASKS}
        self.sessions.append(Replayed(name, runs, masks))

    def results(self) -> "Results":
        """Masking gets its best setting, with hindsight, of those that cost what ours does."""
        masks = {m: sum((s.masks[m].tally for s in self.sessions), Tally()) for m in _MASKS}
        ours = sum(session.runs["pruned"].tally.cost for session in self.sessions)
        allowed = max(ours * _SAME_COST, min(tally.cost for tally in masks.values()))
        affordable = [mask for mask in _MASKS if masks[mask].cost <= allowed]
        mask = min(affordable, key=lambda m: (masks[m].facts_lost, masks[m].cost))
        sessions = {s.name: s.runs | {"masking": s.masks[mask]} for s in self.sessions}
        totals = {key: sum((r[key].tally for r in sessions.values()), Tally()) for key in LABELS}
        fewest = sum(min(run.tally.summaries for run in s.masks.values()) for s in self.sessions)
        return Results(self.assumed, self.scorer.name, mask, fewest, totals, sessions, self.example)


@dataclass(frozen=True, slots=True)
class Results:
    assumed: Assumptions
    scorer: str
    mask: Mask
    summaries_without_output: int
    """Those still needed with every output removed: words, calls and thinking fill the window."""
    totals: dict[str, Tally]
    sessions: dict[str, dict[str, Run]]
    example: tuple[str, Plan] | None

    def cost_ratio(self, strategy: str = "pruned") -> float:
        return self.totals[strategy].cost / (self.totals["native"].cost or 1)
