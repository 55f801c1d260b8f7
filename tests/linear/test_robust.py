"""Quantile and Huber regression, against scikit-learn, closed forms and their invariances."""

import warnings

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import manifit
from manifit import HuberRegressor, InputError, QuantileRegressor
from manifit._runtime import memory
from tests.linear.robust_objectives import objective
from tests.oracles import R

RNG = np.random.default_rng(0)
X = R(301, 5)
SIGNAL = X @ [2, -1, 0.5, 0, 0] + 3
Y = SIGNAL + RNG.standard_t(2, 301)
WEIGHT = RNG.integers(0, 4, 301)
LEVELS = np.eye(30)[RNG.zipf(1.5, 301) % 30]
CASES = {
    "plain": (X, Y),
    "collinear": (np.c_[X, LEVELS, X[:, 0] - X[:, 1], np.ones(301)], Y),
    "only levels": (LEVELS, Y.round()),
    "constant columns": (np.ones((301, 2)), Y),
    "wide": (R(20, 60), Y[:20]),
    "very wide": (R(20, 600), Y[:20]),
    "scaled columns": (X * [1e-4, 1, 1e5, 10, 1] + [0, 1e4, 0, 0, 0], Y),
    "powers": (np.vander(np.linspace(1, 2, 301), 7), Y),
    "ties": (X.round(), (Y / 3).round()),
    "mostly zero": (X, np.maximum(Y - 4.5, 0)),
    "half zero": (np.c_[X, LEVELS], Y * (RNG.random(301) < 0.56)),
    "perfect": (X, SIGNAL),
    "mostly perfect": (X, np.where(WEIGHT == 0, Y, SIGNAL)),
    "constant target": (X, np.full(301, 7.0)),
    "one row": (X[:1], Y[:1]),
}
MODELS = [
    QuantileRegressor(alpha=0),
    QuantileRegressor(alpha=0.02, quantile=0.8),
    QuantileRegressor(alpha=0, quantile=0.001),
    QuantileRegressor(alpha=1e-4, fit_intercept=False),
    HuberRegressor(),
    HuberRegressor(alpha=0),
    HuberRegressor(alpha=3, epsilon=2, fit_intercept=False),
    HuberRegressor(epsilon=1),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)
both = pytest.mark.parametrize("model", [MODELS[0], MODELS[5]], ids=repr)


def peer_of(model, *data):
    peer = getattr(linear_model, type(model).__name__)()
    peer.set_params(**{name: getattr(model, name) for name in peer.get_params()})
    with warnings.catch_warnings(action="ignore"):
        return peer.fit(*data)


@every_model
@pytest.mark.parametrize("case", CASES)
def test_is_certified_and_as_low_as_scikit_learn(model, case):
    data = CASES[case]
    model = clone(model).fit(*data)
    assert model.certificate_.converged
    try:
        peer = peer_of(model, *data)
    except ValueError:  # Its line search fails on some degenerate problems.
        return
    rounding = 1e-8 * (len(data[1]) if hasattr(model, "scale_") else 1)
    assert objective(model, *data) <= objective(peer, *data) * (1 + 1e-7) + rounding


def test_huber_has_scikit_learns_attributes():
    ours = HuberRegressor().fit(X, Y, WEIGHT)
    peer = peer_of(ours, X, Y, WEIGHT)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-4)
    assert ours.scale_ == pytest.approx(peer.scale_, rel=1e-4)
    np.testing.assert_array_equal(ours.outliers_, peer.outliers_)


def test_huber_with_no_outliers_is_least_squares():
    ours, plain = (
        HuberRegressor(epsilon=1e3, alpha=0).fit(X, Y),
        manifit.LinearRegression().fit(X, Y),
    )
    np.testing.assert_allclose(ours.coef_, plain.coef_, atol=1e-7)
    assert ours.scale_ == pytest.approx(np.std(Y - plain.predict(X)))


@pytest.mark.parametrize("case", ["plain", "wide", "very wide"])
@pytest.mark.parametrize("alpha", [0.05, 0.2, 1])
def test_the_penalty_gives_exact_zeros(case, alpha):
    ours = QuantileRegressor(alpha=alpha, quantile=0.43).fit(*CASES[case])
    np.testing.assert_array_equal(ours.coef_ != 0, abs(peer_of(ours, *CASES[case]).coef_) > 1e-12)


@every_model
def test_weights_are_repeats(model):
    weighted = clone(model).fit(X, Y, WEIGHT)
    repeated = clone(model).fit(X.repeat(WEIGHT, axis=0), Y.repeat(WEIGHT))
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-6)


