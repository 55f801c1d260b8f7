"""The kernels of boosted trees, against plain versions that try every split."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from manifit import BoostedTreesClassifier, BoostedTreesRegressor
from manifit._trees import base
from manifit._trees.binning import bin_columns, edges_for
from manifit._trees.categories import level_table, ordered_features
from manifit._trees.forest import add_trees
from tests.oracles import R

EXHAUSTIVE = {"subsample": 1, "max_features": 1, "early_stopping": False, "n_bags": 1}
EXHAUSTIVE["random_state"] = 0


def best_leaves(X, g, h, depth, l2):
    """Return each row's leaf in the greedy symmetric tree. A gap lies below every number."""
    X, leaves = np.nan_to_num(X, nan=-1e9), np.zeros(len(X), int)

    def gain(split):
        return np.sum(np.bincount(split, g) ** 2 / (np.bincount(split, h) + l2))

    for _ in range(depth):
        splits = (2 * leaves + (x > cut) for x in X.T for cut in np.unique(x)[:-1])
        leaves = max(splits, key=gain)
    return leaves


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize(("rows", "columns", "depth"), [(203, 3, 1), (500, 11, 3), (40_000, 2, 2)])
def test_boosting_is_that_of_a_search_of_every_split(monkeypatch, classify, rows, columns, depth):
    monkeypatch.setattr(base, "_RANDOMNESS", 0.0)
    X, weight = (3 * R(rows, columns)).round().clip(-6, 6), 1.0 + np.arange(rows) % 3
    y = X[:, 0] * X[:, 1] / 6 + np.sin(X[:, -1]) + R(rows, seed=1)
    X[::7, 0] = np.nan
    y, w = (y > 0 if classify else y).astype(float), weight / weight.mean()
    mean = np.average(y, weights=w)
    scores, l2 = (
        np.full(rows, np.log(mean / (1 - mean)) if classify else mean),
        0.5 if classify else 2,
    )
    for _ in range(4):
        p = expit(scores) if classify else scores
        g, h = w * (y - p), w * p * (1 - p) if classify else w
        leaves = best_leaves(X, g, h, depth, l2)
        scores = scores + 0.5 * (np.bincount(leaves, g) / (np.bincount(leaves, h) + l2))[leaves]
    kind = BoostedTreesClassifier if classify else BoostedTreesRegressor
    model = kind(max_iter=4, max_depth=depth, learning_rate=0.5, l2_regularization=2, **EXHAUSTIVE)
    model.fit(X, y, weight)
    found = model.decision_function(X) if classify else model.predict(X)
    np.testing.assert_allclose(found, scores, atol=1e-3)


def test_with_many_classes_each_leaf_takes_a_newton_step_for_every_class():
    X = (R(300, 1) > 0).astype(float)
    y = np.digitize(2 * X[:, 0] + R(300, seed=1), [1, 2.5])  # The column bears on every class.
    model = BoostedTreesClassifier(max_iter=3, max_depth=1, learning_rate=0.5, **EXHAUSTIVE)
    logs = np.log(np.bincount(y))
    scores = np.tile(logs - logs.mean(), (len(y), 1))
    for _ in range(3):
        p = softmax(scores, axis=1)
        g, h = (y[:, None] == np.arange(3)) - p, p * (1 - p)
        for leaf in (X[:, 0] == 0, X[:, 0] == 1):
            step = 0.5 * g[leaf].sum(axis=0) / (h[leaf].sum(axis=0) + 3 * 2 / 9)
            scores[leaf] += step.clip(-0.5, 0.5)
    np.testing.assert_allclose(model.fit(X, y).decision_function(X), scores, atol=1e-4)


@pytest.mark.parametrize("rows", [48, 144, 256])
@pytest.mark.parametrize("depth", range(1, 9))
def test_prediction_is_a_walk_down_each_tree(depth, rows):
    rng = np.random.default_rng(depth)
    bins, features = (
        rng.integers(256, size=(9, rows), dtype=np.uint8),
        rng.integers(9, size=(20, depth)),
    )
    cuts = rng.integers(256, size=(20, depth), dtype=np.uint8)
    values, found = rng.random((20, 3, 1 << depth), np.float32), np.zeros((3, rows), np.float32)
    add_trees(bins, features.astype(np.int32), cuts, values, found)
    leaves = (bins[features] > cuts[..., None]).transpose(0, 2, 1) @ 2 ** np.arange(depth)[::-1]
    expected = sum(values[tree][:, leaves[tree]] for tree in range(20))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_bin_counts_the_edges_below_its_value(seed):
    values = np.exp(3 * R(3000, seed=seed)).round(seed)
    values[:50] = np.nan
    edges, gap_bin = edges_for(values, 255)
    assert len(edges) < 255
    assert gap_bin == 0
    padded, found = np.full((1, 256), np.inf), np.zeros(3000, np.uint8)
    padded[0, : len(edges)] = edges
    bin_columns(values[:, None], padded, np.zeros(1, int), np.zeros(1, int), 1, found)
    np.testing.assert_array_equal(found, np.where(values >= 0, 1 + edges.searchsorted(values), 0))


def test_a_categorys_statistic_sees_only_earlier_rows():
    rng = np.random.default_rng(0)
    codes, y, weight, order = (
        rng.integers(9, size=60),
        R(60, 1),
        rng.random(60),
        rng.permutation(60),
    )
    table = level_table(codes, 9, y, weight)
    found, prior = ordered_features(codes, table, y, weight, order), table[-1, 0]
    assert prior == pytest.approx(np.average(y[:, 0], weights=weight))
    for place, row in enumerate(order):
        own = [other for other in order[:place] if codes[other] == codes[row]]
        expected = (weight[own] @ y[own, 0] + 2 * prior) / (weight[own].sum() + 2)
        assert found[row, 0] == pytest.approx(expected)
