"""What is updated along a walk, against the same things worked out afresh."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import manifit
from manifit._svm.centres.estimators import KernelClassifier, KernelRegressor
from manifit._workflow.explain import parts
from manifit._workflow.explain.moves import (
    ColumnFeatures,
    RunningKernel,
    RunningSums,
    mixed_rows,
    moves_of,
)
from tests.oracles import R

OWNERS, WIDTH = np.array([2, 0, 0, 4, 2, 1, 0]), 5  # One column has no feature.
ROWS, BACKGROUND = R(3, 7).round(), R(4, 7, seed=1).round()
BACKGROUND[3] = ROWS[0]
STARTS = np.arange(4).repeat(2)
ORDERS = np.random.default_rng(0).permuted(np.tile(np.arange(WIDTH), (8, 1)), axis=1)


def plain_walks():
    """Return the row after every move but each walk's last, and the columns of those last."""
    mixed, lasts = [], np.full((len(ROWS), len(STARTS)), -1)
    for at, walk in np.ndindex(lasts.shape):
        now, own = BACKGROUND[STARTS[walk]], []
        for column in ORDERS[walk]:
            after = np.where(column == OWNERS, ROWS[at], now)
            if (after != now).any():
                own.append(after)
                now, lasts[at, walk] = after, column
        mixed += own[:-1]
    return np.array(mixed), lasts


def test_rows_sums_and_kernel_values_follow_the_walks():
    expected, expected_lasts = plain_walks()
    moves, _, lasts = moves_of(ROWS, BACKGROUND, OWNERS, STARTS, ORDERS)
    assert_array_equal(lasts, expected_lasts)
    features, weights, centres = ColumnFeatures.of(OWNERS, WIDTH), R(7, 9), R(7, 7, seed=2)
    for dtype in (np.int8, np.float32, np.float64):
        found = mixed_rows(ROWS.astype(dtype), BACKGROUND.astype(dtype), features, moves)
        assert_array_equal(found, expected)
    sums = RunningSums(BACKGROUND, features, weights).after(ROWS, moves)
    assert_allclose(sums, expected @ weights, atol=1e-12)
    values = RunningKernel(BACKGROUND, OWNERS, WIDTH, centres, weights).after(ROWS, moves)
    assert_allclose(values, np.exp(-cdist(expected, centres, "sqeuclidean")) @ weights, atol=1e-12)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("far", [1, 300])
@pytest.mark.parametrize(
    "model",
    [
        KernelRegressor(loss="poisson"),
        KernelClassifier(),
        manifit.MLPRegressor(hidden_layer_sizes=(), max_iter=5, random_state=0),
        manifit.MLPClassifier(hidden_layer_sizes=(5, 4), max_iter=5, random_state=0),
    ],
)
def test_running_scores_give_the_values_that_mixed_rows_do(model, far, monkeypatch):
    """Also where a row, or a background row, is so far away that its kernel values underflow."""
    X = R(150, 4)
    model.fit(X, np.digitize(X[:, 0] * X[:, 1] + X[:, 2], [-0.5, 0.5]))
    rows = X[:3] * [[1], [1], [30]]
    background = np.vstack([X[10:19], X[19] * [1, 1, 1, far]])
    found = manifit.explain(model, rows, background=background)
    monkeypatch.setattr(parts, "running_scores", lambda *_: None)
    expected = manifit.explain(model, rows, background=background)
    assert_allclose(found.values, expected.values, rtol=1e-5, atol=1e-6)
