"""Ranking pieces of text by what each adds to the better ones.

A need is met by any one piece that holds it. So a piece is worth the needs that no better piece
meets, and the second copy of a file is worth nothing while the first stays.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from math import inf

from jev_prune.pruning.markers import LATER_MARKER_TOKENS

GAP_TOKENS = 2 * LATER_MARKER_TOKENS
"""What a gap is taken to cost: its marker, and as much again for being harder to read."""
_LEAST = 1e-12
"""Makes pieces that meet no need rank by how well they close a gap."""
_NEARLY = 0.98
_JUST_BELOW = 0.999999


@dataclass(slots=True)
class Pieces:
    """Spans of outputs, or whole calls, in the conversation's order."""

    sizes: list[float] = field(default_factory=list)
    """In tokens."""
    needs: list[Sequence[int]] = field(default_factory=list)
    starts: set[int] = field(default_factory=set)
    """Where a text starts. Only pieces of one text are neighbours."""

    def add(self, sizes: Iterable[float], needs: Iterable[Sequence[int]]) -> range:
        """Add the pieces of one text, and return their indexes."""
        start = len(self.sizes)
        self.starts.add(start)
        self.sizes += sizes
        self.needs += needs
        return range(start, len(self.sizes))


def values(
    pieces: Pieces, worths: Sequence[float], room: float = inf, price: float = 0
) -> list[float]:
    """What each piece is worth, given the better ones.

    The ranking is exact until `room` tokens are filled, or a token is worth less than `price`.
    """
    sizes, needs, edges = pieces.sizes, pieces.needs, pieces.starts | {len(pieces.sizes)}
    unmet = list(worths)
    worth_of = unmet.__getitem__
    cut_sides = [(index not in edges) + (index + 1 not in edges) for index in range(len(sizes))]

    def density(index: int) -> float:
        size = sizes[index]
        cost = max(size + GAP_TOKENS * (cut_sides[index] - 1), size / 2, 1)
        return (sum(map(worth_of, needs[index])) + _LEAST) / cost

    densities = list(map(density, range(len(sizes))))
    # Negated, so that the best comes first and ties go to the newer piece.
    queue = [(-each, -index) for index, each in enumerate(densities)]
    heapify(queue)
    taken: set[int] = set()
    ceiling = inf
    while queue and room > 0 and ceiling > price:
        index = -heappop(queue)[1]
        if index in taken:
            continue
        densities[index] = now = density(index)
        if queue and now < -queue[0][0] * _NEARLY:
            heappush(queue, (-now, -index))
            continue
        densities[index] = ceiling = min(now, ceiling * _JUST_BELOW)
        taken.add(index)
        room -= sizes[index]
        for need in needs[index]:
            unmet[need] = 0
        for beside, edge in ((index - 1, index), (index + 1, index + 1)):
            if edge not in edges and beside not in taken:
                cut_sides[beside] -= 1
                densities[beside] = density(beside)
                heappush(queue, (-densities[beside], -beside))
    ceiling *= _JUST_BELOW
    return [
        size * (each if each < ceiling or index in taken else ceiling)
        for index, (size, each) in enumerate(zip(sizes, densities, strict=True))
    ]
