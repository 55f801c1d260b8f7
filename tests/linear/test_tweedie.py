"""Poisson, gamma and Tweedie regression, against scikit-learn, statsmodels and SciPy."""

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_tweedie_deviance

from manifit import GammaRegressor, InputError, PoissonRegressor, TweedieRegressor
from manifit._core import sources
from tests.oracles import R

RNG = np.random.default_rng(0)
X = R(600, 4)
OFFSET, WEIGHT, GROUP = RNG.normal(0, 0.3, 600), RNG.uniform(0.5, 2, 600), np.arange(600) // 10
MEANS = np.exp(1 + X @ [0.4, -0.3, 0, 0.1])
COUNTS, AMOUNTS = RNG.poisson(MEANS * np.exp(OFFSET)), RNG.gamma(3, MEANS / 3)
LOG = sm.families.links.Log()


def target(power):
    return COUNTS if 1 <= power < 2 else AMOUNTS


@pytest.mark.parametrize("alpha", [0, 0.05])
@pytest.mark.parametrize(
    ("power", "link"),
    [(0, "auto"), (0, "log"), (1, "auto"), (1.5, "auto"), (2, "auto"), (3, "log"), (-1, "log")],
)
def test_the_fit_and_its_score_are_scikit_learns(power, link, alpha):
    y, given = target(power), {"power": power, "link": link, "alpha": alpha}
    ours = TweedieRegressor(**given).fit(X, y, WEIGHT)
    peer = linear_model.TweedieRegressor(**given, tol=1e-10, max_iter=1000).fit(X, y, WEIGHT)
    assert ours.certificate_.converged
    assert_allclose(ours.predict(X), peer.predict(X), rtol=1e-4, atol=1e-5)
    assert ours.score(X, y, WEIGHT) == pytest.approx(peer.score(X, y, WEIGHT), abs=1e-6)


def test_the_identity_link_keeps_a_poisson_mean_positive():
    column = np.linspace(0, 1, 600)[:, None]
    y = np.random.default_rng(1).poisson(0.3 + 20 * column[:, 0])
    ours = TweedieRegressor(power=1, link="identity", alpha=0).fit(column, y)
    residuals = y / ours.predict(column) - 1  # The likelihood's gradient is their sums.
    assert_allclose([residuals.mean(), residuals @ column[:, 0] / 600], 0, atol=1e-6)


@pytest.mark.parametrize("power", [1, 1.5, 2])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_l1_fit_meets_the_kkt_conditions_and_its_gap_bounds_its_excess(power, form):
    y, given = target(power), {"power": power, "alpha": 0.1, "l1_ratio": 0.8}

    def objective(model):
        penalty = 0.08 * np.abs(model.coef_).sum() + 0.01 * model.coef_ @ model.coef_
        return mean_tweedie_deviance(y, model.predict(X, OFFSET), power=power) / 2 + penalty

    best = TweedieRegressor(**given, tol=1e-11).fit(form(X), y, offset=OFFSET)
    means = best.predict(X, OFFSET)
    slopes = X.T @ ((y - means) * means ** (1 - power)) / 600 - 0.02 * best.coef_
    assert best.coef_[2] == 0
    assert_allclose(slopes[best.coef_ != 0], 0.08 * np.sign(best.coef_[best.coef_ != 0]), atol=1e-6)
    assert (np.abs(slopes) < 0.08 + 1e-6).all()
    with pytest.warns(ConvergenceWarning):
        rough = TweedieRegressor(**given, max_iter=1).fit(form(X), y, offset=OFFSET)
    null = TweedieRegressor(power=power, alpha=1e9, l1_ratio=1).fit(X, y, offset=OFFSET)
    assert objective(rough) - objective(best) <= rough.certificate_.value * objective(null)


@pytest.mark.parametrize("errors", ["classical", "robust", "clustered"])
@pytest.mark.parametrize(
    ("power", "family"), [(1, sm.families.Poisson()), (2, sm.families.Gamma(LOG))]
)
def test_the_summary_is_statsmodels(power, family, errors):
    y = target(power)
    ours, theirs = {
        "classical": ({}, {}),
        "robust": ({"robust": True}, {"cov_type": "HC0"}),
        "clustered": ({"cluster": GROUP}, {"cov_type": "cluster", "cov_kwds": {"groups": GROUP}}),
    }[errors]
    model = TweedieRegressor(power=power, alpha=0).fit(X, y, offset=OFFSET)
    summary = model.summary(X, y, offset=OFFSET, **ours)
    peer = sm.GLM(y, sm.add_constant(X), family, OFFSET).fit(
        tol=1e-13, tol_criterion="params", **theirs
    )
    assert_allclose(summary.coef, peer.params, rtol=1e-7)
    assert_allclose(summary.std_err, peer.bse, rtol=1e-7)
    assert summary.log_likelihood == pytest.approx(peer.llf)
    assert summary.r_squared == pytest.approx(1 - peer.deviance / peer.null_deviance)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
