"""The errors that replace the usual ones, against their definitions in full matrices."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import manifit
from manifit import regress
from manifit._linear.regression import covariance
from tests.linear.test_regress import OUTCOMES, panel, peer_fit

DATA = panel(300).assign(g=lambda table: np.sqrt(table.person * 1.6).astype(int))


def by_definition(X, residuals, codes, contrast):
    """Return the CR2 error of a contrast, and Bell and McCaffrey's degrees of freedom."""
    influence = contrast @ np.linalg.pinv(X)
    rest, loadings = np.eye(len(X)) - X @ np.linalg.pinv(X), []
    for own in (codes == code for code in np.unique(codes)):
        values, axes = np.linalg.eigh(rest[np.ix_(own, own)])
        correction = axes / np.sqrt(np.where(values > 1e-9, values, np.inf)) @ axes.T
        loadings.append(rest[:, own] @ correction @ influence[own])
    spectrum = np.linalg.eigvalsh(np.inner(loadings, loadings))
    return np.linalg.norm(loadings @ residuals), spectrum.sum() ** 2 / (spectrum**2).sum()


def assert_defined(found, X, residuals, contrast):
    error, df = by_definition(X, np.asarray(residuals), DATA.g.to_numpy(), contrast)
    assert found["std_err"] == pytest.approx(error, rel=1e-6)
    assert found["ci_high"] - found["coef"] == pytest.approx(error * stats.t.isf(0.025, df))


