"""The machines on awkward data: few rows, rare classes, and far outliers in the rows or targets."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm

import manifit
from tests.oracles import R


@pytest.mark.parametrize("seed", range(12))
def test_probability_never_falls_as_the_score_rises(seed):
    X, y = R(16, 20, seed=seed), np.arange(16) % 2
    model = manifit.SVC(probability=True, random_state=0).fit(X + 0.3 * y[:, None], y)
    new = R(50, 20, seed=99)
    chances = model.predict_proba(new)[np.argsort(model.decision_function(new)), 1]
    assert (np.diff(chances) > 0).all()


def test_class_weights_count_with_probabilities_too():
    y = np.arange(1000) < 50
    X, options = R(1000, 2) + y[:, None], {"class_weight": "balanced"}
    ours = manifit.SVC(probability=True, random_state=0, **options).fit(X, y)
    assert np.mean(ours.predict(X) == svm.SVC(**options).fit(X, y).predict(X)) > 0.9


@pytest.mark.parametrize("name", ["SVR", "NuSVR", "LinearSVR"])
@pytest.mark.parametrize("wild", [99_999_999, -1e12])
def test_how_wild_a_target_is_makes_no_difference(name, wild):
    X, kind = R(200, 2), getattr(manifit, name)
    found, expected = (
        kind().fit(X, np.r_[first, X[1:] @ [2, 3]]).predict(X)
        for first in (wild, 50 * np.sign(wild))
    )
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("shape", [(200, 5), (800, 5), (700, 130)])
@pytest.mark.parametrize("wild", [100, 1e6, 1e20])
@pytest.mark.parametrize("wild_rows", [slice(1), slice(0, None, 10)])
def test_wild_values_in_the_rows_leave_the_fit_exact(shape, wild, wild_rows):
    X, gamma = R(*shape), 1 / shape[1]
    y = X[:, 1] + X[:, 2] > 0
    X[wild_rows, 0] = wild  # Rows that share such a value are near each other.
    model = manifit.SVC(gamma=gamma).fit(X, y)
    K = np.exp(-gamma * cdist(X, X, "sqeuclidean"))
    exact = svm.SVC(kernel="precomputed", tol=1e-5).fit(K, y)
    assert model.certificate_.converged
    np.testing.assert_allclose(model.decision_function(X), exact.decision_function(K), atol=2e-3)


@pytest.mark.parametrize("n_rows", [200, 800])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_one_wild_row_does_not_cast_doubt_on_the_others(n_rows, kernel):
    X = R(n_rows, 60) * (R(n_rows, 60, seed=1) > 1.7)  # So few values stay sparse in the solver.
    y = X.sum(axis=1) + R(n_rows, 1, seed=2)[:, 0] > 0
    X[7, 0] = 1e6
    model = manifit.SVC(kernel=kernel, gamma=0.1).fit(sparse.csr_array(X), y)
    assert model.certificate_.converged
    K = X @ X.T if kernel == "linear" else np.exp(-0.1 * cdist(X, X, "sqeuclidean"))
    beta = np.zeros(n_rows)
    beta[model.support_] = model.dual_coef_.toarray()[0]
    gradient = K @ beta - (2.0 * y - 1)
    assert gradient[beta > y - 1.0].max() - gradient[beta < y].min() < 1e-3
