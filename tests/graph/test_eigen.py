import numpy as np
import pytest

from manifit._graph.eigen import largest_eigenpairs
from tests.oracles import R


@pytest.mark.parametrize(
    "spectrum",
    [
        np.linspace(1, -1, 300),
        np.r_[5, 5, 5, 4, np.linspace(3, 0, 296)],
        np.r_[2, 1, np.zeros(298)],
    ],
    ids=["crowded", "repeated", "low rank"],
)
def test_lanczos_finds_a_known_spectrum(spectrum):
    Q = np.linalg.qr(R(300, 300))[0]
    A = Q * spectrum @ Q.T
    values, vectors, _ = largest_eigenpairs(lambda block: block @ A, R(3, 300, seed=1), 4, 1e-10)
    np.testing.assert_allclose(values, spectrum[:4], atol=1e-9)
    np.testing.assert_allclose(vectors @ A, values[:, None] * vectors, atol=1e-9)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(4), atol=1e-10)