@pytest.mark.parametrize("effects", ["", "g", "year", "person + year", "town + year + g"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_few_clusters_get_bell_and_mccaffreys_errors(family, effects):
    data = DATA.assign(count=DATA["count"] + 1, person=DATA.g * 2 + DATA.union)
    formula = f"{OUTCOMES[family]} ~ x + hours"
    absorbed = f"{formula} | {effects}" if effects else formula
    found = regress(absorbed, data, family=family, cluster="g", weights="w")
    dummies = "".join(f" + C({name})" for name in effects.split(" + ") if name)
    weights = {"weights" if family == "gaussian" else "var_weights": data.w}
    peer = peer_fit(formula + dummies, family, data, weights)
    variance = 1 if family == "gaussian" else peer.fittedvalues
    X = peer.model.exog * np.sqrt(data.w * variance).to_numpy()[:, None]
    residuals = (data[OUTCOMES[family]] - peer.fittedvalues) * np.sqrt(data.w / variance)
    assert_defined(found["x"], X, residuals, 1.0 * (peer.params.index == "x"))


def test_a_marginal_effect_and_a_joint_test_have_their_own_degrees_of_freedom():
    found, peer = regress("y ~ x * hours", DATA, cluster="g"), peer_fit("y ~ x * hours", data=DATA)
    contrast = np.array([0, 1, 0, DATA.hours.mean()])
    assert_defined(found.marginal_effects()["x"], peer.model.exog, peer.resid, contrast)
    assert_allclose(found.joint_tests()["p_value"], found.p_value[1:])


@pytest.mark.parametrize("terms", ["x + treated", "x + treated:union | person + year"])
@pytest.mark.parametrize("cluster", ["g", "person"])
@pytest.mark.parametrize("sign", [1, -1])
def test_one_treated_cluster_gets_no_error(terms, cluster, sign):
    data = panel().assign(g=lambda table: table.person // 6)
    data["treated"] = sign * (data[cluster] == 3) + (sign < 0)  # or one that is not treated
    terms += "" if sign > 0 or "|" not in terms else " + union"
    with pytest.warns(UserWarning, match="rest on one cluster, so no error"):
        found = regress(f"y ~ {terms}", data, cluster=cluster)
    assert np.isfinite([found.coef[-1], found["x"]["p_value"]]).all()
    assert np.isnan([found.std_err[-1], found.p_value[-1], found.ci_low[-1]]).all()
    if "|" not in terms:
        assert np.isnan(found.marginal_effects()["treated"]["p_value"])
        new = {"x": [0, 0], "treated": [sign > 0, sign < 0]}
        assert found.predict(new, kind="confidence")["lower"].is_null().to_list() == [True, False]


def test_a_few_treated_among_many_clusters_count_as_few():
    data = panel().assign(treated=lambda table: 1 * (table.person < 3))
    assert "CR2" in str(regress("y ~ treated", data, cluster="person"))
    assert "CR1" in str(regress("y ~ x", data, cluster="person"))


def test_effects_too_many_to_form_are_given_their_mean_leverage(monkeypatch):
    data = DATA.assign(g=np.arange(300) % 10, period=np.arange(300) // 10)
    exact = regress("y ~ x | period", data, cluster="g")
    monkeypatch.setattr(covariance, "_MOST_CELLS", 0)
    assert_allclose(regress("y ~ x | period", data, cluster="g").std_err, exact.std_err, rtol=0.02)


def test_the_jackknife_refits_effects_that_cross_the_clusters():
    found = regress("y ~ x | year", DATA, cluster="g", robust="HC3")
    others = [peer_fit("y ~ x + C(year)", data=DATA[DATA.g != g]).params["x"] for g in range(10)]
    assert_allclose(found.std_err**2, 0.9 * ((others - found.coef) ** 2).sum())


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (manifit.LinearRegression(), "gaussian"),
        (manifit.LogisticRegression(None, tol=1e-14), "binomial"),
        (manifit.PoissonRegressor(alpha=0, tol=1e-14), "poisson"),
        (manifit.GammaRegressor(alpha=0, tol=1e-14), "gamma"),
    ],
)
def test_an_estimator_has_the_same_errors_even_after_saving(model, family, tmp_path):
    data = DATA.assign(lone=1.0 * (DATA.g == 5))
    X, y = data[["x", "hours", "lone"]], data[OUTCOMES[family]]
    with pytest.warns(UserWarning, match="rest on one cluster"):
        expected = regress(f"{y.name} ~ x + hours + lone", data, family=family, cluster="g")
    model.fit(X, y)._allow_for_design(pl.Series("g", data.g), X, y, None)
    manifit.save(model, tmp_path / "model")
    for found in (model.summary(X, y, cluster=data.g), manifit.load(tmp_path / "model").summary()):
        assert_allclose(found.ci_low, expected.ci_low, rtol=1e-5)


def test_several_classes_have_errors_for_each_contrast():
    X = DATA[["x"]]
    model = manifit.LogisticRegression(None).fit(X, DATA.town)
    found = model.summary(X, DATA.town, cluster=DATA.g)
    plain = model.summary(X, DATA.town, cluster=np.arange(300), robust="HC0")
    rows = model.summary(X, DATA.town, cluster=np.arange(300), robust="HC2")
    assert np.isfinite(found.p_value).all()
    assert_allclose(rows.std_err, plain.std_err, rtol=0.02)


def test_overdispersed_counts_get_errors_that_allow_for_leverage():
    found = regress("visits ~ x", DATA, family="poisson")
    peer = peer_fit("visits ~ x", "poisson", DATA)
    X = peer.model.exog * np.sqrt(peer.mu)[:, None]
    influence = np.linalg.pinv(X) * peer.resid_pearson.to_numpy()
    leverage = (X @ np.linalg.pinv(X)).diagonal()
    assert_allclose(found.std_err, np.linalg.norm(influence / (1 - leverage), axis=1))
    assert "overdispersed" in str(found)


def test_the_unit_of_an_amount_does_not_change_its_poisson_errors():
    small, large = (
        regress("cost ~ x", pd.DataFrame({"cost": DATA.cost * unit, "x": DATA.x}), family="poisson")
        for unit in (1e-4, 100)
    )
    assert small["x"] == pytest.approx(large["x"])
