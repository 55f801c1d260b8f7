"""Direct solvers of ``Ax = b`` for sparse matrices on a neighbour graph.

Both pivot on or near the diagonal. The factors of a thin graph fill in little, and it goes to
SuperLU. A wide graph has separators of thousands of rows, so nearly all of its work is dense. A
multifrontal LU hands that work to LAPACK, which is many times faster.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from manifit._graph.dissection import Node, dissect, postorder
from manifit._graph.structure import extent, pattern
from manifit._rows.products import combinations, scores
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.jit import kernel
from manifit._runtime.threads import (
    parallel_map,
    parallel_reduce,
    parallel_spans,
    serial_blas,
    spans,
)

# A solver takes right-hand sides as rows, and whether to solve with the transpose.
Solver = Callable[[Array, bool], Array]

# Nested dissection pays for itself once a breadth-first level has this many rows.
_WIDE_LEVEL = 5000
# Updating this many rows at a time bounds a temporary array, and lets Ctrl-C through.
_PANEL = 512
_SOLVE_ROWS = 1024  # A thread multiplies this many rows of a factor at a time.
_SUBTREES = 8  # A subtree with up to one row in this many is one thread's work.


class SingularError(ArithmeticError):
    """The matrix has no inverse."""


def direct_solver(A: Matrix) -> Solver:
    """Factor ``A``, and return a function that solves with it or with its transpose."""
    if A.shape[0] > _WIDE_LEVEL:
        graph = pattern(A)
        shape = extent(graph)
        if shape.width > _WIDE_LEVEL and not shape.factors_cheaply:
            with serial_blas():
                return Multifrontal(A, dissect(graph)).solve
    try:
        # A thin graph's supernodes are small, and narrow panels suit them.
        tuning = {"diag_pivot_thresh": 1e-3, "panel_size": 4, "relax": 1}
        lu = splu(sparse.csc_array(A), "MMD_AT_PLUS_A", **tuning, options={"SymmetricMode": True})
    except RuntimeError as error:
        raise SingularError from error
    return lambda block, transposed: lu.solve(block.T, "T" if transposed else "N").T


class _Front(NamedTuple):
    """One elimination step, on the blocks ``[[P, U], [L, S]]`` of rows ``own`` and ``later``."""

    own: slice
    later: Array
    inverse: Array  # of P
    upper: Array  # (P⁻¹ U)ᵀ
    lower: Array  # L


class _Update(NamedTuple):
    """What the elimination of a subtree adds to the matrix among some later ``rows``."""

    rows: Array
    values: Array


class Multifrontal:
    """A block LU factorisation along a tree of separators.

    Small subtrees are factored side by side on the threads. Each large front above them spreads
    its own work over the threads, and so does a solve.
    """

    def __init__(self, A: Matrix, tree: Node) -> None:
        nodes = postorder(tree)
        self._order = np.concatenate([node.rows for node in nodes])
        self._by_row = sparse.csr_array(A)[self._order][:, self._order]
        self._by_column = self._by_row.T.tocsr()
        ends = np.cumsum([len(node.rows) for node in nodes]).tolist()
        self._ends = {id(node): end for node, end in zip(nodes, ends, strict=True)}
        subtrees = _subtrees(tree, len(self._order) // _SUBTREES)
        self._branches: list[list[_Front]] = [[] for _ in subtrees]
        self._trunk: list[_Front] = []
        work = list(zip(subtrees, self._branches, strict=True))
        updates = parallel_map(lambda item: self._factor(*item, {}), work)
        done = dict(zip(map(id, subtrees), updates, strict=True))
        del updates  # Each is freed as soon as its parent has used it.
        self._factor(tree, self._trunk, done)
        del self._by_row, self._by_column, self._ends  # A solve needs only the fronts.

    def _factor(self, node: Node, fronts: list[_Front], done: dict[int, _Update]) -> _Update:
        """Eliminate a subtree, unless it is ``done``, and add its steps to ``fronts``."""
        if id(node) in done:
            return done.pop(id(node))
        updates = [self._factor(child, fronts, done) for child in node.children]
        end = self._ends[id(node)]
        members, top, lower, schur = self._assemble(slice(end - len(node.rows), end), updates)
        fronts += _eliminate(members, top, lower, schur)
        return _Update(members[len(top) :], schur)

    def _assemble(self, own: slice, updates: list[_Update]) -> tuple[Array, ...]:
        """Return a front's rows, and its blocks ``[P, U]``, L and S. This empties ``updates``."""
        rows, columns = self._by_row[own].tocoo(), self._by_column[own].tocoo()
        touched = np.unique(np.concatenate([rows.col, columns.col, *(at for at, _ in updates)]))
        later, size = touched[touched >= own.stop], own.stop - own.start
        members = np.concatenate([np.arange(own.start, own.stop), later])
        top, lower = np.zeros((size, len(members))), np.zeros((len(later), size))
        schur = np.zeros((len(later), len(later)))
        ahead, below = rows.col >= own.start, columns.col >= own.stop
        top[rows.row[ahead], np.searchsorted(members, rows.col[ahead])] = rows.data[ahead]
        lower[np.searchsorted(later, columns.col[below]), columns.row[below]] = columns.data[below]
        while updates:
            at, update = updates.pop()
            places = np.searchsorted(members, at)
            parallel_spans(_extend_add, len(at), _PANEL, update, places, top, lower, schur)
        return members, top, lower, schur

    def solve(self, block: Array, transposed: bool) -> Array:
        """Return the solution for each row of ``block``, by forward and back substitution."""
        x = block.take(self._order, axis=1).astype(np.float64, copy=False)

        def forward(fronts: list[_Front]) -> Array:
            """Solve for these fronts' own rows, and return what the later rows must lose."""
            loss = np.zeros(x.shape)
            for own, later, inverse, upper, lower in fronts:
                part = x[:, own] - loss[:, own]
                x[:, own], loss[:, own] = part if transposed else _scores(inverse, part), 0
                loss[:, later] += _scores(upper if transposed else lower, x[:, own])
            return loss

        def backward(fronts: list[_Front]) -> None:
            for own, later, inverse, upper, lower in reversed(fronts):
                part = x[:, own] - _combinations(lower if transposed else upper, x[:, later])
                x[:, own] = _combinations(inverse, part) if transposed else part

        x -= parallel_reduce(forward, self._branches)
        forward(self._trunk)
        backward(self._trunk)
        parallel_map(backward, self._branches)
        solution = np.empty(block.shape)
        solution[:, self._order] = x
        return solution


