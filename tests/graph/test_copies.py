"""An estimator's own folds keep copies together, and leave other equal rows alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold

import manifit
from manifit._graph.copies import originals_of
from tests.oracles import R

X = R(40, 12)
Y = X[:, 0] + R(40, seed=1)
# The originals come first, and so keep their order.
ROWS = np.r_[:40, np.random.default_rng(0).integers(40, size=80)]


def whole(splitter, y):
    return [[np.flatnonzero(np.isin(ROWS, own)) for own in pair] for pair in splitter.split(X, y)]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_lasso_holds_a_copy_out_with_its_original(form):
    ours = manifit.LassoCV(alphas=[1, 0.1, 0.01], tol=1e-10).fit(form(X[ROWS]), Y[ROWS])
    peer = linear_model.LassoCV(alphas=ours.alphas_, tol=1e-10, cv=whole(KFold(5), Y))
    assert_allclose(ours.mse_path_, peer.fit(X[ROWS], Y[ROWS]).mse_path_, rtol=1e-4)


def test_logistic_regression_holds_a_copy_out_with_its_original():
    found, expected = (
        manifit.LogisticRegressionCV(Cs=3, cv=cv).fit(X[ROWS], Y[ROWS] > 0).scores_
        for cv in (3, whole(StratifiedKFold(3), Y > 0))
    )
    np.testing.assert_equal(found, expected)


def test_ridge_leaves_a_row_out_with_its_copies():
    ours, expected = manifit.RidgeCV([2.0], store_cv_results=True), np.empty(len(ROWS))
    for train, test in whole(LeaveOneOut(), Y):
        peer = linear_model.Ridge(2.0).fit(X[ROWS[train]], Y[ROWS[train]])
        expected[test] = (peer.predict(X[ROWS[test]]) - Y[ROWS[test]]) ** 2
    assert_allclose(ours.fit(X[ROWS], Y[ROWS]).cv_results_[:, 0], expected)


def test_a_splitter_is_followed_as_it_is():
    ours, peer = (
        library.RidgeCV(cv=KFold(5)).fit(X[ROWS], Y[ROWS]) for library in (manifit, linear_model)
    )
    assert ours.best_score_ == pytest.approx(peer.best_score_)


def test_copies_are_calibrated_on_the_folds_of_weighted_rows():
    svc = manifit.SVC(probability=True, random_state=0, tol=1e-8)
    found = svc.fit(X[ROWS], Y[ROWS] > 0).predict_proba(new := R(30, 12, seed=2))
    expected = svc.fit(X, Y > 0, sample_weight=np.bincount(ROWS)).predict_proba(new)
    assert_allclose(found, expected, atol=0.02)  # They smooth the labels a little differently.


def test_other_equal_rows_are_not_copies():
    flags, levels = (R(600, 6) > 0) * 1.0, np.eye(50)[np.arange(600) % 50]
    few = np.r_[:40, :3]
    for rows, y in [
        (flags, flags[:, 0]),
        (levels, levels[:, 0]),
        (X[ROWS], R(len(ROWS))),
        (X[few], Y[few]),
    ]:
        for form in (np.asarray, sparse.csr_array):
            assert originals_of(form(rows), y, np.ones(len(y))) is None


def test_a_row_with_no_weight_is_no_original():
    weight = 1.0 * (np.arange(len(ROWS)) >= 40)
    originals = originals_of(X[ROWS], Y[ROWS], weight)
    assert (ROWS[originals] == ROWS).all()
    assert (weight[originals] == weight).all()
