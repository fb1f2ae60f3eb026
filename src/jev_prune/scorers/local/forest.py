"""Boosted trees, run on all rows at once without an array library.

A column of bytes, one for each row, is read as one huge integer, so that one operation on it is
one on every row. A tree makes at most eight tests. Their answers are the bits of a byte, and
`bytes.translate` turns that byte into the leaf's value.
"""

import json
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from math import exp
from pathlib import Path
from typing import Any, NamedTuple

from jev_prune.errors import ScorerError
from jev_prune.scorers.local.features import SORTS

SHIPPED = Path(__file__).with_name("weights.json")
VERSION = 2
MOST_TESTS = 8
MOST_TREES = 256
"""More could overflow a row's 16 bits of the total."""
_LARGEST_FILE = 5_000_000
_ABOVE = [bytes(value > level for value in range(256)) for level in range(32)]


class Tree(NamedTuple):
    tests: list[tuple[str, int]]
    """Whether a feature is above a level. The first gives the highest bit."""
    leaves: bytes


@dataclass(frozen=True, slots=True)
class Forest:
    base: float
    """The logarithm of the rate where every leaf is 0."""
    step: float
    """What one unit of a leaf adds to it."""
    trees: list[Tree]

    def rates(self, levels: Mapping[str, bytes], size: int) -> list[float]:
        """For each of `size` rows, the expected lookups if one of its facts is lost."""
        tests = {test for tree in self.trees for test in tree.tests}
        if unknown := {name for name, _ in tests} - levels.keys():
            raise ScorerError(f"the weights use an unknown feature, {min(unknown)!r}; train again")
        answers = {
            (name, level): int.from_bytes(levels[name].translate(_ABOVE[level]))
            for name, level in tests
        }
        base, step = self.base, self.step
        return [exp(min(base + total * step, 0)) for total in _sums(self.trees, answers, size)]


@dataclass(frozen=True, slots=True)
class Weights:
    edges: Mapping[str, Sequence[float]]
    """For each feature, the values that divide it into levels."""
    forests: Mapping[str, Forest]
    """One for each sort of bundle."""

    def levels(self, columns: Mapping[str, Sequence[float]]) -> dict[str, bytes]:
        return {
            name: bytes(map(bisect_left, repeat(self.edges[name]), column))
            for name, column in columns.items()
            if name in self.edges
        }

    def dumps(self) -> str:
        data: dict[str, Any] = {"version": VERSION, "edges": self.edges}
        for sort, forest in self.forests.items():
            trees = [[tree.tests, tree.leaves.hex()] for tree in forest.trees]
            data[sort] = {"base": forest.base, "step": forest.step, "trees": trees}
        return json.dumps(data, separators=(",", ":")) + "\n"


def picked(levels: Mapping[str, bytes], rows: Iterable[int]) -> dict[str, bytes]:
    """The same columns for other rows. Copying row by row is many times faster than by cell."""
    by_column = b"".join(levels.values())
    height = len(by_column) // (len(levels) or 1)
    by_row = b"".join([by_column[row::height] for row in rows]) if levels else b""
    return {name: by_row[number :: len(levels)] for number, name in enumerate(levels)}


def _sums(trees: list[Tree], answers: Mapping[tuple[str, int], int], size: int) -> list[int]:
    # Sums outgrow a byte, so every other row is summed apart, with its neighbour's byte as room.
    width = size + size % 2
    every_other = int.from_bytes(b"\0\xff" * (width // 2))
    total = others = 0
    for tests, leaves in trees:
        path = 0
        for test in tests:
            path = path << 1 | answers[test]
        values = int.from_bytes(path.to_bytes(size).translate(leaves))
        total += values
        others += values & every_other
    sums = [0] * width
    for start, packed in ((0, total - others >> 8), (1, others)):
        data = packed.to_bytes(width)
        sums[start::2] = [high << 8 | low for high, low in zip(data[::2], data[1::2], strict=True)]
    return sums[width - size :]


def load(path: Path) -> Weights:
    try:
        with path.open("rb") as file:
            return _parsed(file.read(_LARGEST_FILE))
    except OSError as error:
        raise ScorerError(f"cannot read the weights in {path}: {error.strerror}") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise ScorerError(
            f"{path} is not a weights file from this version of `jev-prune train`;"
            " train again, or unset the `weights` setting"
        ) from None


@lru_cache(maxsize=1)
def shipped() -> Weights:
    return load(SHIPPED)


def _parsed(text: bytes) -> Weights:
    data = json.loads(text)
    edges = {name: [float(edge) for edge in each] for name, each in data["edges"].items()}
    if data["version"] != VERSION or any(len(each) > len(_ABOVE) for each in edges.values()):
        raise ValueError
    return Weights(edges, {sort: _forest(data[sort], edges) for sort in SORTS})


def _forest(data: Any, edges: Mapping[str, Sequence[float]]) -> Forest:
    trees = [
        Tree([(name, int(level)) for name, level in tests], bytes.fromhex(leaves))
        for tests, leaves in data["trees"]
    ]
    base, step = float(data["base"]), float(data["step"])
    sound = all(
        len(tests) <= MOST_TESTS
        and len(leaves) == 256
        and all(0 <= level < len(edges[name]) for name, level in tests)
        for tests, leaves in trees
    )
    if not (sound and len(trees) <= MOST_TREES and 0 <= step <= 1 and abs(base) < 1000):
        raise ValueError
    return Forest(base, step, trees)
