import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.manifold import trustworthiness

from manifit import InputError, map_quality, neighbor_graph
from manifit._manifold import quality as scoring
from tests.oracles import R, recall

X = R(300, 6)
Y = X[:, :2] + R(300, 2, seed=1) / 5


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X, {}),
        (X * 1e-100 + 1e-95, {}),
        (sparse.csr_array(X), {}),
        (cdist(X, X), {"metric": "precomputed"}),
        (X, {"graph": neighbor_graph(X)}),
    ],
)
def test_matches_the_definitions(data, options):
    quality = map_quality(data, Y, n_neighbors=7, **options)
    assert quality.recall == pytest.approx(recall(X, Y, 7))
    assert quality.trustworthiness == pytest.approx(trustworthiness(X, Y, n_neighbors=7))
    assert quality.continuity == pytest.approx(trustworthiness(Y, X, n_neighbors=7))
    assert quality.distance_correlation == pytest.approx(spearmanr(pdist(X), pdist(Y)).statistic)


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_ranks_from_a_sample_of_candidates_are_near_the_exact_ones(form, monkeypatch):
    rows = R(3000, 6)
    points = rows[:, :2] + R(3000, 2, seed=1) / 5
    data = {"dense": rows, "sparse": sparse.csr_array(rows), "precomputed": cdist(rows, rows)}[form]
    metric = "precomputed" if form == "precomputed" else "euclidean"
    monkeypatch.setattr(scoring, "_MOST_CANDIDATES", 1500)
    exact, sampled = (map_quality(data, points, metric=metric, max_rows=m) for m in (None, 400))
    scored = ~np.isnan(sampled.row_trustworthiness)
    for name in ("row_trustworthiness", "row_continuity"):
        errors = (getattr(sampled, name) - getattr(exact, name))[scored]
        assert 0 < abs(errors).max() < 0.03
        assert abs(errors.mean()) < 0.005  # All the rows share one sample, and so its error.


def test_cosine():
    expected = trustworthiness(X, Y, n_neighbors=10, metric="cosine")
    assert map_quality(X, Y, metric="cosine").trustworthiness == pytest.approx(expected)


def test_a_misplaced_row_scores_worst():
    moved = Y.copy()
    moved[Y[:, 0].argmax()] *= -1
    quality = map_quality(Y, moved)
    for scores in (quality.row_recall, quality.row_trustworthiness, quality.row_continuity):
        assert scores.argmin() == Y[:, 0].argmax()


def test_tied_distances_cost_nothing():
    lattice = np.random.default_rng(0).integers(0, 9, (400, 2)) / 10
    quality = map_quality(lattice, lattice[:, ::-1] * 3)
    assert (quality.trustworthiness, quality.continuity) == (1, 1)


def test_large_data_is_sampled_in_little_memory():
    large = R(30_000, 3)
    map_quality(X, Y)  # compiles
    tracemalloc.start()
    quality = map_quality(large, R(30_000, 2, seed=1), max_rows=1500, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert np.isfinite(quality.row_continuity).sum() == 1500
    assert quality.trustworthiness == pytest.approx(0.5, abs=0.02)


def test_bad_input():
    with pytest.raises(InputError, match="300 rows but the embedding has 299"):
        map_quality(X, Y[1:])
    with pytest.raises(InputError, match="at most 149"):
        map_quality(X, Y, n_neighbors=150)


def in_many_columns(points, form):
    """Return the points of a plane in 150 columns, so that they are a perfect map of the result."""
    return form((points @ np.linalg.qr(R(150, 2, seed=5))[0].T).astype(np.float32))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("copies", [5, 25])
def test_a_perfect_map_of_wide_rows_with_copies_keeps_their_neighbours(copies, form):
    points = np.repeat(R(400 // copies, 2), copies, axis=0)
    assert scoring.quality_of_wide_rows(in_many_columns(points, form), points, 0).recall > 0.99


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_perfect_map_of_wide_float32_clusters_that_lie_far_apart_scores_1(form):
    points = R(400, 2) + 3000 * np.sign(R(400, 1, seed=2))
    found = scoring.quality_of_wide_rows(in_many_columns(points, form), points, 0)
    assert min(found.recall, found.trustworthiness, found.continuity) > 0.999


def test_wide_sparse_rows_with_no_value_are_scored():
    assert (
        scoring.quality_of_wide_rows(sparse.csr_array((50, 200)), np.zeros((50, 2)), 0).recall == 1
    )


def test_a_perfect_map_of_sparse_rows_with_many_copies_keeps_their_neighbours():
    points = np.repeat(R(40, 2), 25, axis=0)
    X = sparse.hstack([sparse.csr_array(points), sparse.csr_array((1000, 3000))], format="csr")
    assert map_quality(X, points).recall == 1
