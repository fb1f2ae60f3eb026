"""Every strategy on every session, added up."""

from dataclasses import dataclass, field, replace
from itertools import product

from jev_prune.lab.replay import strategies
from jev_prune.lab.replay.assumptions import Assumptions, Tariff, tariff_of
from jev_prune.lab.replay.context import Context, Run, Tally
from jev_prune.lab.replay.script import script_of
from jev_prune.model.conversation import Conversation
from jev_prune.pruning.plan import Plan
from jev_prune.settings import Settings
from jev_prune.store import Store

OWN, SUMMARY, MASKING, UNMANAGED = "pruned", "native", "masking", "unmanaged"
"""The strategies' keys, as the JSON report gives them."""

Mask = tuple[float, float]
MASKS: list[Mask] = list(product((0, 0.05, 0.1, 0.2, 0.35), (0.25, 0.5, 1)))
_SAME_COST = 1.01


@dataclass(frozen=True, slots=True)
class Alternative:
    """The user's settings with one switch turned."""

    switch: str
    value: bool

    @property
    def key(self) -> str:
        return f"{self.switch}_{'on' if self.value else 'off'}"

    def __str__(self) -> str:
        return f"{self.switch} = {str(self.value).lower()}"


def alternatives_to(own: Settings) -> tuple[Alternative, ...]:
    return Alternative("prune_early", not own.prune_early), Alternative("fold", not own.fold)


@dataclass(slots=True)
class Replayed:
    """One session under each strategy."""

    name: str
    tariff: Tariff
    rereads: int
    runs: dict[str, Run]
    masks: dict[Mask, Run]
    last_plan: Plan | None

    @property
    def extra_cost(self) -> float:
        """Of the user's setting over summarising."""
        return self.runs[OWN].tally.cost - self.runs[SUMMARY].tally.cost

    @property
    def is_affected(self) -> bool:
        return bool(self.runs[OWN].tally.prunes or self.runs[SUMMARY].tally.summaries)


@dataclass(frozen=True, slots=True)
class Study:
    """What is to be played."""

    assumed: Assumptions
    settings: Settings
    alternatives: tuple[Alternative, ...] = ()
    wants_example: bool = False

    def replay(self, name: str, history: Conversation) -> Replayed | None:
        """None if no model replied in it."""
        script = script_of(history, self.assumed.model)
        if not script.steps:
            return None

        def pruned(settings: Settings) -> tuple[Run, Plan | None]:
            with Store(None) as store:
                pruning = strategies.Pruning(store, settings)
                return Context(script, self.assumed).play(pruning), pruning.last_plan

        run, plan = pruned(self.settings)
        runs = {OWN: run}
        for each in self.alternatives:
            runs[each.key], _ = pruned(replace(self.settings, **{each.switch: each.value}))  # type: ignore[arg-type]
        runs[SUMMARY] = Context(script, self.assumed).play(strategies.summary)
        runs[UNMANAGED] = Context(script, self.assumed).play(strategies.unmanaged)
        masks = {m: Context(script, self.assumed).play(strategies.Masking(*m)) for m in MASKS}
        example = _portable(plan) if plan and self.wants_example else None
        return Replayed(name, tariff_of(script, self.assumed), script.rereads, runs, masks, example)


def _portable(plan: Plan) -> Plan:
    """Without the scorer's working state, which cannot pass between processes."""
    return replace(plan, scores=replace(plan.scores, needs=None))


@dataclass(frozen=True, slots=True)
class Results:
    study: Study
    mask: Mask
    summaries_without_output: int
    """Those still needed with every output removed: words, calls and thinking fill the window."""
    totals: dict[str, Tally]
    """The user's setting first."""
    sessions: list[Replayed]
    example: Replayed | None
    """The one that lost most to pruning. It alone still has its last plan."""
    warnings: list[str]

    def cost_ratio(self, strategy: str = OWN) -> float:
        return self.totals[strategy].cost / (self.totals[SUMMARY].cost or 1)

    def worst_first(self) -> list[Replayed]:
        """The sessions that were pruned or summarised."""
        affected = (session for session in self.sessions if session.is_affected)
        return sorted(affected, key=lambda session: -session.extra_cost)


@dataclass(slots=True)
class Comparison:
    study: Study
    sessions: list[Replayed] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _example: Replayed | None = None

    def add(self, session: Replayed) -> None:
        """A plan holds a whole context, so only one is kept."""
        self.sessions.append(session)
        if session.last_plan is None:
            return
        if self._example is None:
            self._example = session
        elif session.extra_cost > self._example.extra_cost:
            self._example.last_plan, self._example = None, session
        else:
            session.last_plan = None

    def results(self) -> Results:
        mask = self._best_mask()
        keys = [OWN, *(each.key for each in self.study.alternatives), SUMMARY, MASKING, UNMANAGED]
        for session in self.sessions:
            session.runs[MASKING] = session.masks[mask]
        totals = {key: sum((s.runs[key].tally for s in self.sessions), Tally()) for key in keys}
        fewest = sum(min(run.tally.summaries for run in s.masks.values()) for s in self.sessions)
        return Results(
            self.study, mask, fewest, totals, self.sessions, self._example, self.warnings
        )

    def _best_mask(self) -> Mask:
        """With hindsight, of those that cost no more than the user's setting does."""
        masks = {m: sum((s.masks[m].tally for s in self.sessions), Tally()) for m in MASKS}
        ours = sum(session.runs[OWN].tally.cost for session in self.sessions)
        allowed = max(ours * _SAME_COST, min(tally.cost for tally in masks.values()))
        affordable = [mask for mask in MASKS if masks[mask].cost <= allowed]
        return min(affordable, key=lambda mask: (masks[mask].lookups, masks[mask].cost))
