import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import kneighbors_graph

from manifit import InputError, neighbor_graph
from manifit._graph.identity import row_hashes
from manifit._graph.neighborhoods import Neighborhoods
from manifit._graph.neighbors import nearest
from manifit._graph.reference import positions_of
from tests.oracles import R, brute_neighbors, overlap

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("seed", range(10))
def test_exact_search_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    n, d = [2, 33, 500, 2500, 3000][seed % 5], rng.integers(1, 25)
    X = (R(n, d, seed=seed) + 4 * rng.integers(0, 3, (n, 1))).astype(["f", "d"][seed % 2])
    k = rng.integers(1, min(n, 200))
    graph = neighbor_graph(X, k, method="exact")
    indices, distances = brute_neighbors(X, k)
    np.testing.assert_allclose(graph.distances, distances, rtol=1e-6)
    assert overlap(graph.indices, indices) > 0.9999
    assert (np.diff(graph.distances) >= 0).all()
    assert graph.recall == 1


@pytest.mark.parametrize("method", ["exact", "approximate"])
def test_a_large_index_finds_what_a_tree_finds(method):
    X = make_blobs(150_000, 6, centers=30, random_state=0)[0].astype("f")
    graph = neighbor_graph(X, 10, method=method, random_state=0)
    true = overlap(graph.indices[::100], KDTree(X).query(X[::100], 11)[1][:, 1:])
    assert true > (0.9999 if method == "exact" else 0.95)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.coo_array])
def test_metrics_on_dense_and_sparse_rows(metric, form):
    X = R(300, 90) * (R(300, 90, seed=1) > 0.5)
    graph = neighbor_graph(form(X), 7, metric=metric)
    indices, distances = brute_neighbors(X, 7, metric)
    assert np.array_equal(graph.indices, indices)
    np.testing.assert_allclose(graph.distances, distances)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_zero_row_is_at_cosine_distance_one(form):
    X = np.vstack([np.zeros(70), R(9, 70)])
    expected = np.sort(cosine_distances(X), axis=1)[:, 1:]
    np.testing.assert_allclose(neighbor_graph(form(X), metric="cosine").distances, expected)


def test_precomputed_dense_and_sparse_distances():
    X = R(80, 3)
    indices, distances = brute_neighbors(X, 6)
    with_self = kneighbors_graph(X, 7, mode="distance", include_self=True)
    for D, k in ((cdist(X, X), 6), (kneighbors_graph(X, 9, mode="distance"), 6), (with_self, None)):
        graph = neighbor_graph(D, k, metric="precomputed")
        assert np.array_equal(graph.indices, indices)
        np.testing.assert_allclose(graph.distances, distances)


@pytest.mark.parametrize(
    "X",
    [
        make_blobs(9000, 12, centers=25, cluster_std=np.geomspace(0.05, 5, 25), random_state=0)[0],
        R(9000, 12),
        RNG.standard_t(2, size=(9000, 8)),
    ],
    ids=["uneven clusters", "no clusters", "heavy tails"],
)
@pytest.mark.parametrize("k", [5, 40])
def test_approximate_search_meets_and_reports_its_recall(X, k):
    graph = neighbor_graph(X.astype("f"), k, method="approximate", random_state=0)
    true = overlap(graph.indices, KDTree(X).query(X, k + 1)[1][:, 1:])
    assert 0.95 <= true < 1
    assert graph.recall == pytest.approx(true, abs=0.015)
    kept = np.linalg.norm(X[:, None] - X[graph.indices], axis=2)
    np.testing.assert_allclose(graph.distances, kept, rtol=1e-4)


@pytest.mark.parametrize(("rank", "dtype"), [(8, "f"), (8, "d"), (400, "f")])
def test_wide_rows_keep_the_promised_recall_whether_or_not_sketches_suit_them(rank, dtype):
    rows = R(9000, rank) @ R(rank, 400, seed=1) + 0.5 * R(9000, 400, seed=2) + 100
    X, new = np.split(rows.astype(dtype), 2)
    for queries in (None, new):
        found = nearest(X, queries, 6, "euclidean", np.random.default_rng(0), method="approximate")
        distances = cdist((X if queries is None else new)[:400], X)
        if queries is None:
            np.fill_diagonal(distances, np.inf)
        true = overlap(found.indices[:400], distances.argsort(axis=1)[:, :6])
        assert true >= 0.95
        assert found.recall == pytest.approx(true, abs=0.02)
        kept = np.take_along_axis(distances, found.indices[:400], axis=1)
        np.testing.assert_allclose(found.distances[:400], kept, rtol=1e-5)
        assert (np.diff(found.distances) >= 0).all()


@pytest.mark.parametrize("method", ["exact", "approximate"])
def test_new_rows_are_searched_too(method):
    X, queries = R(5000, 6), R(700, 6, seed=1) * 1.5
    found = nearest(X, queries, 8, "euclidean", RNG, method=method)
    promised = 1 if method == "exact" else 0.95
    assert overlap(found.indices, KDTree(X).query(queries, 8)[1]) >= promised


