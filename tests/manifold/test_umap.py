"""UMAP, against its published definitions and a plain descent."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.datasets import make_blobs, make_swiss_roll
from sklearn.manifold import trustworthiness
from sklearn.metrics import silhouette_score
from sklearn.neighbors import kneighbors_graph

from manifit import UMAP, InputError, map_quality, neighbor_graph
from manifit._manifold.umap import layout
from manifit._manifold.umap.curve import curve_for, power
from tests.oracles import R


def plain_graph(X, k, union_share):
    D = cdist(X, X)
    A = np.zeros(D.shape)
    for i, nearest in enumerate(D.argsort(axis=1)[:, 1:k]):
        excess = D[i, nearest] - D[i, nearest[0]]
        sigma = brentq(lambda s, e=excess: np.exp(-e / s).sum() - np.log2(k), 1e-9, 1e3)
        A[i, nearest] = np.exp(-excess / sigma)
    return union_share * (A + A.T - A * A.T) + (1 - union_share) * A * A.T


def objective(W, Y, a, b, negatives=5):
    """Return the loss whose gradient the samples estimate. An edge repels only its first end."""
    q = (1 / (1 + a * cdist(Y, Y) ** (2 * b))).clip(max=1 - 1e-3)
    return -(W * np.log(q)).sum() - negatives / 2 * W.sum(axis=1) @ np.log(1 - q).mean(axis=1)


def plain_descent(W, Y, a, b, epochs=300):
    """Follow the expected gradient over all the pairs."""
    for epoch in range(epochs):
        offsets, squares = Y[:, None] - Y, cdist(Y, Y, "sqeuclidean") + 1e-20
        rise = a * squares**b
        pulls = (-2 * b * rise / (squares * (1 + rise)))[..., None] * offsets
        pushes = (2 * b / ((0.001 + squares) * (1 + rise)))[..., None] * offsets
        gradient = 2 * (W[..., None] * pulls.clip(-4, 4)).sum(axis=1)
        gradient += 5 * W.sum(axis=1)[:, None] * pushes.clip(-4, 4).mean(axis=1)
        Y = Y + 0.1 * (1 - epoch / epochs) * gradient
    return Y


def recall(X, **options):
    return map_quality(X, UMAP(random_state=0, **options).fit_transform(X)).recall


@pytest.mark.parametrize(("k", "union_share"), [(5, 1.0), (15, 1.0), (15, 0.3), (30, 0.0)])
def test_the_graph_is_the_published_one(k, union_share):
    X = R(120, 6, seed=k)
    found = UMAP(k, set_op_mix_ratio=union_share, n_epochs=0).fit(X).graph_
    np.testing.assert_allclose(found.toarray(), plain_graph(X, k, union_share), atol=1e-4)


def test_the_default_curve_has_the_constants_of_umap_learn():
    assert curve_for(0.1, 1.0) == pytest.approx((1.5769, 0.8951), abs=1e-3)


def test_the_fast_power_is_within_its_stated_error():
    for exponent in np.float32([0.5, 0.895, 1.9]):
        x = np.geomspace(1e-12, 1e12, 500, dtype=np.float32)
        found = [power(value, exponent) for value in x]
        np.testing.assert_allclose(found, x.astype(float) ** float(exponent), rtol=3e-3)


@pytest.mark.parametrize("seed", range(3))
def test_edges_are_drawn_in_proportion_to_their_weights(seed):
    W = sparse.random_array((50, 50), density=0.3, format="csr", rng=seed).power(3)
    starts, rows, chances, weights = layout._alias_tables(W, with_weights=True)
    np.testing.assert_array_equal(rows, layout._alias_tables(W)[1])
    owners, drawn = np.repeat(np.arange(50), np.diff(starts)), np.zeros((50, 50))
    np.add.at(drawn, (owners, rows[:, 0]), chances.clip(max=1))
    np.add.at(drawn, (owners, rows[:, 1]), 1 - chances.clip(max=1))
    np.testing.assert_allclose(weights, W.toarray()[owners[:, None], rows], rtol=1e-6)
    expected = W.toarray() / W.sum(axis=1)[:, None]
    np.testing.assert_allclose(drawn / np.diff(starts)[:, None], expected, atol=1e-5)


@pytest.mark.parametrize("region", [16_384, 80])
def test_the_descent_ends_as_low_as_a_plain_one(region, digits, monkeypatch):
    monkeypatch.setattr(layout, "_REGION", region)
    X, curve = digits[0][:200], curve_for(0.1, 1.0)
    start = UMAP(n_epochs=0, random_state=0).fit_transform(X)
    model = UMAP(random_state=0).fit(X)
    W = model.graph_.toarray()
    plain = objective(W, plain_descent(W, start, *curve), *curve)
    assert objective(W, model.embedding_, *curve) < 1.05 * plain


@pytest.mark.parametrize("init", ["spectral", "pca", "random"])
@pytest.mark.parametrize("axes", [1, 2, 5])
def test_digits_keep_their_neighbours(init, axes, digits):
    X = digits[0][:600]
    found = UMAP(n_components=axes, init=init, random_state=0).fit_transform(X)
    assert trustworthiness(X, found, n_neighbors=10) > (0.98 if axes > 1 else 0.93)


def test_a_large_roll_starts_unrolled():
    X, along = make_swiss_roll(8000, random_state=0)
    start = UMAP(n_epochs=0, random_state=0).fit_transform(X)
    assert abs(spearmanr(start[:, 0], along).statistic) > 0.99


def test_one_seed_gives_one_map_on_any_threads_and_with_a_given_graph():
    X = R(20_000, 3).astype(np.float32)  # more than one region
    one, *others = (UMAP(n_epochs=10, random_state=0, n_jobs=n).fit_transform(X) for n in (1, 2, 3))
    others.append(UMAP(n_epochs=10, random_state=0).fit_transform(X, graph=neighbor_graph(X)))
    assert all(np.array_equal(one, other) for other in others)


def test_labels_pull_the_classes_apart_even_if_some_are_missing():
    X, y = make_blobs(400, 5, centers=2, cluster_std=6, random_state=0)
    partly = np.where(np.arange(400) % 4, y, -1)
    plain, partial, full = (
        silhouette_score(UMAP(random_state=0).fit_transform(X, labels), y)
        for labels in (None, partly, np.array(["a", "b"])[y])
    )
    assert plain + 0.05 < partial < full
    with pytest.warns(UserWarning, match="y is a quantity"):
        UMAP(n_epochs=0).fit(X, X[:, 0])


def test_a_far_row_neither_spoils_nor_squeezes_the_map():
    X = R(2000, 10)
    found = UMAP(random_state=0).fit_transform(np.vstack([X, np.full(10, 1e6)]))
    assert map_quality(X, found[:-1]).recall == pytest.approx(recall(X), abs=0.02)
    assert np.ptp(found) < 2 * np.ptp(found[:-1])


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e20, 0), (1, 1e6)])
def test_units_do_not_matter(scale, shift):
    assert recall(R(500, 10) * scale + shift) == pytest.approx(recall(R(500, 10)), abs=0.03)


def test_copies_share_their_coordinates():
    found = UMAP().fit_transform(np.repeat(R(40, 5), 50, axis=0))
    assert not np.ptp(found.reshape(40, 50, 2), axis=1).any()
    assert len(np.unique(found, axis=0)) == 40


@pytest.mark.parametrize("X", [R(10, 3), R(2, 1), R(3, 2)])
def test_few_rows_lower_the_neighbours(X):
    with pytest.warns(UserWarning, match=f"lowered from 15 to {len(X)}"):
        assert np.isfinite(UMAP().fit_transform(X)).all()


def test_sparse_rows_a_sparse_graph_and_many_axes(digits):
    X = digits[0][:300]
    graph = kneighbors_graph(X, 15, mode="distance")
    for model, given in [
        (UMAP(), sparse.csr_array(X)),
        (UMAP(metric="precomputed"), graph),
        (UMAP(n_components=50, n_epochs=100), X),
    ]:
        assert trustworthiness(X, model.set_params(random_state=0).fit_transform(given)) > 0.98


@pytest.mark.parametrize("rows", [300, 1500])
def test_separate_rolls_do_not_overlap(rows):
    X = np.vstack([make_swiss_roll(rows, random_state=at)[0] + 1000 * at for at in range(3)])
    nearest = neighbor_graph(UMAP(random_state=0).fit_transform(X), 5).indices
    assert np.mean(nearest // rows == np.arange(len(X))[:, None] // rows) > 0.999


def test_a_callback_can_stop_the_descent():
    assert UMAP(callback=lambda epoch, *_: epoch == 20).fit(R(50, 3)).n_iter_ == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_dist": 2}, "min_dist is 2, but spread"),
        ({"a": 1}, "both a and b"),
        ({"n_neighbors": 1}, "n_neighbors"),
        ({"target_metric": "l2"}, "target_metric"),
        ({"init": "spectrum"}, "init"),
        ({"init": np.zeros((3, 2))}, r"init has shape \(3, 2\)"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(InputError, match=message):
        UMAP(**options).fit(R(30, 3))


@pytest.mark.parametrize("name", ["output_metric", "precomputed_knn", "unique"])
def test_a_parameter_that_only_umap_learn_has_is_refused_by_name(name):
    with pytest.raises(TypeError, match=name):
        UMAP(**{name: True})


@pytest.mark.parametrize("metric", ["hellinger", "jaccard"])
def test_sparse_counts_are_mapped_with_the_options_of_umap_learn(metric):
    rng, topics = np.random.default_rng(0), np.arange(150) % 3
    X = sparse.csr_array(rng.poisson(rng.gamma(0.2, size=(3, 200))[topics]))
    model = UMAP(metric=metric, init="auto", n_epochs=100, random_state=0).fit(X[:120])
    points = model.transform(X)
    assert silhouette_score(points, topics) > 0.7
    assert map_quality(X, points, metric=metric).trustworthiness > 0.85


def test_a_label_supervises_whichever_copy_of_its_row_has_it():
    X, y, none = np.tile(R(60, 3), (2, 1)), np.arange(60) % 2, np.full(60, -1)
    first, second = (UMAP(n_epochs=0).fit(X, np.r_[pair]).graph_ for pair in ((y, none), (none, y)))
    assert not (first != second).nnz
