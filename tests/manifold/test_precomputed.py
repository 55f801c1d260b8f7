"""Given distances and weights may be off by rounding, and by no more."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness

from manifit import (
    TSNE,
    InputError,
    LabelSpreading,
    LaplacianEigenmaps,
    Leiden,
    map_quality,
    neighbor_graph,
)
from tests.oracles import R, brute_neighbors

X, NEW = R(60, 5), R(4, 5, seed=1)
ROUNDING = {"f": 5e-6, "d": 4e-16}

every_type = pytest.mark.parametrize("dtype", ["f", "d"])
every_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
every_scale = pytest.mark.parametrize("scale", [1e-12, 1, 1e12])


def cosine_distances(dtype):
    unit_rows = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(dtype)
    D = 1 - unit_rows @ unit_rows.T
    assert D.min() < 0
    return D


def clipped(M):
    """Return the matrix with zeros, still stored if it is sparse, for its negative entries."""
    M = M.copy()
    values = M.data if sparse.issparse(M) else M
    values[values < 0] = 0
    return M


@every_type
@every_form
@every_scale
def test_cosine_distances_from_a_product_give_the_cosine_neighbours(dtype, form, scale):
    graph = neighbor_graph(form(cosine_distances(dtype) * scale), 5, metric="precomputed")
    assert np.array_equal(graph.indices, brute_neighbors(X, 5, "cosine")[0])


def test_float32_rounding_is_allowed_for_after_widening():
    graph = neighbor_graph(cosine_distances("f").astype("d"), 5, metric="precomputed")
    assert np.array_equal(graph.indices, brute_neighbors(X, 5, "cosine")[0])


@every_type
def test_quality_from_rounded_distances(dtype):
    D, Y = cosine_distances(dtype), X[:, :2]
    expected = trustworthiness(X, Y, n_neighbors=10, metric="cosine")
    for options in ({"metric": "precomputed"}, {"graph": neighbor_graph(D, metric="precomputed")}):
        assert map_quality(D, Y, **options).trustworthiness == pytest.approx(expected)


@every_type
@every_form
@pytest.mark.parametrize(
    ("kind", "options", "method"),
    [
        (TSNE, {"perplexity": 5, "max_iter": 20}, "transform"),
        (LaplacianEigenmaps, {"affinity": "self-tuning"}, "transform"),
        (LabelSpreading, {}, "predict_proba"),
    ],
)
def test_a_distance_just_below_zero_counts_as_zero(dtype, form, kind, options, method):
    D, new = cosine_distances(dtype), cdist(NEW, X, "cosine").astype(dtype)
    D[3, 7] = D[7, 3] = new[0, 5] = -ROUNDING[dtype]
    D, new, y = form(D), form(new), np.r_[0, 1, [-1] * 58]
    model = kind(metric="precomputed", random_state=0, **options)
    expected = getattr(model.fit(clipped(D), y), method)(clipped(new))
    assert np.array_equal(getattr(model.fit(D, y), method)(new), expected)
    assert neighbor_graph(D, 5, metric="precomputed").distances.min() == 0


def test_a_new_row_that_holds_only_rounding_is_judged_by_the_fit():
    model = LaplacianEigenmaps(metric="precomputed").fit(cosine_distances("d"))
    copy_of_row_5 = sparse.csr_array(([-4e-16], ([0], [5])), shape=(1, 60))
    assert model.novelty(copy_of_row_5) == 0


def test_rounding_in_the_first_column_is_not_a_filled_triangle():
    D = cdist(X, X)
    D[0], D[1:, 0] = 0, 2e-16
    assert (neighbor_graph(D, 1, metric="precomputed").indices[1:] == 0).all()
    with pytest.raises(InputError, match="one triangle"):
        neighbor_graph(np.triu(cdist(X, X)) - 4e-16, metric="precomputed")


@every_type
@every_form
@every_scale
def test_weights_may_be_negative_or_asymmetric_by_rounding(dtype, form, scale):
    path = np.eye(9, k=1) + np.eye(9, k=-1)
    W = form(((path - ROUNDING[dtype] * np.tri(9)) * scale).astype(dtype))
    model = LaplacianEigenmaps(affinity="precomputed").fit(W)
    np.testing.assert_allclose(model.eigenvalues_, 1 - np.cos(np.pi * np.r_[1, 2] / 8), rtol=1e-4)
    assert model.affinity_matrix_.min() == 0
    np.testing.assert_allclose(
        model.transform(2 * W) * scale**0.5, model.embedding_ * scale**0.5, atol=1e-4
    )


@every_type
@every_form
@every_scale
def test_real_violations_are_refused(dtype, form, scale):
    good = (np.exp(-cdist(X, X) / 5) * (1 - np.eye(60)) * scale).astype(dtype)
    negative, asymmetric = good.copy(), good.copy()
    negative[2, 4] = negative[4, 2] = -1e-3 * scale
    asymmetric[2, 4] += 1e-3 * scale
    on_distances = LaplacianEigenmaps(metric="precomputed").fit(form(good))
    on_weights = LaplacianEigenmaps(affinity="precomputed").fit(form(good))
    for call in (
        on_distances.fit,
        on_distances.transform,
        on_weights.fit,
        on_weights.transform,
        lambda D: neighbor_graph(D, metric="precomputed"),
        lambda D: map_quality(D, X, metric="precomputed"),
    ):
        with pytest.raises(InputError, match="Negative values"):
            call(form(negative))
    with pytest.raises(InputError, match="not symmetric"):
        on_weights.fit(form(asymmetric))


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (TSNE(perplexity=5, max_iter=50), "transform"),
        (LaplacianEigenmaps(), "novelty"),
        (Leiden(), "predict"),
        (LabelSpreading(), "predict_proba"),
    ],
)
def test_a_new_row_with_few_stored_distances_does_not_change_the_others(model, method):
    model.set_params(metric="precomputed", random_state=0).fit(cdist(X, X), np.arange(60) % 2)
    D = cdist(NEW, X)
    D = sparse.csr_array(D * (D.argsort().argsort() < np.c_[[20, 1, 20, 3]]))
    answer = getattr(model, method)
    np.testing.assert_allclose(answer(D), [answer(D[[row]])[0] for row in range(4)])