@pytest.mark.parametrize("kind", [PoissonRegressor, GammaRegressor])
def test_units_change_only_the_intercept(kind, unit):
    plain = kind(alpha=0).fit(X, AMOUNTS)
    scaled = kind(alpha=0).fit(X * [1e6, 1, 1e-5, 1] + [1e9, 0, 0, 0], AMOUNTS * unit)
    assert_allclose(scaled.coef_ * [1e6, 1, 1e-5, 1], plain.coef_, rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_dask_and_a_mapped_file_give_the_fit_of_memory(l1_ratio, tmp_path, monkeypatch):
    def fit(X, y, offset):
        return PoissonRegressor(alpha=0.1, l1_ratio=l1_ratio).fit(X, y, WEIGHT, offset)

    expected = fit(X, COUNTS, OFFSET)
    lazy = [da.from_array(values, 250) for values in (X, COUNTS, OFFSET)]
    assert_allclose(fit(*lazy).coef_, expected.coef_, atol=1e-8)
    assert_allclose(expected.predict(lazy[0], lazy[2]), expected.predict(X) * np.exp(OFFSET))
    np.save(tmp_path / "X.npy", X)
    monkeypatch.setattr(sources, "_LARGE_FILE", 0)
    monkeypatch.setattr(sources, "_MAX_ROWS", 250)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_allclose(fit(mapped, COUNTS, OFFSET).coef_, expected.coef_, atol=1e-8)


def test_a_wide_sparse_fit_is_scikit_learns():
    wide = sparse.random_array((600, 1500), density=0.01, rng=0, format="csr")
    ours = PoissonRegressor(alpha=0.01).fit(wide, COUNTS)
    peer = linear_model.PoissonRegressor(alpha=0.01, tol=1e-9, max_iter=999).fit(wide, COUNTS)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-3)


def test_a_column_that_picks_out_zeros_is_named():
    marked = (COUNTS == 0) & (X[:, 2] > 0)
    with pytest.warns(ConvergenceWarning, match="separation: 4 can single out"):
        model = PoissonRegressor(alpha=0).fit(np.c_[X, marked], COUNTS)
    assert not model.certificate_.converged
    assert np.isnan(model.summary().std_err).all()


def test_overdispersion_widens_the_errors_unless_the_usual_ones_are_asked_for():
    y = 3 * COUNTS
    model = PoissonRegressor(alpha=0).fit(X, y)
    with pytest.warns(UserWarning, match="overdispersed"):
        usual = model.summary(robust=False)
    means = model.predict(X)
    dispersion = ((y - means) ** 2 / means).sum() / usual.df_residual
    assert model.summary().std_err == pytest.approx(usual.std_err * np.sqrt(dispersion))


@pytest.mark.parametrize(
    ("model", "y", "offset", "message"),
    [
        (PoissonRegressor(), [1, -2, 3], None, "y is -2 at row 1 .* no negative"),
        (GammaRegressor(), [1, 2, 0], None, "y is 0 at row 2 .* above zero"),
        (PoissonRegressor(), [0, 0, 0], None, "mean of y is not above zero"),
        (PoissonRegressor(), [1, 2, 3], [0, -np.inf, 0], "offset has infinity at row 1"),
        (PoissonRegressor(), [1, 2, 3], [365, 730, 365], "pass its logarithm"),
        (TweedieRegressor(power=0.5), [1, 2, 3], None, "at most 0 or at least 1"),
    ],
)
def test_bad_input_is_named(model, y, offset, message):
    with pytest.raises(InputError, match=message):
        model.fit(X[:3], y, offset=offset)


@pytest.mark.parametrize("far", [0, 1e4])
def test_a_start_from_a_sample_of_many_rows_changes_no_answer(far):
    """The far row is not in the sample, whose fit gives it an enormous mean."""
    tall = R(170_000, 2)
    y = np.random.default_rng(1).poisson(np.exp(tall @ [0.5, -0.2]))
    tall[1, 0] += far
    residuals = y - PoissonRegressor(alpha=0).fit(tall, y).predict(tall)
    assert_allclose(np.append(residuals @ tall, residuals.sum()) / len(y), 0, atol=1e-6)
