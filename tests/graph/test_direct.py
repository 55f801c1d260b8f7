import numpy as np
import pytest
from scipy import sparse

from manifit import neighbor_graph
from manifit._graph.direct import Multifrontal
from manifit._graph.dissection import dissect
from manifit._graph.structure import identity_less, pattern
from manifit._graph.weights import directed
from tests.oracles import R


@pytest.mark.parametrize(
    "X",
    [R(1500, 2), R(1500, 12), R(1500, 3) + 100 * (np.arange(1500) % 7)[:, None]],
    ids=["thin", "wide", "in pieces"],
)
def test_multifrontal_solves_with_the_matrix_and_its_transpose(X, monkeypatch):
    monkeypatch.setattr("manifit._graph.direct._PANEL", 100)  # Fronts then have several panels.
    A = 4 * sparse.eye_array(1500) + directed(neighbor_graph(X, 6).indices, R(1500, 6))
    factor, targets = Multifrontal(A, dissect(pattern(A))), R(3, 1500, seed=1)
    np.testing.assert_allclose(factor.solve(targets, False) @ A.T, targets, atol=1e-10)
    np.testing.assert_allclose(factor.solve(targets, True) @ A, targets, atol=1e-10)


def test_a_grid_is_cut_by_about_one_line():
    line = sparse.eye_array(40, k=1) + sparse.eye_array(40, k=-1)
    assert len(dissect(pattern(sparse.kronsum(line, line, "csr"))).rows) <= 45


def test_a_system_on_some_rows_equals_its_dense_form():
    A = directed(neighbor_graph(R(300, 4), 6).indices, R(300, 6))
    rows = np.random.default_rng(0).permutation(300)[:170]
    expected = np.eye(170) - 0.9 * A.toarray()[np.ix_(rows, rows)]
    np.testing.assert_array_equal(identity_less(A, 0.9, rows).toarray(), expected)
