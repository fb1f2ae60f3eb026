"""Fitting the local scorer's two forests with LightGBM, and writing them down as tables."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from jev_prune.errors import InputError
from jev_prune.lab.training.examples import Examples, Numbers
from jev_prune.scorers.local.forest import MOST_TESTS, Forest, Tree, Weights

FEWEST_CUTS = 10
TREES = 250
_QUANTILES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
# Sessions are few and each has its quirks, so a tree sees few features and takes a small step.
_PARAMETERS = {
    "num_leaves": MOST_TESTS + 1,
    "learning_rate": 0.08,
    "feature_fraction": 0.15,
    "min_data_in_leaf": 200,
    "lambda_l2": 2,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 1,
    "verbose": -1,
}


def fit(cuts: Sequence[Examples]) -> Weights:
    """The same examples in the same order give the same weights."""
    if len(cuts) < FEWEST_CUTS:
        raise InputError(
            f"too little to learn from: the sessions give {len(cuts)} cuts after which old output"
            f" was used, and {FEWEST_CUTS} are needed; add longer sessions"
        )
    features = cuts[0].features
    values = np.concatenate([cut.values for cut in cuts])
    edges = {name: _edges(column) for name, column in zip(features, values.T, strict=True)}
    levels = np.column_stack(
        [np.searchsorted(edges[n], column) for n, column in zip(features, values.T, strict=True)]
    ).astype(np.float32)
    # One busy project must not drown the others.
    counts = Counter(cut.project for cut in cuts)
    need = np.concatenate([cut.need * sqrt(150 / (counts[cut.project] + 50)) for cut in cuts])
    facts = np.concatenate([cut.facts for cut in cuts])
    cut_of = np.repeat(np.arange(len(cuts)), [len(cut.need) for cut in cuts])
    names, lines = (
        _forest(_boosted(levels[has], need[has, n], facts[has, n], cut_of[has]), features)
        for n, has in enumerate(facts.T > 0)
    )
    used = {name for tree in names.trees + lines.trees for name, _ in tree.tests}
    return Weights({name: edges[name] for name in features if name in used}, names, lines)


def _edges(column: NDArray[np.float32]) -> list[float]:
    distinct = np.unique(column)
    few = len(distinct) <= len(_QUANTILES)
    edges = distinct[:-1] if few else np.quantile(column, _QUANTILES, method="lower")
    return sorted({float(f"{edge:.3g}") for edge in edges})


def _boosted(
    levels: NDArray[np.float32], need: Numbers, facts: Numbers, cut_of: NDArray[np.int64]
) -> list[Any]:
    """Spans compete only within their cut, so each cut's need is shared out by a softmax."""
    if not need.any():
        return []
    totals = np.bincount(cut_of, need)

    def objective(scores: Numbers, _: object) -> tuple[Numbers, Numbers]:
        odds = facts * np.exp(scores)
        expected = odds * (totals / (np.bincount(cut_of, odds) + 1e-12))[cut_of]
        return expected - need, expected + 0.3 * need + 1e-8

    parameters = _PARAMETERS | {"objective": objective}
    booster = lightgbm.train(parameters, lightgbm.Dataset(levels, need), TREES)
    return [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]


def _forest(roots: list[Any], features: list[str]) -> Forest:
    tables = [_table(root) for root in roots]
    step = float(f"{max([np.ptp(leaves) for _, leaves in tables], default=0) / 254:.4g}")
    return Forest(
        step,
        [
            Tree(
                [(features[feature], level) for feature, level in tests],
                bytes(round((leaf - min(leaves)) / step) for leaf in leaves),
            )
            for tests, leaves in tables
            if tests and step
        ],
    )


def _table(root: Any) -> tuple[list[tuple[int, int]], list[float]]:
    """A tree's tests, and its value for each combination of their answers."""
    nodes = [root]
    for node in nodes:
        nodes += [node[side] for side in ("left_child", "right_child") if side in node]
    tests = sorted({_test(node) for node in nodes if "threshold" in node})
    leaves = []
    for answers in range(256):
        node = root
        while "threshold" in node:
            above = answers >> len(tests) - 1 - tests.index(_test(node)) & 1
            node = node["right_child" if above else "left_child"]
        leaves.append(node["leaf_value"])
    return tests, leaves


def _test(node: Any) -> tuple[int, int]:
    return node["split_feature"], int(node["threshold"])
