"""Training examples: the bundles of a session at many cuts, each with how much it was needed."""

import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from math import fsum, sqrt

import numpy as np
from numpy.typing import NDArray

from jev_prune.lab.training.facts import facts_in
from jev_prune.model.conversation import Call, Conversation, Item, Thinking
from jev_prune.pruning.survey import survey
from jev_prune.scorers.local import words
from jev_prune.scorers.local.features import SORTS, Features, Sort
from jev_prune.scorers.local.table import Table, texts_of
from jev_prune.settings import Settings

FIRST_CUT = 30_000
BETWEEN_CUTS = 14_000
PASTS = (70_000, 100_000, 160_000)
"""How much history a cut shows. All sizes are in tokens, without thinking."""
NEXT_PRUNE = 55_000
HORIZON = 110_000
AFTER_NEXT_PRUNE = 0.4
"""The weight of a need that is so far off that its fact must survive another prune too."""
SHORTEST_FUTURE = 1_500
SHOWN_AGAIN = 0.25
"""The weight of a use that newer output would have served. It still tells what gets copied."""
UNNEEDED_SAMPLE = {"names": 0.08, "lines": 0.1, "said": 0.2}

Numbers = NDArray[np.float64]


@dataclass(slots=True)
class Examples:
    """The bundles of one sort from one cut."""

    project: str
    sort: Sort
    features: list[str]
    values: NDArray[np.float32]
    need: Numbers
    """The lookups that losing the bundle would have caused."""
    exposure: Numbers
    """Its facts, times the bundles that it stands for, times the share of the future recorded."""


def examples_of(conversation: Conversation, project: str) -> Iterator[Examples]:
    items, texts = conversation.items, texts_of(conversation)
    measured = survey(conversation, {}, Settings())
    sized = zip(items, measured.whole, strict=True)
    sizes = list(accumulate(0 if isinstance(item, Thinking) else size for item, size in sized))
    if not sizes or sizes[-1] < FIRST_CUT:
        return
    facts = _copied_facts(items)
    chance = random.Random(sizes[-1])
    due = FIRST_CUT
    for count, exchange in enumerate(measured.exchanges, 1):
        cut, size = exchange.position + 1, sizes[exchange.position]
        if size < due or sizes[-1] - size < SHORTEST_FUTURE:
            continue
        # One endless session must not drown the others.
        due = size + min(max(BETWEEN_CUTS, size // 15), 3 * BETWEEN_CUTS)
        start = min(bisect_left(sizes, size - chance.choice(PASTS)), exchange.position)
        exchanges = [each for each in measured.exchanges[:count] if each.position >= start]
        table = Table(exchanges, [each for each in texts if start <= each[0] < cut])
        later = range(cut, bisect_left(sizes, size + HORIZON))
        needs = _needs(table, [(items[at], facts[at], sizes[at] - size) for at in later])
        recorded = min(1, (sizes[-1] - size) / NEXT_PRUNE) ** 0.6
        yield from _examples(table, needs, recorded, chance, project)


def _copied_facts(items: Sequence[Item]) -> list[set[bytes]]:
    """Of each item, the facts that some call holds, spelled as the scorer spells them."""
    held = list(map(facts_in, items))
    in_calls = (facts for item, facts in zip(items, held, strict=True) if isinstance(item, Call))
    copied = set[str]().union(*in_calls)
    return [set(map(_spelled, facts & copied)) for facts in held]


@lru_cache(maxsize=50_000)
def _spelled(fact: str) -> bytes:
    data = fact.encode("utf-8", "replace")
    return min(words.lines_of(data), default=data)


def _needs(table: Table, future: Sequence[tuple[Item, set[bytes], int]]) -> dict[bytes, float]:
    """By fact. `future` has each later item, its facts, and its distance from the cut."""
    copies: dict[bytes, int] = {}
    for bundles in (table.shown_names, table.shown_lines, table.said):
        for rows, facts in zip(*bundles, strict=True):
            copies.update(dict.fromkeys(facts, len(rows)))
    unshown, unused = set(copies), set(copies)
    lost: list[tuple[set[bytes], int]] = []
    used: list[tuple[set[bytes], int]] = []
    for item, held, distance in future:
        if isinstance(item, Call):
            lost.append((held & unshown, distance))
            used.append((held & unused, distance))
            unused -= held
        unshown -= held
    needs: dict[bytes, float] = defaultdict(float)
    for calls, weight in ((lost, 1 - SHOWN_AGAIN), (used, SHOWN_AGAIN)):
        for fact, share in _shares(calls, copies):
            needs[fact] += weight * share
    return needs


def _shares(
    calls: Sequence[tuple[set[bytes], int]], copies: dict[bytes, int]
) -> Iterator[tuple[bytes, float]]:
    """A call that lacks any of its facts costs one lookup, so they share it.

    The rarer facts get more, since they are the ones that go missing. A long edit counts a little
    more than one name, and a cut with very many needs a little less than its due.
    """
    weighed = [
        (sorted(facts), (len(facts) / 2) ** 0.25 * (1 if far < NEXT_PRUNE else AFTER_NEXT_PRUNE))
        for facts, far in calls
        if facts
    ]
    damping = sqrt(15 / (5 + sum(weight for _, weight in weighed)))
    for facts, weight in weighed:
        rarities = [1 / sqrt(copies[fact]) for fact in facts]
        unit = damping * weight / sum(rarities)
        yield from ((fact, unit * rarity) for fact, rarity in zip(facts, rarities, strict=True))


def _examples(
    table: Table, needs: dict[bytes, float], recorded: float, chance: random.Random, project: str
) -> Iterator[Examples]:
    features = Features(table)
    parts = np.array(table.part_of)
    levels = (features.exchanges, features.parts, features.spans)
    indexes = (parts // 2, parts, np.arange(len(parts)))
    of_rows = np.hstack(
        [
            np.array([*columns.values()], "f4").T[index]
            for columns, index in zip(levels, indexes, strict=True)
        ]
    )
    for sort in SORTS:
        holders, facts = features.bundles(sort)
        if not holders:
            continue
        own = features.of_bundles(sort)
        newest = [rows[-1] for rows in holders]
        values = np.hstack([of_rows[newest], np.array([*own.values()], "f4").T])
        need = np.array([fsum(needs.get(fact, 0) for fact in each) for each in facts])
        sampled = np.where(need > 0, 1, UNNEEDED_SAMPLE[sort])
        taken = np.array([chance.random() for _ in facts]) < sampled
        exposure = recorded * np.array(list(map(len, facts))) / sampled
        names = [name for columns in (*levels, own) for name in columns]
        yield Examples(project, sort, names, values[taken], need[taken], exposure[taken])
