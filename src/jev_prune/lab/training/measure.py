"""How much of what the agent went on to use a prune would have cut, beside two simple rules."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from jev_prune.lab.training.cases import Case, cases_of
from jev_prune.live.pruner import Target
from jev_prune.model.conversation import Conversation, Output
from jev_prune.pruning import excerpt, markers
from jev_prune.pruning.plan import Goal, make_plan
from jev_prune.pruning.survey import survey
from jev_prune.scorers import Scorer
from jev_prune.settings import Settings

FIRST_CUT = 160_000
BETWEEN_CUTS = 120_000
FEWEST_LATER_CALLS = 15
FEWEST_FACTS = 3
SHORTEST_RUN = 3
"""Fewer lines than this, between two gaps, are taken to tell the agent nothing."""


class Loss(NamedTuple):
    facts: float
    """The share of needed facts that are gone."""
    calls: float
    """The share of the later calls with any need that lack a fact."""


class Outcome(NamedTuple):
    kept: float
    """The share of the output's characters, markers included."""
    pruned: Loss
    newest: Loss
    ends: Loss


def scored_cases(conversation: Conversation) -> Iterator[Case]:
    for case in cases_of(conversation, FIRST_CUT, lambda _: BETWEEN_CUTS):
        enough = len(set[str]().union(*case.needs)) >= FEWEST_FACTS
        if enough and len(case.needs) >= FEWEST_LATER_CALLS:
            yield case


def outcome_of(case: Case, scorer: Scorer, share: float, settings: Settings) -> Outcome:
    measured = survey(case.conversation, {}, settings)
    target = Target().of(measured, Settings(keep_output=share))
    plan = make_plan(measured, Goal(target), scorer.score, lambda _: "a" * markers.ID_LENGTH)
    outputs = {exchange.position: exchange.output for exchange in measured.exchanges}
    texts = [output.text for output in outputs.values()]
    # The rules get exactly the room that the prune took, and need no markers.
    room = sum(len(output.text) for output in (outputs | plan.outputs).values())
    total = sum(map(len, texts))
    legible = (_legible(output, plan.cuts.get(at)) for at, output in outputs.items())
    joined = "\n".join(texts)
    return Outcome(
        room / total,
        _loss(case, "\n".join(legible)),
        _loss(case, joined[len(joined) - room :]),
        _loss(case, _ends(texts, room)),
    )


def summary(outcomes: Sequence[Outcome]) -> dict[str, float | None]:
    """A ratio is the better rule's loss over the prune's, and None if the prune lost nothing."""
    figures: dict[str, float | None] = {
        "cases": len(outcomes),
        "output_kept": fmean(outcome.kept for outcome in outcomes),
    }
    for index, name in enumerate(Loss._fields):
        lost = fmean(outcome.pruned[index] for outcome in outcomes)
        rule = min(fmean(o.newest[index] for o in outcomes), fmean(o.ends[index] for o in outcomes))
        figures[f"{name}_lost"] = lost
        figures[f"{name}_lost_by_rule"] = rule
        figures[f"{name}_ratio"] = rule / lost if lost else None
    return figures


def _legible(output: Output, cut: excerpt.Cut | None) -> str:
    """The runs of whole lines that stay."""
    if cut is None:
        return output.text
    text, runs = output.text, []
    for start, end in cut.kept:
        lines = text[start:end].removesuffix("\n").split("\n")
        torn_first = start > 0 and text[start - 1] != "\n"
        torn_last = end < len(text) and "\n" not in text[end - 1 : end + 1]
        if len(whole := lines[torn_first : len(lines) - torn_last]) >= SHORTEST_RUN:
            runs += whole
    return "\n".join(runs)


def _ends(texts: list[str], room: int) -> str:
    """The start and the end of every output, cut to the one length that fills the room."""
    lengths = list(map(len, texts))
    caps = range(max(lengths) + 1)
    cap = bisect_right(caps, room, key=lambda cap: sum(min(n, cap) for n in lengths)) - 1
    half = cap // 2
    return "\n".join(t if len(t) <= cap else f"{t[:half]}\n{t[len(t) - half :]}" for t in texts)


def _loss(case: Case, kept: str) -> Loss:
    needs = [need for need in case.needs if need]
    facts = set[str]().union(*needs)
    gone = {f for f in facts if not any(source.line in kept for source in case.sources[f])}
    return Loss(len(gone) / len(facts), fmean(not need.isdisjoint(gone) for need in needs))
