import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, squareform
from sklearn import manifold
from sklearn.manifold._t_sne import _joint_probabilities
from sklearn.neighbors import kneighbors_graph
from threadpoolctl import threadpool_limits

from manifit import TSNE, InputError, neighbor_graph
from tests import oracles
from tests.oracles import R, recall


def embed(X, **options):
    return TSNE(random_state=0, **options).fit_transform(X)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_is_as_good_as_scikit_learn(digits, dimensions):
    X = digits[0][:400] + R(400, 64) / 100
    ours = TSNE(dimensions, random_state=0).fit(X)
    theirs = manifold.TSNE(dimensions, random_state=0).fit_transform(X)
    P = oracles.joint_probabilities(X, 30)
    assert ours.kl_divergence_ == pytest.approx(oracles.kl_divergence(P, ours.embedding_), abs=3e-3)
    assert ours.kl_divergence_ < 1.05 * oracles.kl_divergence(P, theirs)
    assert recall(X, ours.embedding_) > recall(X, theirs) - 0.02


def test_same_bits_on_any_number_of_threads_and_with_a_graph():
    X = R(17_000, 40).astype("f")
    expected = embed(X, max_iter=20, n_jobs=1)
    assert np.array_equal(embed(X, max_iter=20, n_jobs=3), expected)
    with threadpool_limits(1):
        assert np.array_equal(embed(X, max_iter=20), expected)
    graph = neighbor_graph(X, random_state=0)
    assert np.array_equal(TSNE(max_iter=20, random_state=0).fit_transform(X, graph=graph), expected)


def test_starts_and_input_forms(digits):
    X = digits[0][:500]
    expected = recall(X, embed(X))
    for found in (
        embed(X, init="random"),
        embed(X, init=R(500, 2) * 1e-4),
        embed(X, metric="cosine"),
        embed(X, learning_rate=100),
        embed(sparse.hstack([X, sparse.csr_array((500, 2000))])),
        embed(cdist(X, X), metric="precomputed"),
    ):
        assert recall(X, found) > expected - 0.04


def test_exaggeration_draws_clusters_together(digits):
    assert embed(digits[0], exaggeration=4).std() < embed(digits[0]).std() / 2


def test_callback_sees_the_map_and_can_stop_it():
    seen = []

    def watch(step, steps, embedding):
        seen.append((step, steps, embedding))
        return step == 30

    model = TSNE(callback=watch).fit(R(100, 3))
    assert [call[:2] for call in seen] == [(10, 600), (20, 600), (30, 600)]
    assert model.n_iter_ == 30
    assert np.array_equal(seen[-1][2], model.embedding_)


def test_one_far_row_changes_nothing():
    X = R(2000, 10)
    embedding = embed(np.vstack([X, np.full(10, 1e6)]))
    assert recall(X, embedding[:-1]) == pytest.approx(recall(X, embed(X)), abs=0.02)
    assert (np.ptp(embedding, axis=0) < 1.2 * np.ptp(embedding[:-1], axis=0)).all()


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e20, 0), (1, 1e6)])
def test_units_do_not_matter(scale, offset, dtype):
    X = R(500, 10)
    moved = embed((X * scale + offset).astype(dtype))
    assert recall(X, moved) == pytest.approx(recall(X, embed(X)), abs=0.03)


@pytest.mark.parametrize("given", ["rows", "graph", "distances", "sparse distances"])
def test_copies_share_their_coordinates(given):
    X = np.repeat(R(40, 5), 50, axis=0)
    model = TSNE(metric="precomputed" if "distances" in given else "euclidean", perplexity=10)
    if given == "sparse distances":
        X = kneighbors_graph(X, 60, mode="distance")
    graph = neighbor_graph(X) if given == "graph" else None
    copies = model.fit_transform(cdist(X, X) if given == "distances" else X, graph=graph)
    assert not np.ptp(copies.reshape(40, 50, 2), axis=1).any()
    assert len(np.unique(copies, axis=0)) == 40


@pytest.mark.parametrize("X", [R(10, 3), R(20, 1), R(2, 2), np.repeat(R(40, 5), 50, axis=0)])
def test_small_data_lowers_the_perplexity(X):
    with pytest.warns(UserWarning, match="perplexity was lowered from 30"):
        embedding = embed(X)
    assert np.isfinite(embedding).all()
    assert len(np.unique(embedding, axis=0)) == len(np.unique(X, axis=0))


def test_a_short_graph_sets_the_perplexity(digits):
    X = digits[0][:600]
    with pytest.warns(UserWarning, match="lowered from 30 to 5"):
        embedding = embed(kneighbors_graph(X, 15, mode="distance"), metric="precomputed")
    assert recall(X, embedding) > 0.6
    with pytest.warns(UserWarning, match="lowered from 30 to 5"):
        assert TSNE().fit(X, graph=neighbor_graph(X, 15)).perplexity_ == 5


@pytest.mark.parametrize(
    ("options", "graph", "message"),
    [
        ({"n_components": 50}, None, "1, 2 or 3 dimensions, not 50"),
        ({"perplexity": 0}, None, "perplexity must be"),
        ({"init": "pac"}, None, 'did you mean "pca"'),
        ({"init": R(5, 2)}, None, r"shape \(5, 2\)"),
        ({"init": np.ones((100, 2))}, None, "must spread"),
        ({}, lambda X: neighbor_graph(X[::-1]), "built from other data"),
        ({}, lambda X: cdist(X, X), "must come from neighbor_graph"),
    ],
)
def test_bad_input(options, graph, message):
    X = R(100, 60)
    with pytest.raises(InputError, match=message):
        TSNE(**options).fit(X, graph=graph and graph(X))


def test_the_exact_method_descends_on_all_pairs(monkeypatch):
    X, layouts = R(150, 6), []
    monkeypatch.setattr(TSNE, "_descend", lambda _, *args: layouts.append(args[:2]))
    start = R(150, 2, seed=1)
    TSNE(perplexity=5, method="exact", init=start).fit(X, graph=neighbor_graph(X, 20))
    (layout, places), squares = layouts[0], cdist(X, X, "sqeuclidean")
    starts, columns, values = layout._affinities
    P = sparse.csr_array((values, columns, starts)).toarray()[np.ix_(places, places)] / 150
    np.testing.assert_allclose(P, squareform(_joint_probabilities(squares, 5, 0)), atol=1e-6)
    monkeypatch.undo()
    options = {"method": "exact", "max_iter": 40}
    assert np.array_equal(embed(X, **options), embed(X, angle=0, **options))
    with pytest.raises(InputError, match="exact"):
        embed(X, method="exakt")
