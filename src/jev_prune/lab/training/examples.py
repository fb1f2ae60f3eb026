"""Training examples: the spans of a session at many cuts, each with how much it was needed."""

import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jev_prune.lab.training.cases import Case, cases_of
from jev_prune.lab.training.measure import FEWEST_FACTS
from jev_prune.model.conversation import Conversation
from jev_prune.pruning.survey import survey
from jev_prune.scorers.local.features import Table
from jev_prune.settings import Settings

FIRST_CUT = 40_000
SHOWN_AGAIN = 0.3
"""The weight of a use that newer output would have served. It still tells what gets copied."""
FLATTENING = 0.6
"""The power that keeps one rewritten function from outweighing many small needs."""
UNNEEDED_SAMPLE = 0.15

Numbers = NDArray[np.float64]


@dataclass(slots=True)
class Examples:
    """Spans from one cut. `need` and `facts` have a column for names and one for lines."""

    project: str
    features: list[str]
    values: NDArray[np.float32]
    need: Numbers
    facts: Numbers
    """How many the span holds, times the number of spans that it stands for."""


def examples_of(conversation: Conversation, project: str) -> Iterator[Examples]:
    # The gaps grow with the size, so that all the cuts together take linear time.
    for case in cases_of(conversation, FIRST_CUT, lambda size: max(14_000, size // 14)):
        if len(case.sources) >= FEWEST_FACTS:
            yield _examples(case, project)


def _examples(case: Case, project: str) -> Examples:
    exchanges = survey(case.conversation, {}, Settings()).exchanges
    table = Table(case.conversation, exchanges)
    outputs, spans = table.features()
    counts = list(map(len, table.rows))
    values = np.hstack(
        [np.repeat(np.array([*outputs.values()]).T, counts, axis=0), np.array([*spans.values()]).T]
    )
    need = _need(case, table)
    facts = np.array([list(map(len, table.names)), list(map(len, table.lines))], float).T
    chance = np.where(need.any(axis=1), 1, UNNEEDED_SAMPLE)
    draw = random.Random(case.size).random
    taken = np.array([draw() for _ in chance]) < chance
    taken &= np.repeat([not exchange.pin for exchange in exchanges], counts)
    weighted = facts / chance[:, None]
    return Examples(
        project, [*outputs, *spans], values[taken].astype("f4"), need[taken], weighted[taken]
    )


def _need(case: Case, table: Table) -> Numbers:
    """Each fact's weight, shared among the spans that hold it. A pinned fact cannot be lost."""
    rows = {e.position: r for e, r in zip(table.exchanges, table.rows, strict=True) if not e.pin}
    starts = [start for start, _ in table.ranges]
    need = np.zeros((len(starts), 2))
    for fact, weight in sorted(_weights(case).items()):
        sources = case.sources[fact]
        if all(source.position in rows for source in sources):
            holders = {
                bisect_right(starts, offset, rows[position].start, rows[position].stop) - 1
                for position, offset, _ in sources
            }
            need[list(holders), int(not fact.isidentifier())] += weight / len(holders)
    flat = need**FLATTENING
    return np.asarray(flat * need.sum(axis=0) / (flat.sum(axis=0) + 1e-12))


def _weights(case: Case) -> dict[str, float]:
    """As evaluation counts: half of a cut's weight goes evenly to its facts, half to its calls."""
    weights: dict[str, float] = defaultdict(float)
    for later, share in ((case.needs, 0.5), (case.uses, 0.5 * SHOWN_AGAIN)):
        calls = [facts for facts in later if facts]
        everything = set[str]().union(*calls)
        for fact in everything:
            weights[fact] += share / (len(everything) + FEWEST_FACTS)
        for facts in calls:
            for fact in facts:
                weights[fact] += share / (len(calls) + 1) / len(facts)
    return weights
