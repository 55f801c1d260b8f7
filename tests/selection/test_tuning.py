"""That tuning inside a fold respects groups and time, and that the metrics are the usual ones."""

import numpy as np
import pytest
from sklearn import metrics

from manifit import compare
from manifit._core.candidate import Grouping
from manifit._core.tuning import inner_folds
from manifit._selection.ranking import is_level
from manifit._selection.scores import average_precision, roc_auc
from manifit._selection.trials import Trial
from tests.oracles import R


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("is_time", [False, True])
def test_inner_folds_keep_ties_and_train_on_every_class(seed, is_time):
    rng = np.random.default_rng(seed)
    keys, y = rng.integers(rng.integers(1, 40), size=200), rng.geometric(0.5, 200)
    folds = inner_folds(y, True, seed, 150, Grouping(keys, is_time))
    keys, y = keys[folds.rows], y[folds.rows]
    for train, test in folds.splits():
        assert test.any()
        assert {*y[train]} == {*y}
        # Only a class that the fold would otherwise lack may break a tie.
        late = keys >= keys[test].min() if is_time else np.isin(keys, keys[test])
        for label in np.unique(y[train & late]):
            assert len(np.unique(folds.fold[y == label])) == 1 or is_time
            assert (folds.fold[(y == label) & train & late] == -1).all()
    for train, test in inner_folds(R(len(y)), False, seed, 999, Grouping(keys, is_time)).splits():
        own = keys[np.random.default_rng(seed).permutation(len(y))]
        assert own[train].max() < own[test].min() if is_time else not {*own[train]} & {*own[test]}


@pytest.mark.filterwarnings("ignore:.*(copies|duplicate|same features)")
@pytest.mark.parametrize("key", ["groups", "time"])
@pytest.mark.parametrize("name", ["ridge", "lasso", "kernel", "svm", "trees", "mlp"])
def test_repeated_measures_do_not_teach_a_model_to_learn_by_heart(name, key):
    """Random inner folds would choose the most flexible setting, which scores far below zero."""
    person = np.arange(600) // 10
    X, y = R(60, 40)[person] + R(600, 40, seed=2) / 50, R(60, seed=1)[person] + R(600, seed=3) / 50
    found = compare(X, y, models=[name], **{key: person})
    assert found.trials[0].score > found.baseline.score - 0.45


@pytest.mark.parametrize("seed", range(10))
def test_the_ranking_metrics_are_scikit_learns_with_ties_too(seed):
    scores = R(60, seed=seed).round(seed % 3)
    positive, weight = scores + R(60, seed=99) > 0.5, np.exp(R(60, seed=98)) if seed % 2 else None
    expected = metrics.roc_auc_score(positive, scores, sample_weight=weight)
    assert roc_auc(positive, scores, weight) == pytest.approx(expected)
    expected = metrics.average_precision_score(positive, scores, sample_weight=weight)
    assert average_precision(positive, scores, weight) == pytest.approx(expected)


def test_one_disastrous_fold_does_not_make_a_model_level_with_the_best():
    def trial(*scores):
        return Trial("model", np.array(scores), 0.0, np.empty(0), None, None)

    best = trial(0.92, 0.90, 0.93, 0.91, 0.89)
    assert not is_level(best, trial(0.88, 0.86, -1.3, 0.87, 0.85))
    assert is_level(best, trial(0.93, 0.89, 0.92, 0.92, 0.88))
