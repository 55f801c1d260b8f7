import numpy as np
import pytest
from scipy import sparse

from manifit import LaplacianEigenmaps
from manifit._graph.multiplier import multiplier
from tests.oracles import R


@pytest.mark.parametrize("vectors", [1, 4, 7])
def test_products_match_scipy(vectors):
    A, block = sparse.random_array((900, 700), density=0.5, rng=0).tocsr(), R(vectors, 700)
    np.testing.assert_allclose(multiplier(A)(block), block @ A.T, atol=1e-12)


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
