"""The short cuts of a large multinomial fit: one fused pass, float32 steps and sampled rows."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning

from manifit import LogisticRegression
from manifit._linear.logistic_problem import LogisticProblem
from manifit._optim.objective import Objective
from manifit._optim.softmax import softmax_sums
from manifit._rows.rows import Block, HeldRows
from tests.linear.test_logistic_regression import classes_of
from tests.oracles import R

X = (R(22_000, 100).cumsum(axis=1) / 10).astype("f")
Y = classes_of(X, 4)


def excess(model, X, y):
    """Return the objective's relative excess over the optimum, by Newton's decrement."""
    rows = np.column_stack([X, np.ones(len(X))])
    parameters = np.column_stack([model.coef_, model.intercept_])
    ridge = np.append(np.ones(X.shape[1]), 0) / model.C
    logs = log_softmax(rows @ parameters.T, axis=1)
    p, count = np.exp(logs), len(parameters)
    value = (ridge * parameters**2).sum() / 2 - logs[np.arange(len(y)), y].sum()
    gradient = ((p - np.eye(count)[y]).T @ rows + ridge * parameters).ravel()
    hessian = np.block(
        [
            [rows.T * p[:, a] * ((a == b) - p[:, b]) @ rows for a in range(count)]
            for b in range(count)
        ]
    )
    hessian += np.diag(np.tile(ridge, count) + 1e-6)
    return gradient @ np.linalg.solve(hessian, gradient) / 2 / value


@pytest.mark.parametrize(
    ("given", "products", "error"), [("d", "d", 1e-12), ("f", "d", 1e-12), ("f", "f", 1e-5)]
)
@pytest.mark.parametrize(
    ("n", "d", "count", "unit"),
    [(1, 32, 3, 1), (97, 45, 6, 1e-50), (64, 64, 10, 1e50), (210, 131, 12, 1), (5, 33, 2, 0)],
)
def test_the_fused_pass_matches_the_formula(given, products, error, n, d, count, unit):
    rows, coef, intercept = R(n, d).astype(given), R(count, d, seed=1) / 3, R(count, seed=2)
    y, weight = np.arange(n) * 7 % count, (np.arange(n) + 1) % 3 * float(unit)
    scores = rows @ coef.T + intercept
    derivatives = (softmax(scores, axis=1) - np.eye(count)[y]).T * weight
    loss = -log_softmax(scores, axis=1)[np.arange(n), y] @ weight
    found = softmax_sums(Block(rows, y, weight), coef, intercept, np.dtype(products))
    for ours, plain in zip(found, (loss, derivatives @ rows, derivatives.sum(axis=1)), strict=True):
        np.testing.assert_allclose(ours, plain, atol=error * np.abs(plain).max())


def test_the_fused_pass_keeps_the_digits_of_sure_rows():
    def loss_for(label):
        block = Block(np.ones((1, 32)), np.array([label]), np.ones(1))
        return softmax_sums(block, np.zeros((3, 32)), np.array([0, -60.0, -5000]), np.float64)[0]

    np.testing.assert_allclose([loss_for(k) for k in range(3)], [np.exp(-60), 60, 5000], rtol=1e-12)


@pytest.mark.parametrize(("tol", "bound"), [(1e-6, 1e-7), (1e-15, 1e-15)])
def test_float32_steps_end_at_the_exact_optimum(tol, bound):
    model = LogisticRegression(tol=tol).fit(X, Y)
    assert model.certificate_.converged
    assert excess(model, X, Y) < bound


@pytest.mark.parametrize("max_iter", [1, 1000])
def test_the_last_gradient_is_exact(monkeypatch, max_iter, recwarn):
    evaluate, were_rough = Objective.evaluate, []

    def recorded(objective, parameters):
        were_rough.append(objective.is_rough)
        return evaluate(objective, parameters)

    monkeypatch.setattr(Objective, "evaluate", recorded)
    LogisticRegression(max_iter=max_iter, tol=1e-5).fit(X, Y)
    assert any(were_rough)
    assert not were_rough[-1]
    assert [w.category for w in recwarn] == ([ConvergenceWarning] if max_iter == 1 else [])


@pytest.mark.parametrize(("offset", "scale", "C"), [(1e4, 1, 1), (0, 1e-15, 1), (0, 1, 1e6)])
def test_float32_is_not_used_where_its_rounding_would_show(offset, scale, C):
    problem = LogisticProblem(HeldRows(X * scale + offset, Y), 4, fit_intercept=True)
    assert problem.objective(problem.penalty(C, 0, np.ones(100), positive=False)).rough is None


def test_a_far_row_and_a_class_that_the_first_sample_misses():
    far, y = X.copy(), Y.copy()
    far[3], y[[1, 2]] = 300, 4
    assert excess(LogisticRegression().fit(far, y), far, y) < 1e-7


def test_rare_standardised_levels_take_few_steps():
    levels = np.minimum(np.random.default_rng(0).zipf(1.6, 12_000), 80) - 1
    table = np.column_stack([R(12_000, 20), np.eye(80)[levels]])
    table = table[:, table.any(axis=0)] / table.std(axis=0)[table.any(axis=0)]
    model = LogisticRegression().fit(table, y := classes_of(table, 4))
    assert model.n_iter_[0] < 60
    assert excess(model, table, y) < 2e-7


def test_threads_do_not_change_the_bits():
    one, three = (LogisticRegression(n_jobs=n_jobs).fit(X, Y) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.coef_, three.coef_)
