import numpy as np
import pytest
from scipy import sparse

from manifit._rows import products
from manifit._rows.moments import (
    column_moments,
    gram,
    gram_root,
    sampled_gram,
    scatter_product,
    standard_lengths,
)
from manifit._rows.rows import HeldRows
from tests.oracles import R


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_moments_of_offset_constant_and_rare_columns(form):
    rng = np.random.default_rng(0)
    X = R(40_000, 30) * (rng.random((40_000, 30)) < 0.02)
    X[:, 0], X[:, 1] = 1e8 + R(40_000), 0.1
    weight = rng.integers(0, 3, len(X)) / 3
    rows = HeldRows(form(X), weight=weight)
    assert len(rows.blocks()) > 1
    columns = column_moments(rows)
    expected = np.cov((X - X[0]).T, aweights=weight, bias=True)
    np.testing.assert_allclose(columns.spread**2, np.diag(expected), rtol=1e-9)
    assert (columns.mean[1], columns.spread[1]) == (0.1, 0)
    root = gram_root(rows, columns.mean)
    for found in (gram(rows, columns.mean), root.T @ root):
        np.testing.assert_allclose(found / weight.sum(), expected, atol=1e-10)
    product = scatter_product(rows, columns.mean, np.eye(30)[2:5])[0]
    np.testing.assert_allclose(product / weight.sum(), expected[2:5], atol=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_thin_products_match_blas_at_ragged_sizes(seed):
    rng = np.random.default_rng(seed)
    d = rng.integers(32, 140)
    X = R(140_000 // d + seed, d).astype(["f", "d"][seed % 2])
    vectors, weights = R(seed + 1, d), R(seed + 1, len(X))
    np.testing.assert_allclose(products.scores(X, vectors), vectors @ X.T, atol=1e-11)
    np.testing.assert_allclose(products.combinations(X, weights), weights @ X, atol=1e-10)


@pytest.mark.parametrize("columns", [33, 64, 130])
def test_a_gram_matrix_in_float32_is_off_by_only_its_rounding(columns):
    X = R(5000, columns) + 1e6
    mean = X.mean(axis=0)
    found = gram(HeldRows(X), mean, np.float32) / len(X)
    np.testing.assert_allclose(found, np.cov(X.T, bias=True), atol=3e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sampled_gram_matrix_misses_no_rare_column(dtype):
    X, weight = R(40_000, 40).astype(dtype) + 100, np.arange(40_000) % 3 / 2
    X[:, :11] = 0
    X[np.arange(10) * 3 + 1, np.arange(10)] = 1
    X[3] = 1e30  # This row has no weight.
    rows = HeldRows(X, weight=weight)
    columns = column_moments(rows)
    found = sampled_gram(rows, columns.mean, standard_lengths(rows, columns), 4000) / weight.sum()
    expected = np.cov(X[weight > 0].T, aweights=weight[weight > 0], bias=True)
    spread = np.sqrt(expected.diagonal())
    assert (np.abs(found - expected) <= 0.1 * np.outer(spread, spread)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("common", [0, 1, 16, 37])
def test_the_gram_matrix_of_unsorted_sparse_rows_with_some_common_columns(common, dtype):
    rng = np.random.default_rng(common)
    shares = rng.permutation(np.where(np.arange(400) < common, 0.5, 0.03))
    X = (rng.poisson(3, (900, 400)) * (rng.random((900, 400)) < shares)).astype(dtype)
    centre, weight = rng.random(400), rng.integers(0, 3, len(X)) / 3
    order = rng.permutation(400)
    given = sparse.csr_array(X[:, order])[:, np.argsort(order)]
    found = gram(HeldRows(given, weight=weight), centre)
    np.testing.assert_allclose(found, (X - centre).T * weight @ (X - centre), atol=1e-9)
    np.testing.assert_array_equal(given.toarray(), X)
