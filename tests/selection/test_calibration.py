"""That any winner's probabilities mean what they say."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import datasets, metrics

import manifit
from manifit._core.calibration import Calibration
from tests.commands import run
from tests.oracles import R


def drawn(probabilities):
    draws = np.random.default_rng(5).random((len(probabilities), 1))
    return (draws > probabilities.cumsum(axis=1)).sum(axis=1)


def test_the_true_slope_and_offsets_are_found():
    scores = R(40_000, 3)
    codes = drawn(softmax(2.5 * scores + [1, 0, -1], axis=1))
    found = Calibration.fit(scores, codes, np.ones(40_000), offsets=True)
    assert found.slope == pytest.approx(2.5, abs=0.05)
    np.testing.assert_allclose(found.offsets - found.offsets[1], [1, 0, -1], atol=0.05)


@pytest.mark.parametrize("sign", [1, -1, 0])
def test_perfect_backward_and_constant_scores_give_sound_probabilities(sign):
    codes = np.arange(20) % 2
    scores = sign * np.eye(2)[codes]
    found = Calibration.fit(scores, codes, np.ones(20), offsets=True).probabilities(scores)
    assert found[0, 0] == pytest.approx(11 / 12 if sign > 0 else 0.5, abs=0.001)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["perceptron", "linear-svm"])
def test_predict_writes_probabilities_for_a_winner_that_has_none(name, classes, tmp_path):
    X = R(5000, 4)
    truth = softmax(X[:, :classes] + np.arange(classes) / 2, axis=1)
    table = pl.DataFrame(X).with_columns(y=pl.Series(np.array([*"abc"])[drawn(truth)]))
    table[:3000].write_csv(tmp_path / "old.csv")
    table[3000:].write_csv(tmp_path / "new.csv")
    saving = ["--save", tmp_path / "model", "-o", tmp_path / "report.html"]
    run(["fit", tmp_path / "old.csv", "--target", "y", "--model", name, *saving])
    found = pl.read_csv(run(["predict", tmp_path / "model", tmp_path / "new.csv"]).stdout.encode())
    stated = found.select("^probability_.*$").to_numpy()
    assert np.abs(stated - truth[3000:]).mean() < 0.04


def test_a_fitted_temperature_cures_the_svms_timid_probabilities():
    X, y = datasets.load_digits(return_X_y=True)
    plain, fitted = (
        manifit.SVC(probability=True, temperature=t, random_state=0).fit(X[::2], y[::2])
        for t in (1, "auto")
    )
    timid, sure = plain.predict_proba(X[1::2]), fitted.predict_proba(X[1::2])
    np.testing.assert_array_equal(timid.argmax(axis=1), sure.argmax(axis=1))
    assert metrics.log_loss(y[1::2], sure) < 0.7 * metrics.log_loss(y[1::2], timid)
    assert sure.max(axis=1).mean() == pytest.approx(fitted.score(X[1::2], y[1::2]), abs=0.015)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("model", ["linear-svm", "perceptron"])
def test_probabilities_add_up_to_a_rare_class_whatever_penalty_each_fold_chose(model, seed):
    X = R(300, 2, seed=seed)
    rare = X[:, 0] + R(300, seed=seed + 10) > 1.4
    found = manifit.compare(X, np.where(rare, "bad", "ok"), models=[model])
    probabilities = manifit.predict(found.model, X)["probability_bad"]
    assert probabilities.mean() == pytest.approx(rare.mean(), abs=0.015)
