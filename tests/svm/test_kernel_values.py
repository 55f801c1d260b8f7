"""The short cuts to kernel values: quantised rows, symmetry, and rows computed on demand."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import manifit
from manifit import SVC
from manifit._runtime import short_products
from manifit._runtime.arrays import read_only
from manifit._svm import matrix, solver, tiles
from manifit._svm.kernels import Kernel
from manifit._svm.matrix import KernelMatrix, Submatrix
from manifit._svm.problems import classification
from manifit._svm.quantised import QuantisedColumns, product_errors
from tests.oracles import R
from tests.svm.objectives import kkt_violation
from tests.svm.test_kernel_machines import problem, scores


@pytest.fixture
def quantised(monkeypatch):
    """Make problems of a thousand rows quantise them, as larger ones do with AVX2."""
    monkeypatch.setattr(matrix, "_MAX_HELD_ROWS", 0)
    if not short_products.IS_FAST:
        monkeypatch.setattr(matrix, "short_products", type("Fast", (), {"IS_FAST": True}))


def awkward_rows(n, d):
    """Return rows of many lengths: one is zero, one has a single feature and two are opposite."""
    X = R(n, d) * np.exp(R(n, 1, seed=1) / 2)
    X[0], X[1], X[2], X[3] = 0, 9 * np.eye(d)[-1], 1, -1
    return X


@pytest.mark.parametrize("d", [131, 600])
def test_quantised_values_are_those_of_the_rounded_rows(d):
    X, rows = awkward_rows(301, d), np.arange(301)
    columns = QuantisedColumns(Kernel("rbf", 1 / d, 0, 0), X, rows, np.zeros(d))
    K, units = np.empty((301, columns.width), np.float32), columns.units[:301]
    columns.write(X, rows, K, rows)
    words, *_ = columns._quantised(X, rows)
    rounded = words.view(np.int16)[:, :d] * units[:, None].astype(float)
    assert (abs(rounded - X) <= 0.51 * units[:, None]).all()
    np.testing.assert_allclose(K[:, :301], rbf_kernel(rounded, gamma=1 / d), atol=1e-5)
    beta = 100 * R(301, seed=2)
    f = rbf_kernel(X, gamma=1 / d) @ beta
    assert (abs(K[:, :301] @ beta - f) < 4 * product_errors(1 / d, units, beta, f)).all()


@pytest.mark.usefixtures("quantised")
@pytest.mark.parametrize(
    "options",
    [
        {"C": 10},
        {"tol": 1e-8},
        {"C": 10, "cache_size": 1},  # There is no room for the last round's float64 matrix.
        {"C": 1e5, "gamma": 1e-5},  # Quantising is too coarse.
    ],
    ids=str,
)
def test_the_certificate_is_the_true_violation_with_quantised_rows(options):
    X, y = problem("SVC", 1000, 131)
    X[:, 8:] /= 20
    X[:150] = X[0]  # The errors of copies add up.
    model = SVC(**options).fit(X, y)
    K = np.exp(-model._gamma * cdist(X, X, "sqeuclidean"))
    violation = kkt_violation(model, K, y)
    assert violation <= model.tol
    assert model.certificate_.value == pytest.approx(violation, abs=min(model.tol, 1e-6))


@pytest.mark.usefixtures("quantised")
@pytest.mark.parametrize("name", ["NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_every_machine_agrees_with_libsvm_with_quantised_rows(name):
    X, y = problem(name, 700, 130)
    ours, peer = getattr(manifit, name)().fit(X, y), getattr(svm, name)(tol=1e-6).fit(X, y)
    assert ours.certificate_.converged
    np.testing.assert_allclose(scores(ours, X[:100]), scores(peer, X[:100]), atol=5e-3)


@pytest.mark.usefixtures("quantised")
@pytest.mark.parametrize("options", [{}, {"cache_size": 3, "tol": 1e-7}], ids=str)
def test_pairs_that_share_a_cache_give_the_same_bits_on_any_threads(options):
    y = np.arange(1650) % 5
    X, options = (
        R(1650, 130) + R(5, 130, seed=1)[y] / 2,
        options | {"decision_function_shape": "ovo"},
    )
    one, three = (SVC(n_jobs=n, **options).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(one.dual_coef_, three.dual_coef_)
    expected = svm.SVC(**options).fit(X, y).decision_function(X[:50])
    np.testing.assert_allclose(one.decision_function(X[:50]), expected, atol=5e-3)


def test_symmetry_changes_no_value():
    X, rows = R(900, 140), np.arange(900)
    whole, K = KernelMatrix(Kernel("rbf", 0.01, 0, 0), X, [rows], 1), rbf_kernel(X, gamma=0.01)
    np.testing.assert_allclose(whole.among(rows, np.float64)[:, :900], K, atol=1e-13)
    beta, positions = R(900, seed=1) * (rows % 5 > 0), rows[rows % 7 > 0]
    found = Submatrix(whole, (0,)).float64_product(beta, positions)
    np.testing.assert_allclose(found, (K @ beta)[positions], atol=1e-11)


@pytest.mark.parametrize("kind", ["linear", "poly", "rbf", "laplacian"])
def test_rows_on_demand_are_right_and_few(kind):
    signs = np.repeat([1.0, -1.0], 400)
    X, groups = R(800, 5) + signs[:, None], np.split(np.arange(800), 2)
    submatrix = KernelMatrix(Kernel(kind, 0.2, 1, 3), X, groups, 100).of_pair((0, 1))
    solution = solver.solve(submatrix, classification(signs, np.ones(800), 0.1), 1e-3)
    K = pairwise_kernels(X, metric=kind, filter_params=True, gamma=0.2, coef0=1)
    _, values, slots = submatrix.held
    assert np.count_nonzero(solution.coef) <= np.count_nonzero(slots >= 0) < 400
    np.testing.assert_allclose(values[slots[slots >= 0], :800], K[slots >= 0], 1e-5, 1e-4)


@pytest.mark.parametrize("d", [4, 12])
def test_lengths_do_not_depend_on_where_arrays_lie_in_memory(d):
    X, memory, lengths = read_only(R(30, d)), R(500, seed=1), np.empty((2, 30, 1))
    for row in range(30):
        for start, out in zip((d, 400), lengths, strict=True):
            source = X, np.array([row]), memory[:d]
            tiles.gather(source, memory[None, start : start + d], out[row])
    np.testing.assert_array_equal(*lengths)
