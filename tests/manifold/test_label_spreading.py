import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning

from manifit import InputError, LabelSpreading, neighbor_graph
from tests.oracles import R, brute_neighbors

every_method = pytest.mark.parametrize("method", ["auto", "harmonic", "spreading", "poisson"])


def few_labels(y, count, seed=0):
    rng, partial = np.random.default_rng(seed), np.full(len(y), -1)
    for label in np.unique(y):
        partial[rng.choice(np.flatnonzero(y == label), count, replace=False)] = label
    return partial


@pytest.mark.parametrize("method", ["harmonic", "spreading", "poisson"])
@pytest.mark.parametrize("X", [R(300, 2), R(1200, 20)], ids=["factored", "iterated"])
def test_matches_a_dense_solve(method, X):
    y = few_labels(np.digitize(X[:, 0], [-0.5, 0.5]), 4)
    W = np.zeros((len(X), len(X)))
    np.put_along_axis(W, brute_neighbors(X, 10)[0], 0.5, axis=1)
    W += W.T.copy()
    degrees, Y, free = W.sum(axis=1), np.eye(3)[y] * (y >= 0)[:, None], y < 0
    L = np.diag(degrees) - W
    if method == "harmonic":
        F = Y.copy()
        F[free] = np.linalg.solve(L[free][:, free], W[free] @ Y)
    elif method == "spreading":
        F = np.linalg.solve(np.eye(len(X)) + 9 * L / np.sqrt(np.outer(degrees, degrees)), Y)
    else:
        F = np.linalg.solve(L + np.outer(degrees, degrees), Y - ~free[:, None] / 3)
        F = np.exp(2 * F / np.sqrt(np.average((F**2).mean(axis=1), weights=degrees)))
    model = LabelSpreading("knn", method=method, alpha=0.9, tol=1e-9).fit(X, y)
    np.testing.assert_allclose(
        model.label_distributions_, F / F.sum(axis=1, keepdims=True), atol=1e-6
    )
    assert model.certificate_.converged


@pytest.mark.parametrize(
    ("count", "method", "least"),
    [(1, "poisson", 0.85), (5, "spreading", 0.95), (10, "harmonic", 0.96), (50, "harmonic", 0.98)],
)
def test_the_default_follows_the_number_of_labels(digits, count, method, least):
    X, y = digits
    model = LabelSpreading().fit(
        X[:1500], few_labels(y[:1500], count), graph=neighbor_graph(X[:1500])
    )
    assert model.method_ == method
    assert np.mean(model.transduction_ == y[:1500]) > least
    assert model.score(X[1500:], y[1500:]) > least - 0.07
    assert not model.is_unknown(X[1500:]).any()


@pytest.mark.parametrize(("count", "power"), [(10, 0.5), (30, 1)])
def test_the_default_evens_the_weights_until_labels_are_many(count, power):
    X, y = R(400, 4), few_labels(np.arange(400) % 2, count)
    (indices, distances), W = brute_neighbors(X, 10), np.zeros((400, 400))
    widths = distances[:, -1] / 2
    np.put_along_axis(W, indices, np.exp(-(distances**2) / widths[:, None] / widths[indices]), 1)
    W, free = (W + W.T) ** power, y < 0
    L = np.diag(W.sum(axis=1)) - W
    expected = np.linalg.solve(L[free][:, free], W[free] @ (y == 1))
    found = LabelSpreading(tol=1e-9).fit(X, y).label_distributions_
    np.testing.assert_allclose(found[free, 1], expected, atol=1e-6)


@every_method
def test_a_line_labelled_at_its_ends(method):
    y = np.r_[0, [-1] * 198, 1]
    model = LabelSpreading(method=method).fit(np.arange(200)[:, None], y)
    assert model.transduction_.tolist() == [0] * 100 + [1] * 100


@every_method
def test_rows_that_no_label_reaches(method):
    X = np.vstack([R(100, 2), R(30, 2) + 100])
    with pytest.warns(UserWarning, match="no label reaches 30 rows"):
        model = LabelSpreading(method=method).fit(X, np.r_[0, 1, [-1] * 128])
    assert model.unknown_.tolist() == [False] * 100 + [True] * 30
    assert (model.label_distributions_[100:] == 0.5).all()
    new = [[1e6, 1e6], [100, 100], [0, 0]]
    assert model.is_unknown(new).tolist() == [True, True, False]
    assert (model.predict_proba(new)[:2] == 0.5).all()


@every_method
def test_separate_moons_copies_and_text_labels(method):
    X, y = make_moons(400, noise=0.04, random_state=0)
    X, y = np.repeat(X, 12, axis=0), np.repeat(y, 12)
    names = np.array(["up", "down", -1], dtype=object)
    model = LabelSpreading(method=method).fit(sparse.csr_array(X), names[few_labels(y, 1)])
    assert np.array_equal(model.transduction_, names[y])


@pytest.mark.parametrize("method", ["harmonic", "poisson"])
@pytest.mark.parametrize("noise", [0.45, 0.01], ids=["weak links", "no links"])
def test_a_graph_of_many_small_clumps_takes_few_steps(method, noise):
    clump = np.arange(7200) % 600
    X = R(600, 12)[clump] + noise * R(7200, 12, seed=1)
    y = np.where(np.arange(7200) < (20 if noise > 0.1 else 600), clump % 3, -1)
    model = LabelSpreading(method=method, max_iter=60).fit(X, y)
    assert model.certificate_.converged
    assert noise > 0.1 or np.array_equal(model.transduction_, clump % 3)


def test_an_unfinished_solve_warns():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        LabelSpreading(max_iter=2).fit(R(1200, 20), np.r_[0, 1, [-1] * 1198])


def test_labels_that_cannot_be_meant():
    with pytest.warns(UserWarning, match=r"-1 and \+1"):
        LabelSpreading().fit(R(20, 2), [-1, 1] * 10)
    with pytest.raises(InputError, match="no row has a label"):
        LabelSpreading().fit(R(20, 2), [-1] * 20)
