"""Missing values under a monotone constraint, and levels that no training row had."""

import numpy as np
import pytest

import manifit
from manifit import BoostedTreesClassifier, BoostedTreesRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*did not see")
RNG = np.random.default_rng


@pytest.mark.parametrize(("sign", "at_missing"), [(1, 20), (1, 5), (1, -7), (-1, -20), (-1, 3)])
def test_a_missing_value_is_free_of_a_monotone_constraint(sign, at_missing):
    x = np.where(RNG(0).random(2000) < 0.25, np.nan, RNG(1).uniform(0, 10, 2000))
    trees = BoostedTreesRegressor(monotonic_cst=[sign], n_bags=2, random_state=0)
    trees.fit(x[:, None], np.nan_to_num(sign * x, nan=at_missing))
    found = trees.predict([[1], [5], [9], [np.nan]])
    np.testing.assert_allclose(found, [sign, 5 * sign, 9 * sign, at_missing], atol=0.2)
    assert (sign * np.diff(trees.predict(np.linspace(-1, 11, 500)[:, None])) >= -1e-5).all()


@pytest.mark.parametrize("levels", [["a", "b"], ["yes", "no"], [0, 1], ["a", "b", "c", "d"]])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_an_unseen_level_gets_the_mean_over_the_levels(levels, classes, tmp_path):
    codes, x = RNG(0).integers(0, 7, 900) % 5 % len(levels), RNG(1).normal(size=900)
    y = 10 * codes + x
    y = np.digitize(y, [5, 10][: classes - 1]) if classes else y
    trees = (BoostedTreesClassifier if classes else BoostedTreesRegressor)(
        max_iter=60, n_bags=1, random_state=0
    )
    manifit.save(trees.fit({"g": np.array(levels)[codes], "x": x}, y), tmp_path / "m")
    predict = getattr(manifit.load(tmp_path / "m"), "predict_proba" if classes else "predict")
    known = predict({"g": levels, "x": [0.5] * len(levels)})
    unseen = [None, "z" if "a" in levels else None]
    expected = [np.bincount(codes) / 900 @ known] * 2
    np.testing.assert_allclose(predict({"g": unseen, "x": [0.5] * 2}), expected, atol=1e-5)


def test_many_unseen_levels_in_a_row_and_their_reasons():
    marks = RNG(0).random((30, 600)) < 0.3
    X = {f"g{j}": np.where(own, "a", "b") for j, own in enumerate(marks)}
    y = 10.0 * marks[0] + 5 * marks[1]
    trees = BoostedTreesRegressor(max_iter=150, n_bags=1, random_state=0).fit(X, y)
    new = {name: [None, "a"] for name in X}
    predicted = trees.predict(new)
    assert predicted[0] == pytest.approx(y.mean(), abs=0.3)
    reasons = manifit.explain(trees, new, background={name: own[:20] for name, own in X.items()})
    np.testing.assert_allclose(reasons.base + reasons.values.sum(axis=1), predicted, atol=1e-4)
