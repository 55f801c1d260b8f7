"""The search for C and gamma shares its work, and must score as separate fits would."""

import numpy as np
import pytest

from manifit import SVC, SVR
from manifit._core.candidate import Settings
from manifit._core.predictions import Truth
from manifit._core.tuning import best_of
from manifit._svm import search
from tests.oracles import R


@pytest.mark.parametrize(("n", "classes"), [(200, 0), (900, 0), (200, 3), (900, 2)])
def test_every_candidate_gets_the_score_of_a_separate_fit(n, classes):
    X = R(n, 3)
    y = 40 * (np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * R(n, seed=1)) + 7
    y = np.digitize(y, [0, 30][: classes - 1]) if classes else y
    seen = []

    def scorer(truth, predictions):
        truth, predicted = truth.y, predictions.predicted
        errors = (truth != predicted) if classes else (truth - predicted) / y.std()
        seen.append(-np.mean(errors**2))
        return seen[-1]

    best = search.search(X, Truth(y), Settings(scorer), classify=bool(classes))
    shared, unit = seen.copy(), 1 if classes else y.std()
    grid = [
        {"C": C * unit, "gamma": factor / (3 * X.var())}
        for factor in search.GAMMA_GRID
        for C in search.C_GRID
    ]
    seen.clear()
    best_of(
        SVC() if classes else SVR(epsilon=search.EPSILON * unit),
        grid,
        X,
        Truth(y),
        Settings(scorer),
    )
    np.testing.assert_allclose(shared, seen, atol=0.011)
    (chosen,) = (
        at for at, p in enumerate(grid) if np.allclose([*p.values()], [*best.values()][:2])
    )
    assert shared[chosen] == max(shared)
