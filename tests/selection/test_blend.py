"""That a blend's weights are right, and that its score is honest."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import manifit
from manifit import BlendClassifier, BlendRegressor, InputError, compare
from manifit._selection.blend.weights import blend_weights
from tests.oracles import R


def table(rows=400):
    X = pd.DataFrame(R(rows, 3), columns=[*"abc"]).assign(town=np.resize([*"xyz"], rows), same=1)
    y = X.a + np.sign(X.b) + (X.town == "x") + R(rows, seed=1) / 2
    return X.assign(c=X.c.where(X.c < 1)), y


def test_independent_errors_are_weighted_by_their_precision():
    errors = R(50_000, 4) * [1, 2, 1, 30]
    np.testing.assert_allclose(
        blend_weights(errors[..., None]), [4 / 9, 1 / 9, 4 / 9, 0], atol=0.015
    )


def test_weights_from_few_rows_are_shrunk():
    shared = R(40, 1, seed=3)
    found = [blend_weights((shared + R(40, 2, seed=s) / 9)[..., None])[0] for s in range(30)]
    assert np.mean(np.isin(found, [0, 1])) < 0.15  # The plain minimum is in a corner half the time.


@pytest.mark.parametrize("errors", [np.zeros((9, 2, 1)), np.ones((9, 2, 1)), np.empty((0, 2, 1))])
def test_members_that_cannot_be_told_apart_share_alike(errors):
    np.testing.assert_allclose(blend_weights(errors), 0.5, atol=0.01)


def test_given_weights_make_a_plain_weighted_mean():
    X, y = R(80, 3), R(80, seed=1)
    members = [
        ("ridge", manifit.Ridge()),
        ("near", KNeighborsRegressor()),
        ("no", DummyRegressor()),
    ]
    blend = BlendRegressor(members, weights=[3, 1, 0]).fit(X, y)
    ridge, near, _ = (model.fit(X, y).predict(X) for _, model in members)
    np.testing.assert_allclose(blend.predict(X), 0.75 * ridge + 0.25 * near)
    assert [*blend.estimators_] == ["ridge", "near"]


@pytest.mark.parametrize("by_time", [False, True])
def test_a_member_that_learns_by_heart_gets_no_weight(by_time):
    groups = np.arange(400) // 4
    X = R(100, 5)[groups]
    y = X[:, 0] + R(100, seed=1)[groups]
    members = [("ridge", manifit.Ridge()), ("near", KNeighborsRegressor(1))]
    blend = BlendRegressor(members, cv=TimeSeriesSplit(4) if by_time else 5, random_state=0)
    assert blend.fit(X, y, groups=None if by_time else groups).weights_["near"] < 0.25
    assert blend.set_params(cv=5).fit(X, y).weights_["near"] > 0.9


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"estimators": [("p", manifit.Perceptron())]}, '"p" gives none'),
        ({"estimators": [manifit.SVC()]}, r"\(name, estimator\)"),
        ({"estimators": [("a", manifit.SVC())] * 2}, "must differ"),
        ({"weights": [1, -1]}, "weights must be 2 numbers"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(InputError, match=message):
        BlendClassifier(**parameters).fit(R(40, 2), np.arange(40) % 2)


@pytest.mark.parametrize("by_time", [False, True])
def test_no_folds_own_rows_choose_its_weights(monkeypatch, by_time):
    seen = []
    name = "manifit._selection.blend.errors.blend_weights"
    monkeypatch.setattr(name, lambda e, _: seen.append(e) or blend_weights(e))
    X, y = table(300)
    compare(X, y, models=["blend"], time=np.arange(300) if by_time else None)
    *by_fold, whole = seen
    for fold, errors in enumerate(by_fold):
        parts = np.split(whole, 5)
        allowed = parts[:fold] if by_time else parts[:fold] + parts[fold + 1 :]
        np.testing.assert_array_equal(errors, np.concatenate([whole[:0], *allowed]))


@pytest.mark.parametrize("classify", [False, True])
def test_the_winning_blend_saves_prints_its_weights_and_is_rebuilt_by_its_code(classify, tmp_path):
    X, y = table()
    y = np.where(y > 0, "up", "down") if classify else y
    found = compare(X, y, models=["blend"])
    assert [each.name for each in found.trials] == ["blend"]
    name, weight = max(found.model[-1].weights_.items(), key=lambda pair: pair[1])
    assert f"The blend is {name} {weight:.0%}" in str(found)
    manifit.save(found.model, tmp_path / "model")
    exec(found.code, names := {"X": X, "y": y})
    method = "predict_proba" if classify else "predict"
    expected = getattr(found.model, method)(X)
    for model in (manifit.load(tmp_path / "model"), names["model"]):
        np.testing.assert_allclose(getattr(model, method)(X.iloc[:, ::-1]), expected, atol=1e-5)
    assert "reasons-chart" in found.report().html


def test_the_blend_beats_each_of_its_members():
    X, y = datasets.make_friedman1(3000, noise=1, random_state=0)
    y = y + 3 * (X[:, 5] > 0.5) * (X[:, 6] > 0.5)
    found = compare(X[:1000], y[:1000], test=(X[1000:], y[1000:]))
    assert found.best == "blend"
    assert found.test_score == pytest.approx(found.trials[0].score, abs=0.02)


def test_named_models_are_the_members():
    found = compare(*table(), models=["linear", "trees", "blend"])
    assert {each.name for each in found.trials} == {"linear", "trees", "blend"}
    assert {*found.trials[0]._models[-1][-1].weights_} == {"linear", "trees"}


@pytest.mark.parametrize(
    "member",
    [
        manifit.QuantileRegressor(quantile=0.9, alpha=0),
        make_pipeline(
            manifit.TableEncoder(), manifit.BoostedTreesRegressor(loss="quantile", quantile=0.9)
        ),
        GradientBoostingRegressor(loss="quantile", alpha=0.9, n_estimators=30, max_depth=1),
    ],
)
def test_members_of_one_quantile_are_weighed_by_its_loss(member):
    # The mean is 0 everywhere, so the flat member has the smaller squared error.
    x = np.random.default_rng(0).uniform(size=(1500, 1))
    y, flat = x[:, 0] * R(1500), manifit.QuantileRegressor(quantile=0.9, alpha=100)
    blend = BlendRegressor([("sloped", member), ("flat", flat)], cv=3, random_state=0).fit(x, y)
    assert blend.weights_["sloped"] > 0.7
