"""The linear machines, against LIBLINEAR, LIBSVM and closed forms."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, linear_model, svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from manifit import InputError, LinearSVC, LinearSVR
from tests.oracles import R
from tests.svm.objectives import primal_objective

SHAPES = {
    "tall": lambda: R(400, 8) + 1,
    "float32": lambda: R(400, 8).astype(np.float32),
    "wide": lambda: R(60, 2100) / 10 + 0.3,
    "sparse": lambda: sparse.random_array((400, 900), density=0.02, rng=0, format="csr"),
    "narrow sparse": lambda: sparse.random_array((400, 40), density=0.1, rng=0, format="csr"),
}
shapes = pytest.mark.parametrize("shape", SHAPES)


def problem(shape):
    """Return rows of that shape, a noisy linear target, and weights of which some are zero."""
    X = SHAPES[shape]()
    score = X @ R(X.shape[1], seed=1)
    y = (score - score.mean()) / score.std() + 0.5 * R(X.shape[0], seed=2) + 0.6
    return X, y, np.exp(R(len(y), seed=3) / 2) * (np.arange(len(y)) % 7 > 0)


@shapes
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "hinge"},
        {"penalty": "l1"},
        {"class_weight": {0: 3}},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
def test_reaches_liblinears_coefficients_with_no_intercept(shape, options):
    X, y, weight = problem(shape)
    y, options = np.digitize(y, [0, 1]), options | {"fit_intercept": False, "C": 0.5}
    ours = LinearSVC(tol=1e-9, **options).fit(X, y, weight)
    peer = svm.LinearSVC(tol=1e-7, max_iter=10**6, **options).fit(X, y, weight)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=3e-3)


@shapes
@pytest.mark.parametrize("C", [0.01, 10])
def test_the_hinge_is_libsvms_problem_so_its_intercept_is_free(shape, C):
    X, y, weight = problem(shape)
    X, y, weight = X[weight > 0], y[weight > 0], weight[weight > 0]
    for ours, peer, target in (
        (LinearSVC(loss="hinge", C=C), svm.SVC(kernel="linear", C=C, tol=1e-8), y > 0),
        (LinearSVR(epsilon=0.1, C=C), svm.SVR(kernel="linear", C=C, tol=1e-8), y + 100),
    ):
        found = primal_objective(ours.fit(X, target, weight), X, target, weight)
        peer.fit(X, target, weight)
        ours.coef_, ours.intercept_ = sparse.csr_array(peer.coef_).toarray(), peer.intercept_
        best = primal_objective(ours, X, target, weight)
        assert (found - best) / found <= ours.certificate_.value + 1e-12 <= 1.001e-5


@shapes
def test_squared_regression_with_no_tube_is_ridge(shape):
    X, y, weight = problem(shape)
    ours = LinearSVR(loss="squared_epsilon_insensitive", C=2, tol=1e-12).fit(X, y, weight)
    X = X.toarray() if sparse.issparse(X) else X.astype(float)
    ridge = linear_model.Ridge(alpha=1 / 4).fit(X, y, weight)
    np.testing.assert_allclose(ours.predict(X), ridge.predict(X), atol=1e-4)


# scikit-learn 1.9.0 reports an arbitrary number of iterations for this problem, and so may warn.
@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
@pytest.mark.parametrize("shape", ["tall", "sparse"])
def test_crammer_and_singers_problem(shape):
    X, y, _ = problem(shape)
    y, options = np.digitize(y, [0, 1]), {"multi_class": "crammer_singer", "C": 0.3}
    options["random_state"] = 0
    plain = LinearSVC(fit_intercept=False, **options).fit(X, y)
    peer = svm.LinearSVC(fit_intercept=False, tol=1e-7, max_iter=10**6, **options).fit(X, y)
    assert primal_objective(plain, X, y) == pytest.approx(primal_objective(peer, X, y), rel=2e-5)
    free, penalised = (
        kind(max_iter=10**6, **options).fit(X, y) for kind in (LinearSVC, svm.LinearSVC)
    )
    assert primal_objective(free, X, y) <= primal_objective(penalised, X, y) * (1 + 1e-5)
    # With two classes it is the hinge, at twice the C.
    two, hinge = clone(free).fit(X, y > 0), LinearSVC(loss="hinge", C=0.6).fit(X, y > 0)
    np.testing.assert_allclose(two.decision_function(X), hinge.decision_function(X), atol=0.05)


@pytest.mark.parametrize("seed", [5, 11, 17, 23])
def test_crammer_and_singers_problem_converges_with_a_small_c(seed):
    X = R(300, 3, seed=seed)
    y = np.digitize(X[:, 0] + 0.5 * R(300, seed=seed), [-0.3, 0.5])
    model = LinearSVC(multi_class="crammer_singer", C=0.01, max_iter=2000).fit(X, y)
    assert model.certificate_.converged


def test_crammer_and_singers_intercept_settles_when_every_row_is_at_a_bound():
    rng = np.random.default_rng(0)
    X = R(300, 4) * rng.uniform(0.5, 2, 4) + 0.5
    score = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * rng.normal(size=300)
    y = score >= np.quantile(score, 0.6)
    weight = rng.integers(0, 3, 300) + 3 * (X[:, 0] > 1) + 2 * (X[:, 2] < -1)
    joint = LinearSVC(multi_class="crammer_singer", C=0.1, class_weight="balanced", max_iter=2000)
    hinge = LinearSVC(loss="hinge", C=0.2, class_weight="balanced")
    found, expected = (model.fit(X, y, weight).decision_function(X) for model in (joint, hinge))
    np.testing.assert_allclose(found, expected, atol=0.05)


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}],
    ids=str,
)
def test_s4_the_intercept_is_not_penalised(options):
    x = np.linspace(99, 101, 200)
    assert LinearSVC(**options).fit(x[:, None], x > 100).score(x[:, None], x > 100) == 1


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_the_columns_units_do_not_stall_it(loss):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    for Z in (X, X * 100 + 1e6):
        model = LinearSVC(loss=loss).fit(Z, y)
        assert model.certificate_.converged
        assert model.score(Z, y) > 0.96


@pytest.mark.parametrize("shape", ["tall", "sparse"])
def test_says_when_it_stops_early(shape):
    X, y, _ = problem(shape)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert LinearSVR(max_iter=1).fit(X, y).n_iter_ == 1


def test_l1_needs_the_squared_hinge():
    with pytest.raises(InputError, match="squared_hinge"):
        LinearSVC("l1", "hinge").fit(R(4, 2), [0, 1] * 2)
