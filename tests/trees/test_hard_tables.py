"""Tables on which plain boosting does badly."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_blobs

import manifit
from manifit import BoostedTreesClassifier, BoostedTreesRegressor
from manifit._core.targets import without_wild_values
from tests.oracles import R


def shops(count):
    shop, x = np.arange(4000) % count, R(4000)
    frame = pl.DataFrame({"shop": [f"s{at}" for at in shop], "x": x})
    return frame, R(count, seed=1)[shop] * x + R(4000, seed=2) / 10


@pytest.mark.parametrize("count", [12, 20, 40])
def test_shops_with_equal_means_and_counts_keep_their_own_slopes(count):
    frame, y = shops(count)
    model = BoostedTreesRegressor(n_bags=2, random_state=0).fit(frame[:2000], y[:2000])
    assert model.score(frame[2000:], y[2000:]) > 0.92


@pytest.mark.filterwarnings("ignore:.*did not see")
def test_a_new_shop_gets_the_mean_over_the_known_ones():
    frame, y = shops(20)
    model = BoostedTreesRegressor(n_bags=1, max_iter=100, random_state=0).fit(frame, y)
    known = model.predict(pl.DataFrame({"shop": frame["shop"][:20], "x": np.full(20, 1.5)}))
    new = model.predict(pl.DataFrame({"shop": ["elsewhere"], "x": [1.5]}))
    assert new[0] == pytest.approx(known.mean(), abs=1e-5)


@pytest.mark.parametrize("wild", [[999_999], [-873_412], [5e4, 7e6, -3e5]])
def test_a_few_wild_targets_do_not_move_the_other_predictions(wild):
    X = R(1000, 3)
    y = 100 + 10 * X[:, 0] + R(1000, seed=1)
    typed = np.r_[wild, y[len(wild) :]]
    for model in (
        BoostedTreesRegressor(random_state=0).fit(X, typed),
        manifit.compare(X, typed, models=["linear", "kernel"], not_missing=["999999"]).model,
    ):
        assert np.median(np.abs(model.predict(X) - y)) < 1.5


@pytest.mark.parametrize(
    "target",
    [
        np.exp(1.5 * R(2000)),
        np.r_[np.zeros(990), np.arange(1, 10), 2e4],
        np.r_[R(995), np.full(5, 1e6)],
        np.r_[R(20), 1e6],
    ],
    ids=["a long tail", "rare claims", "a group of five", "few rows"],
)
def test_large_values_that_may_be_real_stay(target):
    np.testing.assert_array_equal(without_wild_values(target, np.ones(len(target))), target)


def test_many_classes_get_fewer_bags_and_steps_that_do_not_overshoot():
    X, y = make_blobs(2400, 8, centers=300, random_state=0)
    model = BoostedTreesClassifier(max_iter=60, learning_rate=0.3, random_state=0)
    assert model.fit(X[:1800], y[:1800]).score(X[1800:], y[1800:]) > 0.8
    assert len(model._cuts) == model.n_iter_  # one bag
