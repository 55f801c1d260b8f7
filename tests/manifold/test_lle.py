import numpy as np
import pytest
from scipy import linalg
from scipy.stats import spearmanr
from sklearn import manifold
from sklearn.datasets import make_s_curve, make_swiss_roll
from sklearn.exceptions import ConvergenceWarning

from manifit import InputError, LocallyLinearEmbedding, neighbor_graph
from tests.oracles import R

ROLL = make_swiss_roll(700, noise=0.05, random_state=0)[0]


@pytest.mark.parametrize("method", ["standard", "modified", "ltsa"])
@pytest.mark.parametrize("X", [ROLL, ROLL @ R(3, 20) + R(700, 20, seed=1) / 20], ids=["3", "20"])
def test_matches_scikit_learns_dense_solver(method, X):
    options = {"n_neighbors": 11, "n_components": 2, "method": method}
    ours = LocallyLinearEmbedding(**options).fit(X)
    theirs = manifold.LocallyLinearEmbedding(eigen_solver="dense", **options).fit(X)
    assert ours.reconstruction_error_ == pytest.approx(theirs.reconstruction_error_, rel=1e-4)
    np.testing.assert_allclose(np.abs(ours.embedding_.T @ theirs.embedding_), np.eye(2), atol=1e-4)
    signs = np.sign(np.diag(ours.embedding_.T @ theirs.embedding_))
    np.testing.assert_allclose(
        ours.transform(X + 0.01) * signs, theirs.transform(X + 0.01), atol=1e-5
    )


@pytest.mark.parametrize("method", ["modified", "hessian", "ltsa"])
def test_a_flat_sheet_is_recovered_up_to_an_affine_map(method):
    sheet = np.random.default_rng(0).random((600, 2))
    model = LocallyLinearEmbedding(n_neighbors=12, method=method).fit(sheet @ R(2, 5))
    angles = linalg.subspace_angles(model.embedding_, sheet - sheet.mean(axis=0))
    assert angles.max() < (1e-2 if method == "modified" else 1e-6)


def test_weights_rebuild_the_rows_and_the_map_is_their_bottom_spectrum():
    model = LocallyLinearEmbedding(n_neighbors=10, n_components=5).fit(ROLL)
    W = model.weights_.toarray()
    np.testing.assert_allclose(W.sum(axis=1), 1)
    assert np.abs(W @ ROLL - ROLL).mean() < 0.05
    singular = linalg.svdvals(np.eye(700) - W)[::-1]
    np.testing.assert_allclose(model.eigenvalues_, singular[1:6] ** 2, rtol=1e-7)


def test_groups_that_lean_only_on_each_other_do_not_collapse_the_map():
    X = np.vstack([ROLL, *(row + 0.3 + R(11, 3) / 100 for row in ROLL[:2])])
    with pytest.warns(UserWarning, match="1 group of rows lean"):
        model = LocallyLinearEmbedding(n_neighbors=10).fit(X)
    singular = linalg.svdvals(np.eye(722) - model.weights_.toarray())[::-1]
    np.testing.assert_allclose(model.eigenvalues_, singular[2:4] ** 2, rtol=1e-6)


def test_a_lattice_of_copies():
    X = np.random.default_rng(0).integers(0, 3, (300, 3))
    embedding = LocallyLinearEmbedding(n_neighbors=4).fit_transform(X)
    assert np.isfinite(embedding).all()
    assert len(np.unique(embedding.round(6), axis=0)) > 8


@pytest.mark.parametrize(("make", "noise"), [(make_swiss_roll, 0.2), (make_s_curve, 0.05)])
@pytest.mark.parametrize("n", [800, 1500, 2500])
def test_the_default_count_unrolls(make, noise, n):
    X, along = make(n, noise=noise, random_state=3)
    model = LocallyLinearEmbedding(random_state=0).fit(X)
    assert max(abs(spearmanr(axis, along).statistic) for axis in model.embedding_.T) > 0.98
    assert model.neighbor_scores_[model.n_neighbors_] == max(model.neighbor_scores_.values())


def test_the_choice_stays_within_the_graph_and_the_default_within_the_data():
    model = LocallyLinearEmbedding(n_neighbors="auto").fit(ROLL, graph=neighbor_graph(ROLL, 10))
    assert max(model.neighbor_scores_) == 10
    for count in (5, "auto"):
        assert LocallyLinearEmbedding(n_neighbors=count).fit(R(4, 3)).n_neighbors_ == 3


def test_an_unfinished_solve_warns():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        LocallyLinearEmbedding(n_neighbors=20, max_iter=1, random_state=0).fit(R(400, 8))


def test_too_few_neighbours_for_the_method():
    with pytest.raises(InputError, match="at least 6 neighbours for 2 components"):
        LocallyLinearEmbedding(n_neighbors=5, method="hessian").fit(ROLL)
