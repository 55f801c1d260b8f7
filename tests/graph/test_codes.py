"""Eight-bit codes must rule out far rows, and never a near one."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from manifit import neighbor_graph
from manifit._graph import cells, codes
from manifit._graph.codes import GROUP, encode_queries, list_candidates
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
}


@kernel
def candidates(tile, centre, squares, room, own_codes, limits, out):
    encode_queries(tile, centre, squares, room)
    return list_candidates(room, own_codes, 0, len(own_codes[0]), limits, out)


@pytest.mark.parametrize("columns", [21, 50, 512])
@pytest.mark.parametrize("kind", AWKWARD)
def test_every_row_within_a_limit_is_listed(kind, columns):
    X = AWKWARD[kind](R(301 + GROUP, columns)).astype(np.float32)
    queries, rows, centre = X[:GROUP], X[GROUP:], np.median(X, axis=0)
    squared = cdist(queries, rows, "sqeuclidean")
    limits, out = np.sort(squared, axis=1)[:, 1], np.empty(len(rows) + 3, np.int32)
    own_codes = tuple(codes.codes_of(rows, centre[None], np.zeros(len(rows), int)))
    room = np.empty((own_codes[0].shape[1] - 1, GROUP), np.int32), np.empty((3, GROUP), np.float32)
    tile, squares = queries.T.copy(), ((queries - centre) ** 2).sum(axis=1)
    count = candidates(tile, centre, squares, room, own_codes, limits.astype(np.float32), out)
    near = np.flatnonzero((squared <= limits[:, None]).any(axis=0))
    assert set(near) <= set(out[:count]) <= set(range(len(rows)))
    if kind == "normal" and columns <= 50:
        assert count < 2.5 * len(near)


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(("method", "dtype"), [("exact", np.float64), ("approximate", np.float32)])
def test_a_search_finds_the_same_bits_without_codes(kind, method, dtype, monkeypatch):
    X = AWKWARD[kind](R(2500, 22)).astype(dtype)
    found = neighbor_graph(X, 7, method=method, random_state=0)
    monkeypatch.setattr(cells, "codes_of", lambda rows, *_: codes.no_codes(rows))
    plain = neighbor_graph(X, 7, method=method, random_state=0)
    np.testing.assert_array_equal(found.indices, plain.indices)
    np.testing.assert_array_equal(found.distances, plain.distances)
