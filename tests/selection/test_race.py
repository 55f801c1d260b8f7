"""That a comparison spends its time where that can change the answer, and stays honest."""

import re
import time

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics
from sklearn.base import clone

import manifit
from manifit import compare
from manifit._core.candidate import Grouping
from manifit._runtime import clock
from manifit._runtime.progress import Listener, listening
from manifit._selection import fitting
from manifit._selection.folds import folds_needed
from manifit._selection.problem import problem_of
from manifit._table.in_memory import table_of
from tests.oracles import R


def stepped(rows, seed=0):
    """A target that trees fit all but exactly, and that no line can."""
    X = R(rows, 3, seed=seed).round(1)
    return X, 1.0 * ((X[:, 0] > 0) ^ (X[:, 1] > 0.5)) + R(rows, seed=seed + 1) / 20


class Lines(Listener):
    def __init__(self):
        self.lines = []

    def say(self, message):
        self.lines.append(message)


def test_models_that_can_neither_win_nor_help_are_dropped_and_each_is_heard_of():
    with listening(heard := Lines()):
        found = compare(*stepped(1200))
    assert found.skipped["ridge"].startswith("dropped after 2 folds")
    assert found.skipped["linear-svm"].startswith("dropped untried: it is much like ridge")
    assert found.trials[0].score > 0.97
    assert [line.split()[0] for line in heard.lines[1:3]] == ["linear", "trees"]
    assert f"ridge: {found.skipped['ridge']}" in heard.lines


def test_a_model_that_can_win_is_kept_and_named_ones_always_are():
    X = R(1200, 5)
    found = compare(X, X.sum(axis=1) + R(1200, seed=1))
    assert {"linear", "ridge", "lasso"} <= {trial.name for trial in found.trials}
    assert found.simplest == "linear"
    assert not compare(*stepped(1200), models=["trees", "ridge", "linear-svm"]).skipped


def test_one_seed_gives_one_winner_whatever_the_threads_and_the_clock(monkeypatch):
    X, y = R(1200, 3), np.sin(2 * R(1200, 3)).prod(axis=1) + R(1200, seed=1) / 5
    first = compare(X, y, n_jobs=3)
    real = time.perf_counter
    monkeypatch.setattr(clock.time, "perf_counter", lambda: 4 * real())  # a slower machine
    second = compare(X, y, n_jobs=1, budget=np.inf)
    assert (first.best, first.skipped) == (second.best, second.skipped)
    np.testing.assert_allclose(first.model.predict(X), second.model.predict(X), atol=1e-6)


@pytest.mark.parametrize("name", ["ridge", "lasso", "kernel", "trees", "mlp"])
def test_no_rows_target_reaches_its_own_prediction(name):
    X = pd.DataFrame({"x": R(300), "shop": [f"s{at % 30}" for at in range(300)]})
    y = X.x.to_numpy() + R(30, seed=2)[np.arange(300) % 30] + R(300, seed=1)
    changed = y + 3 * (np.arange(300) == 7)
    first, second = (compare(X, own, models=[name], shuffle=True) for own in (y, changed))
    assert first.predictions[7] == second.predictions[7]
    assert (first.predictions != second.predictions).any()


def test_a_fold_in_time_knows_nothing_of_later_rows():
    X, y = R(120, 2), R(120, 2)[:, 0] + R(120, seed=1)
    later = X * np.where(np.arange(120) < 100, 1, 50)[:, None]
    first, second = (compare(own, y, models=["ridge"], time=np.arange(120)) for own in (X, later))
    assert first.predictions[:100].equals(second.predictions[:100])


def test_a_large_table_runs_one_fold_and_the_others_when_they_are_asked_for():
    X = R(30_000, 2)
    y = X[:, 0] + R(30_000, seed=1)
    found = compare(X, y, models=["linear"])
    plan = found._inputs.problem.plan
    [(train, test)] = plan.splits
    assert found.notes[-1].endswith("only 1 of them had to run, since 6,000 rows pin the score")
    expected = linear_model.LinearRegression().fit(X[train], y[train]).predict(X[test])
    by_part = [
        metrics.r2_score(y[test][plan.parts == k], expected[plan.parts == k]) for k in range(5)
    ]
    np.testing.assert_allclose(found.trials[0].scores, by_part)
    for train, test in [*plan.splits, *plan.spare_splits]:
        expected = linear_model.LinearRegression().fit(X[train], y[train]).predict(X[test])
        np.testing.assert_allclose(found.predictions.to_numpy()[test], expected)


def test_a_large_table_drops_a_model_on_a_sample(monkeypatch):
    sizes, fit = [], manifit.RidgeCV.fit
    monkeypatch.setattr(
        manifit.RidgeCV, "fit", lambda own, X, y: sizes.append(len(y)) or fit(own, X, y)
    )
    X = R(16_000, 2)
    found = compare(X, 1.0 * (X[:, 0] * X[:, 1] > 0) + R(16_000, seed=1))
    assert found.skipped["ridge"].startswith("dropped after a sample of 4,000 rows")
    assert sizes == [1000, 4000]


