"""Eight-bit codes must rule out far rows, and never a near one."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from manifit import neighbor_graph
from manifit._graph import codes
from manifit._graph.codes import QUERY_RUN, STEP, bound_four, encode_query, multiply_four
from manifit._graph.neighbors import nearest
from manifit._runtime import byte_products
from manifit._runtime.jit import kernel
from tests.oracles import R

pytestmark = pytest.mark.skipif(not byte_products.IS_FAST, reason="this CPU uses no codes")

AWKWARD = {
    "normal": lambda X: X,
    "far from the origin": lambda X: X + 1e5,
    "of uneven lengths": lambda X: X * np.exp(5 * X[:, :1]),
    "in two columns": lambda X: X * (np.arange(X.shape[1]) < 2),  # for the largest pairs of bytes
    "binary": lambda X: X > 1.5,  # Their rounding errors all agree.
    "mostly copies": lambda X: X[np.arange(len(X)) % 40],
    "in tight clumps": lambda X: X[np.arange(len(X)) % 40] + 1e-4 * X,  # with equal codes
    "on a sheet": lambda X: np.sin(X[:, :2] @ X[:2] / 4),  # Most cells are ruled out whole.
    "all equal": lambda X: X * 0 + 1,
}


@kernel
def bounds_of_four(queries, centre, squares, rows, slack, room, out):
    words, terms, four, sums = room
    for q in four:
        encode_query(queries, np.uint64(q), centre, squares[q], (words, terms))
    multiply_four(words, four, rows[0], slack, sums)
    bound_four(terms, four, squares, sums, rows[1], out)
    for q in four:
        for row in range(STEP):
            out[q, row] += terms[0, q]


@pytest.mark.parametrize("columns", [21, 50, 512])
@pytest.mark.parametrize("kind", AWKWARD)
def test_a_distance_is_between_its_bound_and_that_plus_its_error(kind, columns):
    X = AWKWARD[kind](R(4 + STEP, columns)).astype(np.float32)
    queries, rows, centre = X[:4], X[4:], np.median(X, axis=0, keepdims=True)
    own = codes.codes_of(rows, np.array([0, STEP]), centre)
    padded = np.pad(np.vstack([queries, centre]), [(0, 0), (0, -columns % QUERY_RUN)])
    words, terms = np.empty((4, padded.shape[1] // 4), np.int32), np.empty((2, 4), np.float32)
    room = words, terms, np.arange(4, dtype=np.int32), np.empty((4, STEP), np.int32)
    lengths, bounds = cdist(X, centre)[:, 0], np.empty((4, STEP), np.float32)
    squares = (lengths[:4] ** 2).astype(np.float32)
    bounds_of_four(padded, padded[4], squares, own[:2], own.slack, room, bounds)
    excess = cdist(queries, rows, "sqeuclidean") - bounds
    errors = codes.bound_error(2 * own.slack) * np.add.outer(lengths[:4], lengths[4:]) ** 2
    assert (excess >= 0).all()
    assert (excess <= errors + 1e-29).all()


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(
    ("method", "dtype", "k"), [("exact", "d", 1), ("exact", "f", 7), ("approximate", "f", 40)]
)
def test_a_search_finds_the_nearest_rows(kind, method, dtype, k):
    X = AWKWARD[kind](R(2100, 22)).astype(dtype)
    found, picked = neighbor_graph(X, k, method=method, random_state=0), np.arange(0, 2100, 5)
    indices, distances, true = found.indices[picked], found.distances[picked], cdist(X[picked], X)
    true[np.arange(len(picked)), picked] = np.inf
    np.testing.assert_allclose(distances, np.take_along_axis(true, indices, axis=1), rtol=1e-5)
    assert (np.diff(np.sort(indices)) > 0).all()
    assert (np.diff(distances) >= 0).all()
    recall = np.mean(distances <= np.partition(true, k - 1)[:, k - 1, None] * (1 + 1e-6))
    assert recall >= (1 if method == "exact" else 0.95)


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_a_new_row_gets_the_same_bits_alone_as_among_many(kind, dtype):
    X, new = np.split(AWKWARD[kind](R(3700, 27)).astype(dtype), [2100])
    many, few = (
        nearest(X, rows, 9, "euclidean", np.random.default_rng(0), method="exact")
        for rows in (new, new[::19])
    )
    np.testing.assert_array_equal(few.indices, many.indices[::19])
    np.testing.assert_array_equal(few.distances, many.distances[::19])


def test_more_neighbours_than_the_nearest_cells_hold():
    X = (R(2100, 20) + 50 * R(7, 20, seed=1)[np.arange(2100) % 7]).astype("f")
    found = neighbor_graph(X, 700, method="approximate", random_state=0).distances[:100]
    assert np.mean(found <= np.sort(cdist(X[:100], X))[:, 700, None] * (1 + 1e-6)) >= 0.95