def _eliminate(members: Array, top: Array, lower: Array, schur: Array) -> list[_Front]:
    """Eliminate a front's own rows, a panel at a time, and leave their update in ``schur``."""
    size, fronts = len(top), []
    for start, stop in spans(size, _PANEL):
        try:
            inverse = np.linalg.inv(top[start:stop, start:stop])
        except np.linalg.LinAlgError as error:
            raise SingularError from error
        upper = _product(top[start:stop, stop:].T, inverse.T)
        column = np.concatenate([top[stop:, start:stop], lower[:, start:stop]])
        n_own = size - stop
        _subtract_product(top[stop:, stop:], column[:n_own], upper.T)
        _subtract_product(lower[:, stop:], column[n_own:], upper[:n_own].T)
        _subtract_product(schur, column[n_own:], upper[n_own:].T)
        own = slice(members[start], members[start] + stop - start)
        fronts.append(_Front(own, members[stop:], inverse, upper, column))
    return fronts


def _subtract_product(C: Array, A: Array, B: Array) -> None:
    """Subtract ``A @ B`` from C, in tiles on our own threads."""

    def subtract(tile: tuple[tuple[int, int], ...]) -> None:
        rows, columns = slice(*tile[0]), slice(*tile[1])
        C[rows, columns] -= A[rows] @ B[:, columns]

    parallel_map(subtract, list(product(spans(len(C), _PANEL), spans(C.shape[1], 2 * _PANEL))))


def _scores(A: Array, x: Array) -> Array:
    """Return ``x @ A.T`` for a few rows x."""
    parts = parallel_spans(lambda a, b: scores(A[a:b], x), max(len(A), 1), _SOLVE_ROWS)
    return np.concatenate(parts, axis=1)


def _combinations(A: Array, x: Array) -> Array:
    """Return ``x @ A`` for a few rows x."""

    def part(span: tuple[int, int]) -> Array:
        return combinations(A[span[0] : span[1]], x[:, span[0] : span[1]])

    return parallel_reduce(part, spans(max(len(A), 1), _SOLVE_ROWS))


def _product(A: Array, B: Array) -> Array:
    """Return ``A @ B``, computed in panels on our own threads."""
    result = np.empty((len(A), B.shape[1]))
    parallel_spans(lambda a, b: np.matmul(A[a:b], B, out=result[a:b]), len(A), _PANEL)
    return result


def _subtrees(node: Node, most_rows: int) -> list[Node]:
    """Return the largest subtrees that have at most ``most_rows``, or are leaves."""
    if not node.children or sum(len(below.rows) for below in postorder(node)) <= most_rows:
        return [node]
    return [found for child in node.children for found in _subtrees(child, most_rows)]


@kernel
def _extend_add(
    start: int, stop: int, update: Array, places: Array, top: Array, lower: Array, schur: Array
) -> None:
    """Add rows of a child's update into its parent's front, at the ascending ``places``."""
    size, split = len(top), 0
    for place in places:
        split += place < size
    for i in range(start, stop):
        row, at = update[i], places[i]
        left = top[at] if at < size else lower[at - size]
        right, shift = (top[at], 0) if at < size else (schur[at - size], size)
        for j in range(split):
            left[np.uint64(places[j])] += row[j]
        for j in range(np.uint64(split), np.uint64(len(places))):
            right[np.uint64(places[j] - shift)] += row[j]
