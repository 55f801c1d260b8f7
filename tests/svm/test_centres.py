"""The model ``kernel``: its answers, what its centres hold, and its place in a comparison."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import manifit
from manifit._runtime.threads import OutOfTimeError, time_limit
from manifit._selection.entrants import entrants_for
from manifit._selection.problem import problem_of
from manifit._svm.centres import solver
from manifit._svm.centres.estimators import KernelClassifier, KernelRegressor
from manifit._table.in_memory import table_of
from tests.oracles import R
from tests.test_estimators import REPEATS, output

HELD_OUT = dict.fromkeys(REPEATS, "rows are held out one by one, and only relative weights count")
both = pytest.mark.parametrize("kind", [KernelClassifier, KernelRegressor])


def curved(kind, rows=300, classes=3):
    X = R(rows, 4)
    y = X[:, 0] ** 2 + X[:, 1] + R(rows, seed=1) / 3
    edges = np.quantile(y, np.arange(1, classes) / classes)
    return X, np.digitize(y, edges) if kind is KernelClassifier else y


def with_plain_pieces(model, X):
    if model.pieces_ is None:
        return X
    low, high, centre, slope = model.pieces_.pieces
    return np.c_[X, (X[:, model.pieces_.columns].clip(low, high) - centre) * slope]


def plain_features(model, X):
    """Nyström's features and the scaled columns, on which the kernel's norm is ridge's penalty."""
    centres, X = (with_plain_pieces(model, rows) * model.scales_ for rows in (model.centres_, X))
    among = np.exp(-cdist(centres, centres, "sqeuclidean")) + 1e-6 * np.eye(len(centres))
    values = np.exp(-cdist(centres, X, "sqeuclidean"))
    return np.hstack([np.linalg.solve(np.linalg.cholesky(among), values).T, X])


def test_the_regressor_is_the_closed_form():
    (X, y), weight, new = curved(KernelRegressor), np.exp(R(300, seed=2)), R(50, 4, seed=3)
    model = KernelRegressor(alpha=0.1).fit(X, y, weight)
    A, B = (np.c_[plain_features(model, rows), np.ones(len(rows))] for rows in (X, new))
    weighted, penalty = A.T * weight / weight.mean(), np.diag([0.1] * (A.shape[1] - 1) + [0])
    expected = B @ np.linalg.solve(weighted @ A + penalty, weighted @ y)
    np.testing.assert_allclose(model.predict(new), expected, atol=2e-3)


@pytest.mark.parametrize("classes", [2, 3, 12])
def test_the_classifier_is_logistic_regression_on_the_plain_features(classes, monkeypatch):
    monkeypatch.setattr(solver, "_TOL", 1e-4)
    (X, y), new = curved(KernelClassifier, classes=classes), R(50, 4, seed=3)
    model = KernelClassifier(alpha=0.1).fit(X, y)
    peer = LogisticRegression(C=10, tol=1e-10, max_iter=5000).fit(plain_features(model, X), y)
    expected = peer.predict_proba(plain_features(model, new))
    np.testing.assert_allclose(model.predict_proba(new), expected, atol=2e-3)


def test_it_cuts_numbers_into_pieces_only_where_that_helps():
    X, noise = R(1500, 6), R(1500, seed=1) / 20
    smooth = KernelRegressor().fit(X, np.sin(X.sum(axis=1) / 2) + noise)
    steps = KernelRegressor().fit(np.exp(2 * X), (X > 0).sum(axis=1) + noise)
    assert smooth.pieces_ is None
    assert steps.score(np.exp(2 * R(500, 6, seed=2)), (R(500, 6, seed=2) > 0).sum(axis=1)) > 0.85


def test_it_finds_the_columns_that_matter_and_a_penalty_that_suits_the_noise():
    X = R(900, 12)
    y = X[:, 0] * X[:, 1] + R(900, seed=1) / 10
    model = KernelRegressor().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.85
    assert model.scales_[:2].min() > 2 * model.scales_[2:].max()
    assert model.alpha_ < 0.1 < KernelRegressor().fit(X, R(900, seed=2)).alpha_


