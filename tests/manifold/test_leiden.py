"""Leiden's clusters, against the definition of modularity and data of known structure."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from manifit import InputError, Leiden, neighbor_graph
from manifit._manifold.clusters.leiden import leiden
from manifit._manifold.clusters.separation import Borders
from tests.oracles import R


def edges_of(X, k=15):
    chosen = kneighbors_graph(X, k).toarray()
    return np.maximum(chosen, chosen.T)


def modularity(W, labels, resolution=1.0):
    expected = np.outer(W.sum(axis=1), W.sum(axis=1)) / W.sum()
    return ((W - resolution * expected) * np.equal.outer(labels, labels)).sum() / W.sum()


@pytest.mark.parametrize("resolution", [0.2, 1, 5])
@pytest.mark.parametrize("seed", range(4))
def test_clusters_are_connected_and_have_the_stated_modularity(seed, resolution):
    X = R(400, 2 + seed, seed=seed)
    model, W = Leiden(resolution, n_neighbors=6, random_state=seed).fit(X), edges_of(X, 6)
    assert model.modularity_ == pytest.approx(modularity(W, model.labels_, resolution))
    within = W * np.equal.outer(model.labels_, model.labels_)
    assert connected_components(within)[0] == model.labels_.max() + 1
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_on_a_tiny_graph_it_comes_near_the_best_of_all_partitions(seed):
    W = edges_of(R(9, 2, seed=seed), 2)
    best = max(modularity(W, (0, *rest)) for rest in product(range(3), repeat=8))
    assert leiden(sparse.csr_array(W), 1.0, np.random.default_rng(0))[1] > best - 0.02


def test_a_ring_of_cliques_falls_into_its_cliques():
    W = np.kron(np.eye(12), 1 - np.eye(6))
    ends = 6 * np.arange(12), (6 * np.arange(12) + 7) % 72
    W[ends], W[ends[::-1]] = 1, 1
    labels = leiden(sparse.csr_array(W), 1.0, np.random.default_rng(0))[0]
    assert adjusted_rand_score(labels, np.arange(72) // 6) == 1


def test_digits_and_new_digits(digits):
    X, y = digits
    model = Leiden(random_state=0).fit(X[::2])
    assert adjusted_rand_score(y[::2], model.labels_) > 0.8
    assert adjusted_rand_score(y[1::2], model.predict(X[1::2])) > 0.8
    assert np.array_equal(model.predict(X[::2]), model.labels_)


@pytest.mark.parametrize("rows", [300, 3000])
@pytest.mark.parametrize("seed", range(3))
def test_pieces_of_a_continuum_are_flagged_and_blobs_are_not(rows, seed):
    sheet = np.random.default_rng(seed).random((rows, 2))
    for X in (sheet, R(rows, 2, seed=seed) * [10, 1], R(rows, 10, seed=seed) * [10, *[1] * 9]):
        assert not Leiden(random_state=0).fit(X).distinct_.any()
    X, y = make_blobs(rows, 10, centers=5, random_state=seed)
    model = Leiden(random_state=0).fit(X)
    assert model.distinct_.all()
    assert adjusted_rand_score(y, model.labels_) == 1


def test_one_seed_gives_one_answer_on_any_threads_and_with_a_given_graph():
    X = R(3000, 4)
    one, two = (Leiden(random_state=0, n_jobs=n).fit_predict(X) for n in (1, 2))
    assert np.array_equal(one, two)
    assert np.array_equal(one, Leiden(random_state=0).fit(X, graph=neighbor_graph(X)).labels_)


def test_equal_rows_share_a_cluster():
    labels = Leiden(n_neighbors=4).fit_predict(np.repeat(R(40, 5), 3, axis=0))
    assert not np.ptp(labels.reshape(40, 3), axis=1).any()
    with pytest.warns(UserWarning, match="all rows are equal"):
        assert not Leiden().fit(np.ones((9, 2))).predict(R(3, 2)).any()


def test_a_resolution_of_zero_gives_one_cluster_and_less_is_refused():
    model = Leiden(0).fit(R(200, 3))
    assert model.distinct_.tolist() == [False]
    with pytest.raises(InputError, match="resolution"):
        Leiden(-1).fit(R(20, 3))


def test_one_central_row_does_not_join_the_clusters():
    X = make_blobs(400, 50, centers=4, cluster_std=4, random_state=0)[0]
    assert Leiden(random_state=0).fit(np.vstack([X, X.mean(axis=0)])).distinct_.all()


@pytest.mark.parametrize("rows", [5, 10, 14])
def test_two_small_groups_stand_apart(rows):
    X = np.vstack([R(rows, 6), R(rows, 6, seed=1) + 10])
    assert Leiden(random_state=0).fit(X).distinct_.tolist() == [True, True]


@pytest.mark.parametrize(("rows", "copies"), [(2, 50), (5, 100), (8, 20), (20, 30)])
@pytest.mark.parametrize("n_neighbors", [None, 15])
def test_a_few_rows_with_many_copies_are_a_cluster_each(rows, copies, n_neighbors):
    X, y = np.tile(R(rows, 4), (copies, 1)), np.tile(np.arange(rows), copies)
    model = Leiden(n_neighbors=n_neighbors, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert model.distinct_.all()
    assert np.array_equal(model.predict(X + 1e-3), model.labels_)


@pytest.mark.parametrize(("cloud", "copies"), [(300, 300), (3000, 300), (3000, 20)])
def test_equal_rows_far_from_a_cloud_stand_apart(cloud, copies):
    X = np.vstack([R(cloud, 5), np.full((copies, 5), 30.0)])
    model = Leiden(random_state=0).fit(X)
    own = model.labels_[-1]
    assert own not in model.labels_[:cloud]
    assert model.distinct_[own]
    assert model.predict(X[-1:] + 0.1) == own
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()


@pytest.mark.parametrize("cloud", [0, 3000])
def test_far_rows_with_unequal_copies_stay_apart_from_each_other(cloud):
    y = np.repeat(np.arange(4), [1000, 100, 30, 20])
    labels = Leiden(random_state=0).fit_predict(np.vstack([30 + 9 * R(4, 5)[y], R(cloud, 5)]))
    assert adjusted_rand_score(y, labels[: len(y)]) == 1


@pytest.mark.parametrize("spoil", [np.round, lambda X: np.repeat(X[:600], 3, axis=0)])
def test_copies_do_not_shatter_blobs(spoil):
    X = spoil(make_blobs(6000, 3, centers=20 * np.eye(3), random_state=0)[0])
    labels = Leiden(0.2, random_state=0).fit(X).labels_
    assert adjusted_rand_score(X.argmax(axis=1), labels) == 1


def test_islands_with_stray_rows_and_gaps_of_their_own_stand_apart(digits):
    X, y = digits
    model = Leiden(random_state=0).fit(X)
    for digit in (0, 2, 4, 6, 7):
        assert model.distinct_[np.bincount(model.labels_[y == digit]).argmax()]


def test_separation_compares_the_closest_border_with_the_widest_cut():
    """Three runs of a path, whose edges weigh 1, 8, 2 | 2 | 4, 4 | 1 | 5."""
    weights = [1, 8, 2, 2, 4, 4, 1, 5]
    W = sparse.csr_array(np.diag(weights, 1) + np.diag(weights, -1), dtype=float)
    found = Borders.of(W, np.repeat([0, 1, 2], [4, 3, 2])).separation()
    assert found == pytest.approx([1 - 2 / 8, 1 - 2 / 4, 1 - 1 / 5])
