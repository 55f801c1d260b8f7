"""Each loss against scikit-learn's metrics and finite differences, and its kernel against it."""

import numpy as np
import pytest
from scipy import optimize, special
from sklearn import metrics

from manifit._losses.classification import BinaryLogistic
from manifit._losses.kernels import descent, loss_value, reweighting
from manifit._losses.regression import Huber, Quantile, Squared
from manifit._losses.tweedie import Tweedie
from tests.oracles import R

SCORES, WEIGHT = R(60) / 2, 1 + np.arange(60) % 3
AMOUNTS = np.exp(R(60, seed=1))
COUNTS = AMOUNTS.round()
CASES = [
    (Squared(), AMOUNTS),
    (Huber(0.7), AMOUNTS),
    (Quantile(0.6), AMOUNTS),
    (Quantile(0.6, 0.9), AMOUNTS),
    (Tweedie(1.0), COUNTS),
    (Tweedie(1.3), COUNTS),
    (Tweedie(1.5), COUNTS),
    (Tweedie(2.0), AMOUNTS),
    (BinaryLogistic(), (AMOUNTS > 1).astype(float)),
]


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (Squared(), lambda y, p: metrics.mean_squared_error(y, p) / 2),
        (Huber(0.7), lambda y, p: special.huber(0.7, y - p).mean()),
        (Quantile(), lambda y, p: metrics.mean_absolute_error(y, p) / 2),
        (Quantile(level=0.9), lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9)),
        (Tweedie(1.0), lambda y, p: metrics.mean_poisson_deviance(y, p) / 2),
        (Tweedie(1.3), lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.3) / 2),
        (Tweedie(2.0), lambda y, p: metrics.mean_gamma_deviance(y, p) / 2),
    ],
)
def test_a_loss_is_the_metric_of_its_name(loss, expected):
    means = loss.means(SCORES)
    assert loss.values(AMOUNTS, means).mean() == pytest.approx(expected(AMOUNTS, means))


def test_a_smoothed_quantile_is_the_mean_over_shifts():
    shifts = (np.arange(4000) + 0.5) / 2000 * 0.6 - 0.6
    sharp = np.mean([Quantile(level=0.8).values(AMOUNTS, SCORES + own) for own in shifts], axis=0)
    np.testing.assert_allclose(Quantile(0.6, 0.8).values(AMOUNTS, SCORES), sharp, atol=1e-7)


@pytest.mark.parametrize(("loss", "y"), CASES)
def test_the_derivative_is_the_slope(loss, y):
    above, below = (loss.evaluate(SCORES[None] + step, y)[0] for step in (1e-6, -1e-6))
    found = loss.evaluate(SCORES[None], y)[1][0]
    np.testing.assert_allclose(found, (above - below) / 2e-6, atol=1e-6)


@pytest.mark.parametrize(("loss", "y"), CASES)
def test_the_kernel_is_the_same_loss(loss, y):
    form, means = loss.for_kernel(), loss.means(SCORES)
    values, derivatives = loss.evaluate(SCORES[None], y)
    found = [loss_value(form, *row) for row in zip(means, y, strict=True)]
    np.testing.assert_allclose(found, values, atol=1e-6)
    steps = np.array([descent(form, *row, 1.0) for row in zip(means, y, strict=True)]).T
    steps *= np.exp(reweighting(form) * SCORES)
    np.testing.assert_allclose(steps[0], -derivatives[0], atol=1e-12)
    stepper = Tweedie(loss.power, expected=True) if loss.log_link else loss
    np.testing.assert_allclose(steps[1], stepper.curvature(SCORES, y))


@pytest.mark.parametrize(("loss", "y"), [*CASES[:2], (Quantile(level=0.8), AMOUNTS), *CASES[4:-1]])
def test_no_constant_beats_the_best_one(loss, y):
    def total(score):
        return WEIGHT @ loss.evaluate(np.full((1, len(y)), score), y)[0]

    least = optimize.minimize_scalar(total, bounds=(-3, 5), options={"xatol": 1e-9}).fun
    assert total(loss.best_constant(y, WEIGHT)[0]) <= least + 1e-6


@pytest.mark.parametrize(("loss", "y"), CASES[:-1])
def test_an_offset_is_taken_out_exactly(loss, y):
    offset = R(60, seed=2)
    target, weight = loss.without_offset(y, WEIGHT, offset)
    expected = WEIGHT * loss.evaluate((SCORES + offset)[None], y)[0]
    np.testing.assert_allclose(weight * loss.evaluate(SCORES[None], target)[0], expected)


@pytest.mark.parametrize(("loss", "y"), CASES[:-1])
def test_the_squares_that_stand_for_a_loss_have_its_slope(loss, y):
    means = loss.means(SCORES)
    aims, factors = loss.as_squares(y, means)
    slopes = (loss.values(y, means + 1e-6) - loss.values(y, means - 1e-6)) / 2e-6
    np.testing.assert_allclose(factors * (means - aims), slopes, atol=1e-5)
