"""Boosted trees, run on all spans at once without an array library.

A column of bytes, one for each span, is read as one huge integer, so that one operation on it is
one on every span. A tree makes at most eight tests. Their answers are the bits of a byte, and
`bytes.translate` turns that byte into the leaf's value.
"""

import json
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from math import exp
from operator import mul
from pathlib import Path
from typing import Any, NamedTuple

from jev_prune.errors import ScorerError

SHIPPED = Path(__file__).with_name("weights.json")
VERSION = 1
MOST_TESTS = 8
MOST_TREES = 256
"""More could overflow a span's 16 bits of the total."""
_LARGEST_FILE = 5_000_000
_ABOVE = [bytes(value > level for value in range(256)) for level in range(32)]


class Tree(NamedTuple):
    tests: list[tuple[str, int]]
    """Whether a feature is above a level. The first gives the highest bit."""
    leaves: bytes


@dataclass(frozen=True, slots=True)
class Forest:
    step: float
    """What one unit of a leaf adds to the logarithm of the rate."""
    trees: list[Tree]


@dataclass(frozen=True, slots=True)
class Weights:
    edges: Mapping[str, Sequence[float]]
    """For each feature, the values that divide it into levels."""
    names: Forest
    lines: Forest

    def rates(
        self,
        outputs: Mapping[str, Sequence[float]],
        spans: Mapping[str, Sequence[float]],
        counts: Sequence[int],
    ) -> tuple[list[float], list[float]]:
        """For each span, in proportion, how likely one of its names and one of its lines is needed.

        `counts` gives each output's number of spans.
        """
        if unknown := self.edges.keys() - outputs.keys() - spans.keys():
            raise ScorerError(f"the weights use an unknown feature, {min(unknown)!r}; train again")
        columns = {}
        for name, edges in self.edges.items():
            if name in spans:
                columns[name] = bytes(map(bisect_left, repeat(edges), spans[name]))
            else:
                levels = map(bisect_left, repeat(edges), outputs[name])
                columns[name] = b"".join(map(mul, map(int.to_bytes, levels), counts))
        tests = {test for tree in self.names.trees + self.lines.trees for test in tree.tests}
        answers = {
            (name, level): int.from_bytes(columns[name].translate(_ABOVE[level]))
            for name, level in tests
        }
        return _run(self.names, answers, sum(counts)), _run(self.lines, answers, sum(counts))

    def dumps(self) -> str:
        data: dict[str, Any] = {"version": VERSION, "edges": self.edges}
        for key, forest in (("names", self.names), ("lines", self.lines)):
            trees = [[tree.tests, tree.leaves.hex()] for tree in forest.trees]
            data[key] = {"step": forest.step, "trees": trees}
        return json.dumps(data, separators=(",", ":")) + "\n"


def _run(forest: Forest, answers: Mapping[tuple[str, int], int], size: int) -> list[float]:
    # Sums outgrow a byte, so every other span is summed apart, with its neighbour's byte as room.
    width = size + size % 2
    every_other = int.from_bytes(b"\0\xff" * (width // 2))
    total = others = 0
    for tests, leaves in forest.trees:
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
    highest, step = max(sums, default=0), forest.step
    return [exp((each - highest) * step) for each in sums[width - size :]]


def load(path: Path) -> Weights:
    try:
        with path.open("rb") as file:
            return _parsed(file.read(_LARGEST_FILE))
    except OSError as error:
        raise ScorerError(f"cannot read the weights in {path}: {error.strerror}") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise ScorerError(
            f"{path} is not a weights file from this version of `jev-prune train`"
        ) from None


@lru_cache(maxsize=1)
def shipped() -> Weights:
    return load(SHIPPED)


def _parsed(text: bytes) -> Weights:
    data = json.loads(text)
    edges = {name: [float(edge) for edge in each] for name, each in data["edges"].items()}
    if data["version"] != VERSION or any(len(each) > len(_ABOVE) for each in edges.values()):
        raise ValueError
    return Weights(edges, _forest(data["names"], edges), _forest(data["lines"], edges))


def _forest(data: Any, edges: Mapping[str, Sequence[float]]) -> Forest:
    trees = [
        Tree([(name, int(level)) for name, level in tests], bytes.fromhex(leaves))
        for tests, leaves in data["trees"]
    ]
    sound = all(
        len(tests) <= MOST_TESTS
        and len(leaves) == 256
        and all(0 <= level < len(edges[name]) for name, level in tests)
        for tests, leaves in trees
    )
    if not (sound and len(trees) <= MOST_TREES and 0 <= data["step"] <= 1):
        raise ValueError
    return Forest(data["step"], trees)
