"""Fitting the local scorer's forests with LightGBM, and writing them down as tables."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import log, sqrt
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from jev_prune.errors import InputError
from jev_prune.lab.training.examples import Examples, Numbers
from jev_prune.scorers.local.features import SORTS
from jev_prune.scorers.local.forest import MOST_TESTS, Forest, Tree, Weights

FEWEST_CUTS = 5
TREES = 150
_QUANTILES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995)
_PRIOR = 1e-3
"""Lookups for each fact, where there is nothing to learn from."""
# Sessions are few and each has its quirks, so a tree sees few features and takes a small step.
_PARAMETERS = {
    "num_leaves": MOST_TESTS + 1,
    "learning_rate": 0.09,
    "feature_fraction": 0.2,
    "min_data_in_leaf": 100,
    "lambda_l2": 15,
    "max_delta_step": 1.5,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 1,
    "verbose": -1,
}


def fit(examples: Sequence[Examples]) -> Weights:
    """The same examples in the same order give the same weights."""
    cuts = sum(each.sort == "lines" and bool(each.need.any()) for each in examples)
    if cuts < FEWEST_CUTS:
        raise InputError(
            f"too little to learn from: the sessions give {cuts} cuts after which old output"
            f" was used, and {FEWEST_CUTS} are needed; add longer sessions"
        )
    columns: dict[str, list[NDArray[np.float32]]] = defaultdict(list)
    for each in examples:
        for name, column in zip(each.features, each.values.T, strict=True):
            columns[name].append(column)
    edges = {name: _edges(np.concatenate(parts)) for name, parts in columns.items()}
    forests = {
        str(sort): _fitted([each for each in examples if each.sort == sort], edges)
        for sort in SORTS
    }
    trees = (tree for forest in forests.values() for tree in forest.trees)
    used = {name for tree in trees for name, _ in tree.tests}
    return Weights({name: edges[name] for name in edges if name in used}, forests)


def _edges(column: NDArray[np.float32]) -> list[float]:
    distinct = np.unique(column)
    if len(distinct) <= len(_QUANTILES):
        edges = distinct[:-1]
    else:
        # Many features are mostly 0 or "never". The rest of their range needs levels too.
        usual = (column == distinct[0]) | (column == distinct[-1])
        inner = np.quantile(column[~usual], _QUANTILES, method="lower")
        edges = np.concatenate([distinct[:1], inner, distinct[-2:-1]])
    return sorted({float(f"{edge:.3g}") for edge in edges})


def _fitted(examples: Sequence[Examples], edges: dict[str, list[float]]) -> Forest:
    """Poisson regression of a bundle's need on its features."""
    if not any(each.need.any() for each in examples):
        return Forest(log(_PRIOR), 0, [])
    features = examples[0].features
    values = np.concatenate([each.values for each in examples])
    levels = np.column_stack(
        [np.searchsorted(edges[n], column) for n, column in zip(features, values.T, strict=True)]
    ).astype(np.float32)
    # One busy project must not drown the others.
    counts = Counter(each.project for each in examples)
    weights = {project: sqrt(100 / (count + 50)) for project, count in counts.items()}
    need = np.concatenate([each.need * weights[each.project] for each in examples])
    exposure = np.concatenate([each.exposure * weights[each.project] for each in examples])
    base = log(need.sum() / exposure.sum())

    def objective(scores: Numbers, _: object) -> tuple[Numbers, Numbers]:
        expected = exposure * np.exp(base + scores)
        return expected - need, expected + 0.3 * need + 1e-8

    parameters = _PARAMETERS | {"objective": objective}
    booster = lightgbm.train(parameters, lightgbm.Dataset(levels, need), TREES)
    roots = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    return _forest(base, roots, features)


def _forest(base: float, roots: list[Any], features: list[str]) -> Forest:
    tables = [_table(root) for root in roots]
    step = float(f"{max([np.ptp(leaves) for _, leaves in tables], default=0) / 254:.4g}")
    trees = [
        Tree(
            [(features[feature], level) for feature, level in tests],
            bytes(round((leaf - min(leaves)) / step) for leaf in leaves),
        )
        for tests, leaves in tables
        if tests and step
    ]
    return Forest(round(base + sum(min(leaves) for _, leaves in tables), 4), step, trees)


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