@both
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("distinct", "copies"), [(10, 9), (14, 3), (203, 1), (60, 7)])
def test_each_centre_averages_five_distinct_rows_of_its_own(kind, form, distinct, copies):
    """Each distinct row has a one-hot column to itself, so a centre shows which rows it holds."""
    which = np.repeat(np.arange(distinct), np.arange(distinct) % copies + 1)
    rows = np.c_[np.eye(distinct), R(distinct, 2)]
    centres = kind().fit(form(rows[which]), which % 2).centres_
    shares = centres[:, :distinct]
    members = shares > 0
    assert len(centres) >= 2
    assert members.sum(axis=1).min() >= 5
    assert members.sum(axis=0).max() == 1
    np.testing.assert_allclose(shares, members / members.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(centres, shares @ rows, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "X",
    [
        np.arange(-50, 50)[:, None] / 7,
        np.indices((9, 9)).reshape(2, -1).T / 3,
        np.repeat(R(20, 3), 10, axis=0) + R(200, 3, seed=1) * 1e-7,
    ],
    ids=["line", "grid", "copies with rounding errors"],
)
def test_no_centre_falls_on_a_row(X, dtype):
    centres = KernelRegressor().fit(X.astype(dtype), R(len(X))).centres_
    assert cdist(centres, X).min() > 1e-4


@pytest.mark.parametrize(
    "X", [R(1, 3), R(4, 3), np.tile(R(4, 3), (20, 1)), np.ones((30, 2)), np.arange(5.0)[:, None]]
)
def test_rows_too_few_for_a_centre_give_a_constant(X):
    y = R(len(X), seed=1)
    model = KernelRegressor().fit(X, y)
    assert (model.centres_.size, model.feature_coef_.size, model.scales_.any()) == (0, 0, False)
    np.testing.assert_allclose(model.predict(X), y.mean())


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_a_rare_class_leaves_only_its_share(classes):
    X, y = curved(KernelClassifier, 194, classes)
    y = np.r_[[-1] * 6, y]
    first, second = (
        KernelClassifier().fit(np.r_[np.tile(R(2, 4, seed=seed), (3, 1)), X], y) for seed in (5, 6)
    )
    np.testing.assert_equal(
        *(vars(own) | {"pieces_": own.pieces_ and vars(own.pieces_)} for own in (first, second))
    )
    np.testing.assert_allclose(first.predict_proba(X)[:, 0], 0.03)
    np.testing.assert_allclose(first.predict_proba(X).sum(axis=1), 1)


@both
def test_a_row_with_no_weight_leaves_no_trace(kind):
    X, y = curved(kind)
    weighted = kind().fit(X, y, np.arange(300) < 200)
    np.testing.assert_allclose(output(weighted, X), output(kind().fit(X[:200], y[:200]), X))


@both
def test_a_seed_gives_the_same_bits_on_any_threads(kind):
    X, y = curved(kind, 2500)
    one, three = (output(kind(n_jobs=n_jobs).fit(X, y), X) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert not np.array_equal(one, output(kind(random_state=1).fit(X, y), X))


@both
def test_sparse_rows_give_the_answers_of_dense_ones(kind):
    X, y = curved(kind)
    X[X < -0.5] = 0
    found = output(kind().fit(sparse.csr_array(X), y), sparse.csr_array(X))
    np.testing.assert_allclose(found, output(kind().fit(X, y), X), atol=0.01)


def words():
    y, rng = np.arange(400) % 2, np.random.default_rng(0)
    columns = np.c_[
        rng.integers(20, 5000, (400, 6)), rng.integers(10, size=(400, 4)) * 2 + y[:, None]
    ]
    X = sparse.coo_array((np.ones(4000), (np.arange(4000) // 10, columns.ravel())), (400, 5000))
    return X.tocsr(), y


def test_wide_sparse_rows_get_sparse_centres():
    X, y = words()
    model = KernelClassifier().fit(X[:300], y[:300])
    assert sparse.issparse(model.centres_)
    assert model.score(X[300:], y[300:]) > 0.9
    np.testing.assert_allclose(output(model, X[:9].toarray()), output(model, X[:9]))


@both
def test_the_units_and_the_origins_do_not_matter(kind):
    X, y = curved(kind)
    moved = X * 1e6 + 1e10
    np.testing.assert_allclose(
        output(kind().fit(moved, y), moved), output(kind().fit(X, y), X), atol=0.01
    )


@both
@pytest.mark.parametrize("data", ["dense", "sparse", "constant"])
def test_a_model_file_gives_the_same_bits(kind, data, tmp_path):
    X, y = words() if data == "sparse" else curved(kind, 4 if data == "constant" else 100)
    model = kind().fit(X, y)
    manifit.save(model, tmp_path / "model")
    np.testing.assert_array_equal(output(manifit.load(tmp_path / "model"), X), output(model, X))


@both
def test_a_fit_that_is_stopped_leaves_the_last_one_whole(kind):
    X, y = curved(kind)
    model = kind().fit(X, y)
    expected = output(model, X)
    with pytest.raises(OutOfTimeError), time_limit(-1):
        model.fit(X[:, :2], y + 1)
    np.testing.assert_array_equal(output(model, X), expected)


def test_bad_input_is_named():
    X, y = curved(KernelRegressor)
    with pytest.raises(manifit.InputError, match="alpha"):
        KernelRegressor(alpha=0).fit(X, y)
    with pytest.raises(manifit.InputError, match="overflow at row 1"):
        KernelRegressor().fit(X / 1e10, y).predict([[0] * 4, [1e308] * 4])


@parametrize_with_checks(
    [KernelClassifier(), KernelRegressor()],
    expected_failed_checks=lambda model: {} if is_classifier(model) else HELD_OUT,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("models", [[], ["blend"], ["ridge", "svm", "blend"]])
@pytest.mark.parametrize("rows", [50, 200_000])
def test_the_exact_machine_is_tried_only_when_named(models, rows):
    found = entrants_for(models, problem_of(table_of(R(rows, 1)), R(rows, seed=1)).plan, 0, None)
    tried, other = ("svm", "kernel") if "svm" in models else ("kernel", "svm")
    assert tried in found.recipes
    assert tried in found.members
    assert other not in {*found.recipes, *found.members, *found.skipped}
