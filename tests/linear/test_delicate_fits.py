"""Fits at the edge of what float64, or the data, can determine."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import manifit
from manifit import InputError, LinearRegression, LogisticRegression, LogisticRegressionCV
from tests.oracles import R


@pytest.mark.parametrize("seed", range(8))
def test_high_powers_of_a_year_fit_as_well_as_its_square(seed):
    rng = np.random.default_rng(seed)
    year = rng.integers(1990, 2021, 200).astype(float)
    y = 0.1 * (year - 2005) ** 2 + rng.normal(size=200)
    X, high = np.vander(year, 7, increasing=True)[:, 1:], (y - 8) / 4 > rng.logistic(size=200)
    with warnings.catch_warnings(action="ignore"):
        line, logistic = LinearRegression().fit(X, y), LogisticRegression(None).fit(X, high)
    assert ((line.predict(X) - y) ** 2).sum() <= 1.001 * np.polyfit(year, y, 2, full=True)[1][0]
    loss = log_loss(high, logistic.predict_proba(X), normalize=False)
    assert loss == pytest.approx(-logistic.summary().log_likelihood, rel=1e-3)


@pytest.mark.parametrize("seed", range(15, 25))
def test_firth_finds_the_best_optimum_on_skewed_columns(seed):
    rng = np.random.default_rng(seed)
    X = np.exp(2 * rng.normal(size=(40, 2)))
    y, A = X[:, 0] - X[:, 1] + rng.logistic(size=40) > 0, np.c_[np.ones(40), X]

    def objective(w):
        scores = A @ w
        information = A.T * expit(scores) * expit(-scores) @ A
        return np.logaddexp(0, scores).sum() - y @ scores - np.linalg.slogdet(information)[1] / 2

    starts = ([0, size, -size] for size in (0, 0.1, 0.5, 1, 2))
    best = min(optimize.minimize(objective, w, method="Nelder-Mead").fun for w in starts)
    assert objective(LogisticRegression(firth=True).fit(X, y).summary().coef) <= best + 1e-6


def test_firth_with_nothing_to_fit():
    with pytest.warns(UserWarning, match="rank deficient"):
        model = LogisticRegression(firth=True, fit_intercept=False).fit(
            np.zeros((4, 1)), [0, 1] * 2
        )
    assert model.coef_ == 0


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(None, positive=True),
        LogisticRegression(penalty_factor=[0, 1]),
        LogisticRegression("l1", penalty_factor=[0, 1]),
        LogisticRegressionCV(Cs=[np.inf], cv=3),
    ],
    ids=str,
)
def test_separation_by_any_unpenalised_column_is_named(model):
    X = np.c_[np.arange(12), np.arange(12) % 3]
    with warnings.catch_warnings(record=True, action="always") as heard:
        model.fit(X, X[:, 0] > 5)
    assert any("separation of the classes by column 0" in str(w.message) for w in heard)
    assert not model.certificate_.converged


def test_separation_that_a_penalty_or_a_sign_rules_out_is_harmless():
    X = np.c_[np.arange(12), np.arange(12) % 3]
    for model in (
        LogisticRegression(None, positive=True),
        LogisticRegression(penalty_factor=[1, 0]),
    ):
        assert model.fit(X, X[:, 0] < 6).certificate_.converged


@pytest.mark.parametrize("options", [{"penalty": None}, {"firth": True}, {}])
def test_a_warm_start_that_is_far_off_is_dropped(options):
    X = R(100, 2)
    y = X[:, 0] > R(100, seed=1)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        warm = LogisticRegression(warm_start=True, **options).fit(X, y).fit(X * 1e4, ~y)
    np.testing.assert_allclose(warm.coef_, LogisticRegression(**options).fit(X * 1e4, ~y).coef_)


@pytest.mark.filterwarnings("ignore:The least populated", "ignore:Only one class")
@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score", "roc_auc"])
def test_a_fold_may_lack_the_rare_class(scoring):
    X = R(60, 3, seed=2) * [0.01, 1, 1]  # A strong penalty hides the column that matters.
    y = np.where(X[:, 0] >= np.sort(X[:, 0])[-3], "rare", "common")
    model = LogisticRegressionCV(Cs=[1e-4, 1e5], scoring=scoring).fit(X, y)
    assert np.ravel(model.C_)[0] == 1e5


def test_robust_errors_need_the_fitted_weights_however_good_the_fit():
    X, weight = R(200, 2), 1 + np.arange(200) % 20
    y = X @ [1e4, 1] + R(200, seed=1)
    model = LinearRegression().fit(X, y, weight)
    assert (model.summary(X, y, weight, robust=True).std_err > 0.05).all()
    for wrong in (None, weight[::-1]):
        with pytest.raises(InputError, match="not the X, y and sample_weight"):
            model.summary(X, y, wrong, robust=True)


def test_a_row_of_leverage_one_gets_the_pooled_variance():
    X = np.c_[R(30), np.arange(30) == 0]
    y, A = X[:, 0] + R(30, seed=1), np.c_[np.ones(30), X]
    inverse = np.linalg.pinv(A)
    residuals, leverage = y - A @ inverse @ y, np.diag(A @ inverse)
    variances = np.r_[residuals @ residuals / 27, (residuals[1:] / (1 - leverage[1:])) ** 2]
    found = LinearRegression().fit(X, y).summary(X, y, robust=True)
    np.testing.assert_allclose(found.std_err, np.sqrt(inverse**2 @ variances))


def test_a_constant_or_exact_target_is_noted():
    X = R(200, 2)
    constant = LinearRegression().fit(X, np.full(200, 3.1)).summary()
    assert np.isnan([*constant.p_value, constant.r_squared]).all()
    assert "constant" in constant.notes[0]
    assert "exact" in LinearRegression().fit(X, X @ [0.1, 0.3]).summary().notes[1]


def test_a_summary_lists_its_terms_and_refuses_a_level_in_place_of_x():
    model = LinearRegression().fit(R(20, 1), R(20, seed=1))
    assert [*model.summary()] == ["intercept", "x0"]
    with pytest.raises(InputError, match="name level="):
        model.summary(0.9)


def test_penalty_factors_are_matched_by_name():
    X = pd.DataFrame(R(50, 3), columns=[*"abc"])
    y, factors = X.sum(axis=1), pd.Series({"c": 0, "b": 1, "a": 1})
    assert manifit.Lasso(9, penalty_factor=factors).fit(X, y).coef_.nonzero()[0] == [2]
    assert manifit.lasso_path(X, y, alphas=[9], penalty_factor={"c": 0})[1].nonzero()[0] == [2]


@pytest.mark.parametrize("name", ["LinearRegression", "LogisticRegression", "LinearSVC", "Lasso"])
@pytest.mark.parametrize("value", [None, "False"])
def test_a_flag_must_be_a_truth_value(name, value):
    with pytest.raises(InputError, match="fit_intercept must be True or False"):
        getattr(manifit, name)(fit_intercept=value).fit(R(20, 2), np.arange(20) % 2)