@pytest.mark.parametrize(
    ("rows", "rare", "keys", "is_time", "needed"),
    [
        (7000, 0.5, None, False, 5),
        (16_000, 0.5, None, False, 2),
        (40_000, 0.5, None, False, 1),
        (40_000, 0.01, None, False, 5),
        (40_000, 0.5, 40, False, 5),
        (40_000, 0.5, 100, True, 3),
    ],
)
def test_few_groups_a_rare_class_or_time_need_more_folds(rows, rare, keys, is_time, needed):
    y = np.random.default_rng(0).random(rows) < rare
    problem = problem_of(table_of(R(rows, 1)), y, shuffle=True)
    splits = problem.plan.spare_splits + problem.plan.splits
    grouping = keys and Grouping(np.arange(rows) % keys, is_time)
    assert folds_needed(splits, problem.plan.truth, grouping, problem.plan.metric) == needed


def test_rare_classes_count_in_every_part_of_a_large_table():
    y = np.random.default_rng(0).choice(4, 32_000, p=[0.83, 0.169, 0.0005, 0.0005])
    found = compare(R(32_000, 1) + 8 * (y == 1)[:, None], y, models=["logistic"])
    assert found.metric == "f1_macro"
    assert found.trials[0].score == pytest.approx(0.5, abs=0.01)  # Two of four classes are found.
    plan = problem_of(table_of(R(32_000, 1)), np.arange(32_000) % 100, task="classification").plan
    counts = pd.crosstab(plan.y[plan.tested_rows()], plan.parts).to_numpy()
    assert (counts.shape, counts.min(), counts.max()) == ((100, 5), 12, 13)


def test_the_absolute_error_gives_its_own_model_a_chance():
    X = R(1200, 4)
    y = X @ np.arange(1, 5) + R(1200, seed=1) + 150 * (R(1200, seed=2) > 1.6)
    assert compare(X, y, metric="neg_mean_absolute_error").best == "linear-svm"


@pytest.fixture
def spend(monkeypatch):
    """Stop the clock, and return a function that moves it on by so many seconds."""
    now = [time.perf_counter()]
    monkeypatch.setattr(clock, "time", type("Stopped", (), {"perf_counter": lambda: now[0]}))
    return lambda seconds: now.__setitem__(0, now[0] + seconds)


def costing(monkeypatch, owner, name, spend, seconds):
    real = getattr(owner, name)

    def slow(*arguments, **options):
        spend(seconds)
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, slow)


def test_the_trees_stop_in_time_and_the_whole_call_keeps_its_budget(spend, monkeypatch, tmp_path):
    costing(monkeypatch, manifit._trees.growing.Grower, "grow", spend, 1)
    X, began = R(600, 3), clock.working_time()
    with pytest.warns(UserWarning, match="budget") as heard:
        found = compare(
            X, X.prod(axis=1), models=["linear", "trees"], budget=80, output=tmp_path / "r.html"
        )
    assert "trees: the trees were stopped" in str(heard[0].message)
    assert found.best == "trees"
    assert clock.working_time() - began < 1.2 * 80 + 18  # The intervals' trees are not cut.


def test_with_no_time_for_the_refit_the_model_is_that_of_a_fold(spend, monkeypatch):
    X, y = stepped(400)
    costing(monkeypatch, fitting, "on_fold", spend, 1)
    costing(monkeypatch, manifit._workflow.compare.comparison, "ranked", spend, 89)
    with pytest.warns(UserWarning, match="that of one fold, which has 80% of them"):
        found = compare(X, y, models=["linear", "trees"], budget=100)
    test = found._inputs.problem.plan.splits[-1][1]
    np.testing.assert_allclose(found.model.predict(X[test]), found.predictions.to_numpy()[test])


def test_a_step_that_cannot_be_cut_is_named(spend, monkeypatch, tmp_path):
    costing(monkeypatch, manifit._workflow.files, "read_data", spend, 7)
    message = "took 7.0 s, for a budget of 2 s.* was reading the table, at 7.0 s"
    found = compare(*stepped(100), budget=2, output=tmp_path / "report.html")
    assert re.search(message, found.notes[-1])
    assert found.best == "linear"
    assert "no map of the errors: there was no time" in (tmp_path / "report.html").read_text()


def test_an_external_estimator_is_stopped_between_its_folds(spend, monkeypatch):
    costing(monkeypatch, linear_model.Ridge, "fit", spend, 3)
    found = compare(*stepped(100), models=["ridge", ("mine", linear_model.Ridge())], budget=2)
    assert found.skipped["mine"].startswith("cut short")
    assert found.notes[-1].endswith("was your estimator mine, at 3.0 s")


def test_a_clone_takes_a_target_apart_from_its_columns():
    X, y = pd.DataFrame(R(60, 2), columns=["a", "b"]), R(60, seed=1)
    model = compare(X, y, models=["ridge"]).model
    np.testing.assert_allclose(clone(model).fit(X, y).predict(X), model.predict(X))


def test_a_smooth_and_clean_target_gets_a_deeper_network():
    angles = np.random.default_rng(0).uniform(-2, 2, (3000, 4)).cumsum(axis=1)
    X, reach = (
        np.diff(angles, prepend=0),
        np.hypot(np.cos(angles).sum(1), np.sin(angles).sum(1) - 1),
    )
    clean = compare(X[:2000], reach[:2000], models=["mlp"]).model
    noisy = compare(X[:600], reach[:600] + R(600), models=["mlp"]).model
    assert [len(own[-1].hidden_layer_sizes) for own in (clean, noisy)] == [3, 2]
    assert clean.score(X[2000:], reach[2000:]) > 0.99
