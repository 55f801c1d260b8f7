import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve
from sklearn.neighbors import kneighbors_graph

from manifit import LaplacianEigenmaps
from manifit._graph.multigrid import approximate_inverse
from manifit._graph.multiplier import PackedMatrix, multiplier
from manifit._graph.structure import levels, normalised
from manifit._optim.conjugate_gradient import conjugate_gradient
from tests.oracles import R


@pytest.mark.parametrize("vectors", [1, 4, 7, 13, 30])
def test_products_match_scipy(vectors):
    A, block = sparse.random_array((900, 700), density=0.5, rng=0).tocsr(), R(vectors, 700)
    np.testing.assert_allclose(multiplier(A)(block), block @ A.T, atol=1e-12)


def test_a_packed_product_adds_its_other_terms():
    A, x, plus = (
        sparse.random_array((90, 90), density=0.2, rng=0).tocsr(),
        R(90, 8),
        R(90, 8, seed=1),
    )
    expected = -2 * (A @ x) + 3 * x + plus
    np.testing.assert_allclose(PackedMatrix(A)(x, plus, -2, 3, plus=plus), expected, atol=1e-12)


def neighbor_weights(rows, columns):
    edges = sparse.csr_array(kneighbors_graph(R(rows, columns), 8))
    return sparse.csr_array(edges + edges.T)


def test_levels_count_the_hops_from_one_row():
    hops = levels(graph := neighbor_weights(500, 2))
    expected = csgraph.shortest_path(graph, unweighted=True, indices=hops.argmin())
    np.testing.assert_array_equal(hops, expected)


@pytest.mark.parametrize("is_wide", [False, True])
def test_either_grouping_solves_a_laplacian_in_few_steps(is_wide):
    W, b = neighbor_weights(3000, 3), R(2, 3000) / 55
    roots = np.sqrt(W.sum(axis=1))
    A = sparse.csr_array(1.0001 * sparse.eye_array(3000) - normalised(W, roots))
    inverse = approximate_inverse(A, roots, is_wide)
    x, steps = conjugate_gradient(multiplier(A), b, inverse, 1e-9, 500)
    np.testing.assert_allclose(x.T, spsolve(A.tocsc(), b.T), atol=1e-5)
    assert steps < conjugate_gradient(multiplier(A), b, lambda r: r, 1e-9, 500)[1] / 3


def test_a_long_cycle_gives_its_double_eigenvalues_in_few_steps():
    n = 20_000
    ring = sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n)
    model = LaplacianEigenmaps(4, affinity="precomputed", random_state=0).fit(ring + ring.T)
    expected = 1 - np.cos(2 * np.pi * np.array([1, 1, 2, 2]) / n)
    np.testing.assert_allclose(model.eigenvalues_, expected, rtol=1e-6)
    assert model.n_iter_ < 50


def test_a_star_is_one_group_and_keeps_out_the_constant_vector():
    n = 3000
    spokes = sparse.coo_array((np.ones(n - 1), (np.zeros(n - 1, int), np.arange(1, n))), (n, n))
    model = LaplacianEigenmaps(affinity="precomputed", random_state=0).fit(spokes + spokes.T)
    np.testing.assert_allclose(model.eigenvalues_, 1)