@both
@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_units_do_not_matter(model, unit):
    units = np.array([1e-9, 1, 1e9, 1e3, 1])
    scaled = clone(model).fit(X * units, (Y + 1e4) * unit)
    np.testing.assert_allclose(scaled.coef_ * units / unit, clone(model).fit(X, Y).coef_, atol=1e-6)


@both
def test_the_size_of_an_outlier_does_not_matter(model):
    near, far = (clone(model).fit(X, np.r_[size, Y[1:]]) for size in (1e2, 1e13))
    np.testing.assert_allclose(far.coef_, near.coef_, atol=1e-5)


@every_model
@pytest.mark.parametrize("form", [sparse.csr_array, np.float32, lambda X: da.from_array(X, 200)])
def test_the_form_of_the_rows_does_not_matter(model, form):
    exact = X.astype(np.float32).astype(float)
    found, expected = (clone(model).fit(rows, Y).coef_ for rows in (form(exact), exact))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@both
def test_many_indicators_give_each_levels_median_on_any_threads(model):
    levels, y = np.arange(20_100) % 100, R(20_100)
    model = clone(model).set_params(**({"epsilon": 1} if hasattr(model, "epsilon") else {}))
    one, three = (clone(model).set_params(n_jobs=n).fit(np.eye(100)[levels], y) for n in (1, 3))
    np.testing.assert_array_equal(one.coef_, three.coef_)
    medians = np.median(y.reshape(-1, 100), axis=0)
    np.testing.assert_allclose(one.predict(np.eye(100)), medians, atol=1e-3)


@every_model
def test_the_gap_of_an_unfinished_fit_bounds_its_excess(model):
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        rough = clone(model).set_params(max_iter=1).fit(X, Y)
    null = objective(clone(model).fit(0 * X, Y), X, Y)
    excess = objective(rough, X, Y) - objective(clone(model).fit(X, Y), X, Y)
    assert 0 < excess <= rough.certificate_.value * null * 1.01


@every_model
@pytest.mark.parametrize("noise", [1e-5, 1e-7, 2e-8, 1e-10, 1e-13])
def test_converges_with_a_column_that_is_a_rounded_sum_of_others(model, noise):
    rows = np.c_[X, X[:, 0] + X[:, 1] + noise * R(301, seed=5)]
    assert clone(model).fit(rows, Y).certificate_.converged


@pytest.mark.parametrize("alpha", [1e-12, 1e-10, 1e-8, 1e-7, 1e-6])
def test_a_tiny_penalty_on_collinear_columns_is_certified(alpha):
    assert QuantileRegressor(alpha=alpha).fit(*CASES["collinear"]).certificate_.converged


@both
def test_is_explained_and_described(model):
    model = clone(model).fit(X, Y)
    assert type(model).__name__ in str(manifit.describe(model))
    assert "x0" in str(manifit.explain(model, X))


def test_a_warm_start_saves_steps():
    model = HuberRegressor(warm_start=True)
    assert model.fit(X, Y).n_iter_ > model.fit(X, Y).n_iter_


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (QuantileRegressor(quantile=1), "above 0 and below 1"),
        (QuantileRegressor(quantile="median"), "quantile"),
        (QuantileRegressor(alpha=-1), "alpha"),
        (HuberRegressor(epsilon=0.5), "epsilon"),
        (HuberRegressor(max_iter=1.5), "max_iter"),
    ],
)
def test_refuses_bad_parameters(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, Y)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4], MODELS[5]], ids=repr)
def test_refuses_what_cannot_fit_in_memory(model, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e9)
    with pytest.raises(InputError, match="GB of memory"):
        clone(model).fit(sparse.eye_array(20_000, format="csr"), R(20_000))


@both
def test_says_why_it_has_no_p_values(model):
    with pytest.raises(InputError, match="not a likelihood"):
        clone(model).fit(X, Y).summary()


@pytest.mark.parametrize("has_zeros", [False, True])
def test_a_start_from_a_sample_leads_to_the_same_huber_fit(has_zeros, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(20_000, 3)), np.arange(20_000) < 3]  # The sample lacks a column.
    y = (X @ [1, 2, 0, 5] + rng.standard_t(2, 20_000)) * (rng.random(20_000) > 0.7 * has_zeros)
    weight = rng.integers(3, size=20_000)
    expected = HuberRegressor().fit(X, y, weight)
    monkeypatch.setattr("manifit._optim.robust.huber._TALL", 10_000)
    found = HuberRegressor().fit(X, y, weight)
    assert found.certificate_.converged
    np.testing.assert_allclose(found.predict(X[3:]), expected.predict(X[3:]), atol=1e-4)
