import numpy as np
import pytest
from scipy import linalg, sparse
from sklearn.datasets import make_swiss_roll

from manifit import InputError, LaplacianEigenmaps
from tests.oracles import R, brute_neighbors


def path(n):
    return (sparse.eye_array(n, k=1) + sparse.eye_array(n, k=-1)).tolil()


@pytest.mark.parametrize("n", [6, 3000])
def test_the_spectrum_of_a_path(n):
    model = LaplacianEigenmaps(3, affinity="precomputed").fit(path(n))
    angles = np.pi * np.arange(1, 4) / (n - 1)
    np.testing.assert_allclose(model.eigenvalues_, 1 - np.cos(angles), rtol=1e-8)
    expected = np.cos(np.outer(np.arange(n), angles)) / np.sqrt(n - 1)
    np.testing.assert_allclose(model.embedding_ * np.sign(model.embedding_[0]), expected, atol=1e-7)


def test_a_cycle_has_double_eigenvalues_and_maps_to_a_circle():
    W = path(500)
    W[0, -1] = W[-1, 0] = 1
    model = LaplacianEigenmaps(4, affinity="precomputed").fit(W)
    np.testing.assert_allclose(model.eigenvalues_, 1 - np.cos(np.array([2, 2, 4, 4]) * np.pi / 500))
    np.testing.assert_allclose(np.hypot(*model.embedding_[:, :2].T), 500**-0.5, rtol=1e-6)


@pytest.mark.parametrize("affinity", ["connectivity", "heat", "self-tuning"])
@pytest.mark.parametrize(
    "X",
    [*(make_swiss_roll(n, random_state=0)[0] for n in (600, 2100)), R(2100, 20) * range(20, 40)],
    ids=["factored", "thin", "wide"],
)
def test_matches_a_dense_solver(affinity, X):
    indices, d = brute_neighbors(X, 15)
    squares = {"heat": np.median(d) ** 2, "self-tuning": d[:, -1:] * d[indices, -1] / 4}
    W = np.zeros((len(X), len(X)))
    np.put_along_axis(W, indices, np.exp(-(d**2) / squares.get(affinity, np.inf)), axis=1)
    W = (W + W.T) / 2
    D = np.diag(W.sum(axis=1))
    values, vectors = linalg.eigh(D - W, D, subset_by_index=(1, 3))
    model = LaplacianEigenmaps(3, affinity=affinity).fit(X)
    assert model.n_iter_ < 80  # Multigrid did not need the factorisation's help.
    np.testing.assert_allclose(model.eigenvalues_, values, rtol=1e-7)
    np.testing.assert_allclose(np.abs(model.embedding_.T @ D @ vectors), np.eye(3), atol=1e-3)
    # Nyström's formula, given a fitted row's own weights, returns its position.
    given = LaplacianEigenmaps(3, affinity="precomputed").fit(W)
    np.testing.assert_allclose(given.transform(2 * W), given.embedding_, atol=1e-5)


def test_a_far_row_and_a_lone_vertex_stay_finite():
    X = np.vstack([R(200, 3), [1e6, 0, 0]])
    embedding = LaplacianEigenmaps(affinity="heat").fit_transform(X)
    assert np.abs(embedding[-1]).max() < 1.5 * np.abs(embedding[:-1]).max()
    with pytest.warns(UserWarning, match="3 pieces, of 9, 2, 1"):
        found = LaplacianEigenmaps(affinity="precomputed").fit_transform(
            sparse.block_diag([[[0]], path(9), path(2)])
        )
    assert len(np.unique(found, axis=0)) == 12


@pytest.mark.parametrize(
    ("W", "message"),
    [
        (np.ones((3, 4)), "square"),
        (-path(4), "row 0 and row 1 is -1; .* clip or shift"),
        (np.triu(np.ones((4, 4))), r"\[0, 1\] is 1 but \[1, 0\] is 0; pass \(W \+ W.T\) / 2"),
    ],
)
def test_bad_weights(W, message):
    with pytest.raises(InputError, match=message):
        LaplacianEigenmaps(affinity="precomputed").fit(W)
