"""Ranking spans by what each adds to those before it.

A name or line needs to survive only once. So a span is worth the facts that no better span holds,
and the second copy of a file is worth nothing while the first stays.
"""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heapify, heappop, heappush

from jev_prune.pruning.excerpt import FIRST_MARKER_TOKENS, LATER_MARKER_TOKENS
from jev_prune.scorers.local.features import Table

NAMES_SHARE = 0.55
"""Of all that is needed, the part that is names. The rest is lines."""
GAP_TOKENS = 2.5 * LATER_MARKER_TOKENS
"""What a gap is taken to cost: its marker, and more for making the excerpt harder to read."""
POWER = 1.5
"""A fact counts as its likeliest span does, and a little more for each other that holds it."""
_UNITS = 1e12


def values(
    table: Table,
    name_rates: Sequence[float],
    line_rates: Sequence[float],
    first: Sequence[int],
    room: int,
) -> list[float]:
    """What each span is worth. The rates say how likely each fact of a span is to be needed.

    The rows in `first` outrank all others. The ranking is exact until `room` tokens are filled.
    """
    sizes: list[float] = []
    staying: list[int] = []
    for exchange, rows in zip(table.exchanges, table.rows, strict=True):
        rate = exchange.tokens / (len(exchange.output.text) or 1)
        sizes += [(end - start) * rate for start, end in table.ranges[rows.start : rows.stop]]
        if exchange.pin or exchange.tokens <= FIRST_MARKER_TOKENS:
            staying += rows
    worth = _worth(table, name_rates, line_rates)
    facts = [(*names, *lines) for names, lines in zip(table.names, table.lines, strict=True)]
    for row in (*staying, *first):
        worth.update(dict.fromkeys(facts[row], 0))

    opens = {rows.start for rows in table.rows} | {len(sizes)}
    cut_sides = [(row not in opens) + (row + 1 not in opens) for row in range(len(sizes))]
    worth_of = worth.__getitem__

    def density(row: int) -> float:
        # The one unit ranks spans with no fact at all by how well they close a gap.
        cost = sizes[row] + GAP_TOKENS * (cut_sides[row] - 1)
        return (sum(map(worth_of, facts[row])) + 1) / max(cost, sizes[row] / 2, 1)

    result = list(map(density, range(len(sizes))))
    done = {*staying, *first}
    # Ties go to the newer span.
    queue = [(-value, -row) for row, value in enumerate(result) if row not in done]
    heapify(queue)
    ceiling = -queue[0][0] if queue else 1.0
    for rank, row in enumerate(first, 1):
        result[row] = ceiling * (1 + 1 / rank)
    spare = float(room)
    while queue and spare > 0:
        row = -heappop(queue)[1]
        if row in done:
            continue
        result[row] = value = density(row)
        if queue and value < -queue[0][0] * 0.98:
            heappush(queue, (-value, -row))
            continue
        result[row] = ceiling = min(value, ceiling * 0.999999)
        done.add(row)
        spare -= sizes[row]
        worth.update(dict.fromkeys(facts[row], 0))
        for beside, edge in ((row - 1, row), (row + 1, row + 1)):
            if edge not in opens and beside not in done:
                cut_sides[beside] -= 1
                result[beside] = density(beside)
                heappush(queue, (-result[beside], -beside))
    ceiling *= 0.999999
    return [
        size * (value if row in done or value < ceiling else ceiling)
        for row, (size, value) in enumerate(zip(sizes, result, strict=True))
    ]


def _worth(
    table: Table, name_rates: Sequence[float], line_rates: Sequence[float]
) -> dict[bytes, int]:
    """How much each fact is needed. Whole numbers add up alike in any order."""
    worth: dict[bytes, float] = defaultdict(float)
    for held, rates, share in (
        (table.names, name_rates, NAMES_SHARE),
        (table.lines, line_rates, 1 - NAMES_SHARE),
    ):
        total = sum([len(facts) * rate for facts, rate in zip(held, rates, strict=True)])
        scale = _UNITS * share / (total or 1)
        for facts, rate in zip(held, rates, strict=True):
            units = (rate * scale) ** POWER
            for fact in facts:
                worth[fact] += units
    return {fact: int(units ** (1 / POWER)) for fact, units in worth.items()}