@pytest.mark.parametrize(("scale", "offset"), [(1e-150, 0), (1e150, 0), (1, 1e9)])
def test_scale_and_far_clusters_cost_no_accuracy(scale, offset):
    X = R(2400, 5) + offset * (np.arange(2400) % 2)[:, None]
    graph = neighbor_graph(X * scale, 5)
    assert overlap(graph.indices, brute_neighbors(X, 5)[0]) == 1


@pytest.mark.parametrize(("dtype", "huge"), [("f", -3.4e38), ("d", 1e99), ("d", 1e300)])
@pytest.mark.parametrize(("n", "columns", "every"), [(9, 1, 9), (300, 4, 100), (2100, 20, 3)])
def test_a_huge_value_that_marks_no_data_costs_no_accuracy(dtype, huge, n, columns, every):
    X = (R(n, columns) / 100).astype(dtype)
    X[::every, 0], X[1, -1], X[5] = huge, huge / 1e30, X[4]
    for queries in (None, X[:40] * X.dtype.type(0.5)):
        found = nearest(X, queries, 8, "euclidean", np.random.default_rng(0))
        differences = (X if queries is None else queries)[:40, None].astype("d") - X
        true = np.hypot.reduce(differences, axis=2, initial=0)
        if queries is None:
            np.fill_diagonal(true, np.inf)
        np.testing.assert_allclose(found.distances[:40], np.sort(true)[:, :8], rtol=1e-6)
        kept = np.take_along_axis(true, found.indices[:40], axis=1)
        np.testing.assert_allclose(found.distances[:40], kept, rtol=1e-6)


def test_copies_are_neighbours_but_no_row_is_its_own():
    graph = neighbor_graph(np.ones((2500, 2)), 4)
    assert not graph.distances.any()
    assert (graph.indices != np.arange(2500)[:, None]).all()


def test_a_graph_with_copies_collapses_to_the_graph_of_distinct_rows():
    base = R(60, 3)
    X = base[np.r_[np.arange(60), [3] * 30, 7, 9]]
    found = Neighborhoods(X, neighbor_graph(X, 8), None, RNG).take(6)
    assert np.array_equal(found.indices, brute_neighbors(base, 6)[0])


def test_row_hashes_depend_on_values_alone_and_never_change():
    X = np.array([[1.5, 0, -2], [1.5, -0.0, -2], [0, 1.5, -2]])
    hashes = row_hashes(X)
    assert hashes[0] == hashes[1] != hashes[2]
    assert np.array_equal(hashes, row_hashes(sparse.csr_array(X.astype("f"))))
    assert hashes[0] == 10615711251003019968


def test_a_row_is_looked_up_at_its_first_copy():
    X = R(500, 3)
    fitted = row_hashes(X[np.r_[:400, 7, 9]])
    assert np.array_equal(positions_of(X[::-1], fitted), np.r_[:400, [-1] * 100][::-1])
    assert np.array_equal(positions_of(X[499:], fitted), [-1])


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (R(5, 2), {"n_neighbors": 5}, "only 5 rows; use 4 or fewer"),
        (R(5, 2), {"n_neighbors": 0}, "at least 1"),
        (R(5, 2), {"metric": "cosin"}, "'cosin' cannot be used"),
        (-np.eye(3), {"metric": "hellinger"}, "row 0 holds -1"),
        (R(5, 2), {"metric": "precomputed"}, "square"),
        (-np.eye(3)[::-1], {"metric": "precomputed"}, "row 0 to row 2 is -1"),
        (sparse.eye_array(3, k=1), {"metric": "precomputed"}, "row 2 no neighbour"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(InputError, match=message):
        neighbor_graph(X, **options)


def plain_distances(A, B, metric):
    if metric == "hellinger":
        return cdist(*(np.sqrt(X / X.sum(axis=1, keepdims=True)) for X in (A, B))) / np.sqrt(2)
    if metric in ("jaccard", "dice"):
        return cdist(A > 0, B > 0, metric)
    return cdist(A, B, {"linf": "chebyshev", "taxicab": "cityblock"}.get(metric, metric))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "metric", ["hellinger", "jaccard", "dice", "correlation", "hamming", "linf", "taxicab"]
)
def test_the_metrics_of_umap_learn(metric, form):
    X, new = np.split(np.random.default_rng(0).poisson(0.4, (130, 80)).astype(float), [120])
    expected = np.sort(plain_distances(X, X, metric))[:, 1:8]
    np.testing.assert_allclose(neighbor_graph(form(X), 7, metric=metric).distances, expected)
    found = nearest(form(X), new, 7, metric, RNG).distances
    np.testing.assert_allclose(found, np.sort(plain_distances(new, X, metric))[:, :7])
