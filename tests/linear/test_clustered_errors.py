"""``summary(cluster=)``, and the p-values that a comparison of grouped rows leaves."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import manifit
from manifit._workflow.description import describe
from tests.oracles import R

GROUP, WAVE = np.arange(2500) // 50, np.arange(2500) % 50
X = R(2500, 2) + R(50, 2, seed=1)[GROUP] + R(50, 2, seed=4)[WAVE]
Y = X @ [1, 0.2] + R(50, seed=2)[GROUP] + R(50, seed=5)[WAVE] + R(2500, seed=3)


def clustered(model, groups=GROUP):
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups})


@pytest.mark.parametrize("form", [np.asarray, list, lambda g: pd.Series(g.astype(str), name="id")])
def test_least_squares_is_statsmodels(form):
    weight = 1 + X[:, 0] ** 2
    summary = (
        manifit.LinearRegression().fit(X, Y, weight).summary(X, Y, weight, cluster=form(GROUP))
    )
    peer = clustered(sm.WLS(Y, sm.add_constant(X), weight))
    assert_allclose(summary.std_err, peer.bse, rtol=1e-10)
    assert_allclose(summary.p_value, 2 * stats.t.sf(np.abs(peer.tvalues), 49), rtol=1e-7)
    assert "(50 clusters), with the factor G/(G-1) * (N-1)/(N-K)" in str(summary)


@pytest.mark.parametrize("form", [tuple, np.column_stack, lambda ways: pd.DataFrame(ways).T])
def test_two_ways(form):
    summary = manifit.LinearRegression().fit(X, Y).summary(X, Y, cluster=form([GROUP, WAVE]))
    ways = (GROUP, WAVE, np.arange(2500))
    plain = [
        sm.OLS(Y, sm.add_constant(X))
        .fit(cov_type="cluster", cov_kwds={"groups": g, "use_correction": False})
        .bse
        for g in ways
    ]
    variances = (plain[0] ** 2 + plain[1] ** 2 - plain[2] ** 2) * 50 / 49 * 2499 / 2497
    assert_allclose(summary.std_err, np.sqrt(variances), rtol=1e-10)


def test_logistic_weights_are_repeats_within_a_cluster():
    repeats = np.arange(2500) % 3
    rows, y = np.repeat(np.arange(2500), repeats), Y > 0
    model = manifit.LogisticRegression(None).fit(X, y, repeats)
    peer = clustered(sm.GLM(y[rows], sm.add_constant(X[rows]), sm.families.Binomial()), GROUP[rows])
    summary = model.summary(X, y, repeats, cluster=GROUP)
    assert_allclose(summary.std_err, peer.bse, rtol=1e-6)
    assert "McFadden" in str(summary)


def test_the_usual_errors_of_few_clusters_warn_and_one_is_refused():
    model = manifit.LinearRegression().fit(X, Y)
    with pytest.warns(UserWarning, match="only 5 clusters"):
        model.summary(X, Y, cluster=GROUP // 10, robust=False)
    with pytest.raises(manifit.InputError, match="only one cluster"):
        model.summary(X, Y, cluster=GROUP * 0)
    with pytest.raises(manifit.InputError, match="need the fitted rows"):
        model.summary(cluster=GROUP)
    with pytest.raises(manifit.InputError, match="empty at row 0"):
        model.summary(X, Y, cluster=np.where(GROUP, GROUP, np.nan))


def test_a_saved_model_of_grouped_rows_has_clustered_errors_until_it_is_refitted(tmp_path):
    manifit.save(manifit.compare(X, Y, models=["linear"], groups=GROUP).model, tmp_path / "model")
    model = manifit.load(tmp_path / "model")
    peer = sm.OLS(Y, sm.add_constant(X))
    assert_allclose(describe(model).summary.std_err, clustered(peer).bse)
    assert_allclose(model[-1].summary(robust=False).std_err, peer.fit().bse)
    assert_allclose(model.fit(X, Y)[-1].summary().std_err, peer.fit().bse)


@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (manifit.LinearRegression(), Y, "gaussian"),
        (manifit.LogisticRegression(None, tol=1e-14), (Y > 0) * 1, "binomial"),
        (manifit.PoissonRegressor(alpha=0, tol=1e-14), np.exp(Y / 4).round(), "poisson"),
        (manifit.GammaRegressor(alpha=0, tol=1e-14), np.exp(Y / 4), "gamma"),
    ],
)
def test_errors_that_are_clustered_by_default_are_those_of_regress(model, y, family):
    model.fit(X, y)._allow_for_design(pl.Series("id", GROUP), X, y, None)
    data = {"y": y, "a": X[:, 0], "b": X[:, 1], "id": GROUP}
    expected = manifit.regress("y ~ a + b", data, family=family, cluster="id")
    assert_allclose(model.summary().std_err, expected.std_err, rtol=1e-6)
    assert model.summary().notes[-1] in expected.notes


@pytest.mark.parametrize(
    "model",
    [manifit.Ridge(), manifit.LinearRegression(positive=True), manifit.TweedieRegressor()],
)
def test_a_model_with_no_p_values_ignores_its_groups(model):
    model.fit(X, Y)._allow_for_design(pl.Series("id", GROUP), X, Y, None)
    with pytest.raises(manifit.InputError, match="gives no p-values"):
        model.summary()


def test_p_values_come_with_a_note_on_filled_gaps_and_pooled_levels():
    frame = pd.DataFrame({"x": np.where(WAVE, X[:, 0], np.nan), "id": np.arange(2500) // 25})
    model = manifit.compare(frame, Y, models=["linear"], types={"id": "category"}).model
    note = describe(model).summary.notes[-1]
    assert '50 empty cells given the mean, in "x"' in note
    assert 'pool the rarer levels of "id"' in note
    assert "regress" in note


@pytest.mark.parametrize(
    ("y", "offered"),
    [(np.exp(Y / 4).round(), {"poisson"}), (np.exp(Y / 4), {"gamma"}), (Y, set())],
)
def test_counts_and_amounts_are_offered_where_the_target_suits(y, offered):
    found = manifit.compare(X[:200], y[:200], task="regression", budget=1e-9)
    assert {*found.skipped} & {"poisson", "gamma"} == offered


def test_a_negative_count_is_named_by_its_row():
    with pytest.raises(
        manifit.InputError, match=r"row 1 .*: the value is -1, but a model of counts"
    ):
        manifit.compare(X[:30], np.r_[0, -1, np.arange(28)], models=["poisson"])
