"""Trees, networks and kernel machines reach what each loss is known to aim at."""

import numpy as np
import pytest
from scipy import stats

from manifit import BoostedTreesRegressor, InputError, MLPRegressor, load, save
from manifit._svm.centres.estimators import KernelRegressor

ROWS = 6000
RNG = np.random.default_rng(0)
X = RNG.integers(0, 2, (ROWS, 2)).astype(float)
CELLS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)
NETWORK = {"anneal": True, "max_iter": 15, "learning_rate_init": 0.01, "scale_target": True}


def size_of(rows):
    return 100 * np.exp(rows[:, 0] - rows[:, 1] / 2)


AMOUNTS = size_of(X) * RNG.gamma(2, 0.5, ROWS)


def trees(**parameters):
    return BoostedTreesRegressor(n_bags=2, random_state=0, **parameters)


def network(**parameters):
    return MLPRegressor(hidden_layer_sizes=16, random_state=0, **NETWORK, **parameters)


def kernel(**parameters):
    return KernelRegressor(**parameters)


@pytest.mark.parametrize("make", [trees, network, kernel])
@pytest.mark.parametrize(
    ("parameters", "summary"),
    [
        ({"loss": "poisson"}, np.mean),
        ({"loss": "gamma"}, np.mean),
        ({"loss": "tweedie", "power": 1.3}, np.mean),
        ({"loss": "absolute_error", "delta": 5}, np.median),
        ({"loss": "quantile", "quantile": 0.9, "delta": 10}, lambda y: np.quantile(y, 0.9)),
        ({"loss": "quantile", "quantile": 0.2, "delta": 5}, lambda y: np.quantile(y, 0.2)),
        ({"loss": "huber", "delta": 1e4}, np.mean),
    ],
)
def test_each_loss_finds_its_own_summary(make, parameters, summary, tmp_path):
    rows = X + np.random.default_rng(1).normal(0, 0.01, X.shape)  # Centres need distinct rows.
    save(make(**parameters).fit(rows, AMOUNTS), tmp_path / "model")
    found = load(tmp_path / "model").predict(rows)
    for cell in ((own == X).all(axis=1) for own in CELLS):
        assert found[cell].mean() == pytest.approx(summary(AMOUNTS[cell]), rel=0.07)


@pytest.mark.parametrize("make", [trees, network, kernel])
@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_far_targets_do_not_sway_a_robust_loss(make, loss):
    rng = np.random.default_rng(0)
    rows = rng.uniform(-2, 2, (3000, 2))
    truth = np.sin(2 * rows[:, 0]) + rows[:, 1]
    y = truth + rng.normal(0, 0.1, 3000) + 1e6 * (rng.random(3000) < 0.05)
    model = make(loss=loss) if make is not network else make(loss=loss, batch_size=32)
    assert np.abs(model.fit(rows, y).predict(rows) - truth).mean() < 0.15


@pytest.mark.parametrize("make", [trees, network])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "squared_error"])
def test_an_offset_is_part_of_the_score(make, loss):
    rng = np.random.default_rng(0)
    offset = rng.normal(0, 0.5, ROWS) + X[:, 0]  # A model that ignored it would blame that column.
    if loss == "squared_error":
        rates, y = CELLS[:, 1], X[:, 1] + offset + rng.normal(0, 0.1, ROWS)
    else:
        rates, y = size_of(CELLS) / 50, rng.poisson(size_of(X) / 50 * np.exp(offset))
    model = make(loss=loss).fit(X, y, offset=offset)
    np.testing.assert_allclose(model.predict(CELLS), rates, rtol=0.06, atol=0.03)
    shifted = (
        model.predict(CELLS) + 2 if loss == "squared_error" else model.predict(CELLS) * np.e**2
    )
    np.testing.assert_allclose(model.predict(CELLS, offset=np.full(4, 2)), shifted)


@pytest.mark.parametrize("loss", ["quantile", "huber", "poisson", "gamma"])
def test_trees_do_not_depend_on_the_unit_or_the_threads(loss):
    fits = [(1, 1), (1, 2), (2.0**40, 2)]
    found = [
        trees(loss=loss, quantile=0.7, n_jobs=threads).fit(X, AMOUNTS * unit).predict(CELLS) / unit
        for unit, threads in fits
    ]
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_allclose(found[0], found[2], rtol=1e-9)


@pytest.mark.parametrize("loss", ["quantile", "absolute_error", "poisson"])
def test_trees_keep_a_constraint_under_any_loss(loss):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, (2000, 1))
    y = rng.poisson(3 + x[:, 0] + 2 * np.sin(3 * x[:, 0]))
    found = trees(loss=loss, quantile=0.8, monotonic_cst=[1]).fit(x, y).predict(np.sort(x, axis=0))
    assert np.diff(found).min() >= -1e-5
    assert np.ptp(found) > 4


def test_a_quantile_of_mostly_zeros():
    y = np.where(X[:, 0] > 0, AMOUNTS, 0) * (np.arange(ROWS) % 2)
    found = trees(loss="quantile", quantile=0.75).fit(X, y).predict(CELLS)
    expected = CELLS[:, 0] * size_of(CELLS) * stats.gamma(2, scale=0.5).median()
    np.testing.assert_allclose(found, expected, rtol=0.15, atol=4)


@pytest.mark.parametrize("make", [trees, network])
@pytest.mark.parametrize(
    ("parameters", "y", "offset", "message"),
    [
        ({"loss": "mae"}, [1, 2], None, 'no loss "mae"; choose from "squared_error"'),
        ({"loss": "quantile"}, [1, 2], None, "quantile must be between 0 and 1"),
        ({"loss": "quantile", "quantile": 90}, [1, 2], None, "such as 0.9, not 90"),
        ({"loss": "tweedie", "power": 0.5}, [1, 2], None, "power must be a number from 1 to 2"),
        ({"loss": "huber", "delta": 0}, [1, 2], None, "delta must be a number above 0"),
        ({"loss": "poisson"}, [1, -2], None, "y is -2 at row 1 .* no negative target"),
        ({"loss": "gamma"}, [1, 0], None, "only targets above zero"),
        ({"loss": "poisson"}, [1, 2], [365, 30], "too large; pass its logarithm"),
        ({}, [1, 2], [1, 2, 3], "offset"),
    ],
)
def test_bad_input(make, parameters, y, offset, message):
    with pytest.raises(InputError, match=message):
        make(**parameters).fit([[0], [1]], y, offset=offset)
