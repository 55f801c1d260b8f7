import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition

from manifit import PCA, InputError
from manifit._graph.principal import _leading
from tests.oracles import R


def decaying(n, d):
    """Return mostly zero columns of shrinking scale. The first two are shifted off zero."""
    values = R(n, d) * 0.9 ** np.minimum(np.arange(d), 60)
    X = np.where(R(n, d, seed=1) > 0.5, values, 0.0)
    X[:, :2] += 1
    return X


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((200, 12), None),
        ((200, 40), 3),
        ((30, 80), 20),
        ((1100, 1200), 4),
        ((300, 30), 0.9),
        ((300, 9), "mle"),
    ],
)
def test_matches_scikit_learns_full_svd(form, whiten, shape, count):
    X = decaying(*shape)
    ours = PCA(count, whiten=whiten, random_state=0).fit(form(X))
    theirs = decomposition.PCA(count, whiten=whiten, svd_solver="full").fit(X)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-7, err_msg=name
        )
    scores = ours.transform(form(X))
    np.testing.assert_allclose(scores, theirs.transform(X), atol=1e-6)
    np.testing.assert_allclose(
        ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-6
    )
    assert ours.certificate_.converged
    if not whiten and shape[1] < 100:
        np.testing.assert_allclose(ours.score_samples(form(X)), theirs.score_samples(X))
        np.testing.assert_allclose(
            ours.get_precision(), theirs.get_precision(), rtol=1e-6, atol=1e-6
        )


def test_a_share_of_variance_on_wide_sparse_data():
    X = sparse.csr_array(decaying(1100, 1200))
    shares = np.cumsum(decomposition.PCA().fit(X.toarray()).explained_variance_ratio_)
    assert PCA(0.998).fit(X).n_components_ == np.searchsorted(shares, 0.998) + 1 > 20


def test_an_offset_in_float32():
    X = (R(1000, 3) * [3, 2, 1] + 1e4).astype("float32")
    pca = PCA().fit(X)
    np.testing.assert_allclose(pca.explained_variance_, [8.844, 3.731, 1.043], atol=1e-3)
    assert pca.transform(X).dtype == np.float32
    np.testing.assert_allclose(pca.transform(X).mean(axis=0), 0, atol=1e-5)


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("offset", [0, 100])
def test_empty_directions_whiten_to_zero(dtype, offset):
    X = (R(100, 2) @ R(2, 5, seed=1) + offset).astype(dtype)
    scores = PCA(4, whiten=True).fit(X).transform(R(10, 5, seed=2) + offset)
    assert scores[:, :2].all()
    assert not scores[:, 2:].any()


def test_a_small_direction_beside_a_huge_one_is_not_empty():
    Z = R(500, 3)
    X = Z * [1e9, 1, 1e-2] @ np.linalg.qr(R(3, 3, seed=1))[0]
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    np.testing.assert_allclose(PCA().fit(X).singular_values_, expected, rtol=1e-4)


@pytest.mark.parametrize("count", [0, 4, 1.5, "all"])
def test_impossible_n_components(count):
    with pytest.raises(InputError, match="from 1 to 3"):
        PCA(count).fit(R(10, 3))


def test_tall_sparse_rows_give_the_variances_of_their_covariance_matrix():
    """These are dense enough to form that matrix, and wide enough to need several strips of it."""
    X = sparse.random_array((2500, 1100), density=0.1, format="csr", rng=0)
    model, expected = PCA(50).fit(X), np.linalg.eigvalsh(np.cov(X.toarray().T))[::-1][:50]
    np.testing.assert_allclose(model.explained_variance_, expected, rtol=1e-10)


def test_a_few_axes_of_a_large_scatter_matrix_are_those_of_lapack():
    rows = R(1600, 60) * np.geomspace(1, 3, 60)
    scatter = rows @ rows.T
    squares, axes = _leading(scatter, 10, 1e-8, np.random.default_rng(0))
    vectors, singular, _ = np.linalg.svd(rows, full_matrices=False)
    np.testing.assert_allclose(squares, singular[:10] ** 2)
    np.testing.assert_allclose(np.abs(axes @ vectors[:, :10]), np.eye(10), atol=1e-7)
