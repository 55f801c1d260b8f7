"""Nested dissection: an elimination order for graphs that fill in heavily.

A small set of rows that separates the graph in two is eliminated last, and each half is ordered
in the same way. The cut follows an approximate Fiedler vector; the separator is a smallest set
of rows that touches every cut edge.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from manifit._graph.structure import restricted
from manifit._runtime.arrays import Array, Matrix

_LEAF = 320
_LANCZOS_STEPS = 60
_BALANCE = 0.2  # the least share of the rows on either side of a cut


class Node(NamedTuple):
    """Rows that are eliminated together, after those of the node's children."""

    rows: Array
    children: list["Node"]


def dissect(graph: Matrix, rows: Array | None = None) -> Node:
    """Return the tree of separators of a symmetric graph. ``rows`` numbers its vertices."""
    rows = np.arange(graph.shape[0]) if rows is None else rows
    if len(rows) <= _LEAF:
        return Node(rows, [])
    side = _bisection(graph)
    separator = _vertex_cover(graph, side)
    halves = (np.flatnonzero(half & ~separator) for half in (side, ~side))
    children = [dissect(restricted(graph, half), rows[half]) for half in halves if len(half)]
    return Node(rows[separator], children)


def _bisection(graph: Matrix) -> Array:
    """Return a mask of one side of the cut that has the fewest edges for its balance."""
    n = graph.shape[0]
    labels = csgraph.connected_components(graph, connection="strong")[1]
    sizes = np.bincount(labels)
    if sizes.max() < (1 - _BALANCE / 2) * n:  # Its pieces split it, with no edge to cut.
        by_size = np.argsort(-sizes, kind="stable")
        return np.isin(labels, by_size[: max(1, np.searchsorted(sizes[by_size].cumsum(), n / 2))])
    best, side = np.inf, np.zeros(n, bool)
    edges = sparse.triu(graph, format="coo")
    for vector in _smooth_vectors(graph, labels == sizes.argmax()):
        position = np.empty(n, np.intp)
        position[np.argsort(vector)] = np.arange(n)
        # Sweep along the vector. An edge is cut from its first end until its second.
        ends = position[edges.row], position[edges.col]
        opened = np.bincount(np.minimum(*ends), minlength=n)
        closed = np.bincount(np.maximum(*ends), minlength=n)
        count = np.arange(int(_BALANCE * n), int((1 - _BALANCE) * n))
        costs = np.cumsum(opened - closed)[count - 1] / (count * (n - count))
        if costs.min() < best:
            best, side = costs.min(), position < count[costs.argmin()]
    return side


def _smooth_vectors(graph: Matrix, piece: Array) -> Array:
    """Return three rough Fiedler vectors of one connected ``piece``, by a fixed run of Lanczos.

    A cut needs so little accuracy that this works in float32, and never tests for convergence.
    """
    degrees = graph.sum(axis=1)
    scale = piece / np.sqrt(np.maximum(degrees, 1))
    basis = np.zeros((_LANCZOS_STEPS + 1, len(piece)), np.float32)
    projected = np.zeros((_LANCZOS_STEPS + 1, _LANCZOS_STEPS + 1))
    basis[0] = scale * degrees / np.linalg.norm(scale * degrees)  # This is the constant vector.
    image = np.random.default_rng(0).standard_normal(len(piece), np.float32)
    for step in range(1, len(basis)):
        image -= (basis[:step] @ image) @ basis[:step]
        basis[step] = image / (np.sqrt(image @ image) or 1)
        image = graph @ (basis[step] * scale) * scale
        projected[step, step - 1 : step + 1] = parts = basis[step - 1 : step + 1] @ image
        image -= parts @ basis[step - 1 : step + 1]
    ritz = np.linalg.eigh(projected[1:, 1:], UPLO="L")[1][:, -3:]
    return ritz.T.astype(np.float32) @ basis[1:] * scale


def _vertex_cover(graph: Matrix, side: Array) -> Array:
    """Return a mask of the fewest rows that touch every cut edge.

    By König's theorem, such a cover follows from a largest matching across the cut.
    """
    left, right = np.flatnonzero(side), np.flatnonzero(~side)
    cut = graph[left][:, right]
    partner = csgraph.maximum_bipartite_matching(cut, perm_type="column")
    matched, reached = partner >= 0, partner < 0
    while True:  # Follow alternating paths from the unmatched rows on the left.
        across = reached.astype(np.float32) @ cut > 0
        further = reached | (matched & across[partner])
        if np.array_equal(further, reached):
            break
        reached = further
    cover = np.zeros(len(side), bool)
    cover[left[~reached]] = cover[right[across]] = True
    return cover


def postorder(node: Node) -> list[Node]:
    """Return the nodes of a tree, each after all of its descendants."""
    return [*(below for child in node.children for below in postorder(child)), node]
