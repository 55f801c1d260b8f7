"""That the scores are honest, and that the comparison says what it left undone."""

import pickle
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, linear_model, metrics, model_selection, preprocessing

import manifit
from manifit import InputError, compare
from manifit._runtime.threads import parallel_map
from tests.oracles import R


def test_a_shuffled_target_scores_at_the_baseline():
    X, y = pd.DataFrame(R(150, 100)).add_prefix("x"), np.random.default_rng(0).permutation(150) % 2
    with warnings.catch_warnings(action="ignore"):
        found = compare(X, y)
    assert len(found.trials) == 7
    assert all(abs(trial.score - 0.5) < 0.12 for trial in found.trials)
    assert manifit.LogisticRegression().fit(X, y).score(X, y) > 0.9  # as a leak would show


def test_scores_and_predictions_are_those_of_a_plain_cross_validation():
    X, y = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    found = compare(
        X[:400], y[:400], models=["logistic"], metric="roc_auc", test=(X[400:], y[400:])
    )
    X = preprocessing.StandardScaler().fit(X[:400]).transform(X)  # All the folds share a scale.
    peer = linear_model.LogisticRegression(tol=1e-10)
    folds = model_selection.StratifiedKFold(5, shuffle=True, random_state=0)
    expected = model_selection.cross_val_score(peer, X[:400], y[:400], cv=folds, scoring="roc_auc")
    np.testing.assert_allclose(found.trials[0].scores, expected, atol=1e-9)
    assert np.array_equal(
        found.predictions, model_selection.cross_val_predict(peer, X[:400], y[:400], cv=folds)
    )
    chances = peer.fit(X[:400], y[:400]).decision_function(X[400:])
    assert found.test_score == pytest.approx(metrics.roc_auc_score(y[400:], chances))


def test_duplicates_score_as_they_do_in_groups():
    X, y, groups = R(60, 50).repeat(3, axis=0), (R(60, seed=1) > 0).repeat(3), np.arange(180) // 3
    by_default = compare(X, y, models=["logistic"])
    honest = compare(X, y, models=["logistic"], groups=groups)
    assert max(by_default.trials[0].score, honest.trials[0].score) < 0.7
    assert honest.findings[0].startswith("No model is clearly better")


def test_folds_by_time_never_look_ahead():
    days = np.random.default_rng(0).permutation(120) // 2
    X, y = R(120, 2), R(120, 2)[:, 0] + days / 20
    found = compare(X, y, models=["linear"], time=np.datetime64("2024-01-01") + days)
    for k, score in enumerate(found.trials[0].scores, 1):
        before, now = days < 10 * k, days // 10 == k
        assert score == pytest.approx(
            linear_model.LinearRegression().fit(X[before], y[before]).score(X[now], y[now])
        )
    assert np.array_equal(found.predictions.is_null(), days < 10)


@pytest.mark.parametrize("rare", [0, 1])
def test_the_threshold_for_a_rare_class_beats_one_half(rare):
    x = R(4000, 2)
    y = np.where(x[:, 0] + R(4000, seed=1) > 2.2, rare, 1 - rare)
    found = compare(x[:2000], y[:2000], models=["logistic"])
    chances, truth, cut = (
        found.model.predict_proba(x[2000:])[:, rare],
        y[2000:] == rare,
        found.threshold,
    )
    assert (cut.label, found.metric) == (rare, "average_precision")
    assert (
        metrics.f1_score(truth, chances >= cut.value)
        > metrics.f1_score(truth, chances >= 0.5) + 0.05
    )
    assert metrics.recall_score(truth, chances >= cut.value) == pytest.approx(cut.recall, abs=0.15)


def test_a_simpler_model_is_named_only_when_it_is_level():
    X = R(200, 3)
    straight = compare(X, X[:, 0] + R(200, seed=1), models=["linear", "ridge", "lasso"])
    curved = compare(X, X[:, 0] ** 2 + R(200, seed=1) / 3, models=["linear", "svm"])
    assert (straight.simplest, curved.simplest) == ("linear", "svm")
    assert "svm" in repr(curved)
    assert "<table" in curved._repr_html_()


def endless(self, X, y):
    while True:
        parallel_map(time.sleep, [0.01])


def interrupted(self, X, y):
    raise KeyboardInterrupt


def interrupted_in_a_kernel(self, X, y):
    raise SystemError from KeyboardInterrupt()


def failing(self, X, y):
    raise InputError("no good")


@pytest.mark.parametrize(
    ("fit", "reason", "finished"),
    [
        (endless, "cut short: it needs more", 2),
        (interrupted, "cut short by Ctrl-C", 1),
        (interrupted_in_a_kernel, "cut short by Ctrl-C", 1),
        (failing, "failed: no good", 2),
    ],
)
def test_what_finished_is_kept(fit, reason, finished, monkeypatch):
    X, y = R(40, 2), R(40, seed=1)
    compare(X, y, models=["linear", "ridge"])  # compiles
    monkeypatch.setattr(manifit.LassoCV, "fit", fit)
    found = compare(X, y, models=["linear", "lasso", "ridge"], budget=6)
    assert found.skipped["lasso"].startswith(reason)
    assert len(found.trials) == finished == 3 - len(found.skipped)
    assert reason in found.report().html


def test_the_first_model_finishes_on_any_budget():
    found = compare(R(40, 2), R(40, seed=1), budget=1e-9)
    assert found.best == "linear"
    assert "budget" in found.skipped["kernel"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1] * 40}, "one group"),
        ({"groups": [1, 2]}, "40 rows but groups has 2"),
        ({"groups": [None, *"abc"] * 10}, "row 0 .* no fold"),
        ({"time": [1, 2] * 20}, "three different times"),
        ({"time": range(40), "shuffle": True}, "not both"),
        ({"budget": 0}, "budget must"),
        ({"test": (R(2, 2), [0, 7])}, 'the class "7"'),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        compare(R(40, 2), np.arange(40) % 2, **options)


def test_the_test_rows_are_scored_on_the_y_that_is_given():
    X = pd.DataFrame(R(100, 2), columns=["a", "b"])
    y = (X.a + X.b).rename("price")
    test = X[80:].assign(price=R(20, seed=1)), y[80:]
    assert compare(X[:80], y[:80], models=["linear"], test=test).test_score == pytest.approx(1)


def test_test_rows_of_one_class_are_named():
    X, y = R(100, 2), R(100, seed=1) > 0
    given = {"models": ["logistic"], "test": (R(9, 2, seed=2), np.ones(9, bool))}
    with pytest.raises(InputError, match="roc_auc has no meaning"):
        compare(X, y, metric="roc_auc", **given)
    with pytest.warns(UserWarning, match="test score says little"):
        compare(X, y, **given)


def test_a_comparison_can_be_pickled():
    found = compare(R(60, 2), R(60, seed=1) > 0, models=["logistic", "linear-svm"])
    again = pickle.loads(pickle.dumps(found))
    assert repr(again) == repr(found)
    assert again.predictions.equals(found.predictions)
