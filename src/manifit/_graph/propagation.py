"""Three ways to extend labels over a graph, each one linear system in its Laplacian ``L = D - W``.

    harmonic    minimise  fᵀLf,  with f fixed on the labelled rows
    spreading   minimise  |f - y|² + λ fᵀD^-½ L D^-½ f,  with λ = alpha / (1 - alpha)
    poisson     minimise  fᵀLf / 2 - Σ (y - ȳ) f,  summed over the labelled rows

The harmonic solution is the limit of a small λ. With very few labels it is flat, apart from spikes
on the labelled rows. Poisson learning (Calder, Cook, Thorpe and Slepčev) avoids that by making the
labels sources and sinks.

Preconditioned conjugate gradients solve each system. They stop when every class's residual, which
is its gradient, is below ``tol`` times its value at zero.
"""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg.lapack import dpotrf, dpotrs
from scipy.sparse import csgraph

from manifit._graph.direct import direct_solver
from manifit._graph.eigen import Operator
from manifit._graph.multigrid import approximate_inverse
from manifit._graph.multiplier import multiplier
from manifit._graph.structure import banded_order, extent, identity_less, normalised
from manifit._optim.conjugate_gradient import conjugate_gradient
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.caching import cached_property

METHODS = ("harmonic", "spreading", "poisson")
# The harmonic solution is no longer flat once each class has this many labels for each unit of the
# square root of the vertices, or has _MANY_LABELS.
_LABELS_PER_ROOT, _MANY_LABELS = 1 / 6, 30
_DENSE_ROWS = 300  # Up to this size, a dense matrix is quicker than SciPy's sparse ones.
_WEAK_COUPLING = 0.99  # Up to this coupling, any graph's system takes under 100 plain steps.
_SHIFT = 1e-11  # This makes Poisson's singular matrix regular; the iteration removes its error.
_SHARPNESS = 2.0  # turns Poisson's potentials, in units of their spread, into probabilities


class Spread(NamedTuple):
    """Each row's probability of each class. Those of an ``unknown`` row are all equal."""

    probabilities: Array
    unknown: Array
    residual: float
    n_iter: int


class Propagator:
    """A weighted graph, prepared so that any number of sets of labels can be spread over it."""

    def __init__(self, W: Matrix, alpha: float, tol: float, max_iter: int) -> None:
        self._weights, self._alpha, self._tol, self._max_iter = W, alpha, tol, max_iter
        self._is_small = W.shape[0] <= _DENSE_ROWS

    @cached_property
    def _roots(self) -> Array:
        """The square root of each vertex's degree."""
        return np.sqrt(self._weights.sum(axis=1)).clip(1e-100)

    @cached_property
    def _adjacency(self) -> Matrix:
        return normalised(self._weights, self._roots)

    @cached_property
    def _pieces(self) -> Array:
        return csgraph.connected_components(self._weights, connection="strong")[1]

    @cached_property
    def _is_factored(self) -> bool:
        return self._is_small or extent(self._weights).factors_cheaply

    @cached_property
    def _order(self) -> Array:
        """An order of the vertices in which an iteration finds neighbours close in memory."""
        return banded_order(self._adjacency)

    @cached_property
    def _evened(self) -> "Propagator":
        """The same graph with the square roots of its weights, as if its kernel were wider."""
        return Propagator(self._weights.sqrt(), self._alpha, self._tol, self._max_iter)

    def count(self, codes: Array, vertices: Array, classes: int) -> Array:
        """Return the number of labels of each class (rows) on each vertex (columns).

        ``codes`` gives each row's class, or -1 if it has none, and ``vertices`` gives its vertex.
        """
        counts = np.zeros((classes, self._weights.shape[0]))
        np.add.at(counts, (codes[codes >= 0], vertices[codes >= 0]), 1)
        return counts

    def reached(self, counts: Array) -> Array:
        """Return a mask of the vertices whose piece of the graph has a label."""
        return np.bincount(self._pieces, counts.any(axis=0))[self._pieces] > 0

    def spread(self, method: str, counts: Array, *, balanced: bool = False) -> Spread:
        """Return every vertex's probabilities, given the labels in ``counts``.

        If ``balanced``, each class's labels have the same total weight, however many they are.
        """
        labelled, reached = counts.sum(axis=0) > 0, self.reached(counts)
        shares = counts / np.where(labelled, counts.sum(axis=0), 1)
        if balanced:
            totals = shares.sum(axis=1, keepdims=True)
            shares *= totals.mean() / totals.clip(1e-300)
        solve = {"harmonic": self._harmonic, "spreading": self._spreading, "poisson": self._poisson}
        scores, residual, n_iter = solve[method](shares, labelled, reached)
        mass = scores.sum(axis=0)
        known = reached & (mass > 0)
        probabilities = np.where(known, scores / np.where(known, mass, 1), 1 / len(counts))
        return Spread(np.ascontiguousarray(probabilities.T), ~known, residual, n_iter)

    def spread_by_best_method(self, counts: Array) -> tuple[str, Spread]:
        """Return the method that suits this many labels, and its result.

        Spreading and Poisson add up the labels' effects, so they are balanced here. Otherwise a
        class with many labels would swamp those with few. Until the labels are many, the harmonic
        method gets evened weights, so that a label in a sparse place still has a say.
        """
        typical = np.median(np.count_nonzero(counts, axis=1))
        if 2 <= typical < _MANY_LABELS:
            if typical >= _LABELS_PER_ROOT * np.sqrt(counts.shape[1]):
                return "harmonic", self._evened.spread("harmonic", counts)
            spread = self.spread("spreading", counts, balanced=True)
            if not (spread.unknown & self.reached(counts)).any():
                return "spreading", spread
        method = "poisson" if typical < 2 else "harmonic"
        return method, self.spread(method, counts, balanced=method == "poisson")

    def _harmonic(self, shares: Array, labelled: Array, reached: Array) -> tuple[Array, float, int]:
        sources = (shares[:, labelled] * self._roots[labelled]) @ self._adjacency[labelled]
        solution, residual, n_iter = self._solve(1.0, reached & ~labelled, sources)
        return shares + solution.clip(0) / self._roots, residual, n_iter

    def _spreading(
        self, shares: Array, labelled: Array, reached: Array
    ) -> tuple[Array, float, int]:
        solution, residual, n_iter = self._solve(self._alpha, reached, shares)
        # Scores decay with distance from the labels. Below the solver's error they say nothing.
        size = np.sqrt(np.mean(shares.sum(axis=0) ** 2))
        floor = 0 if self._is_factored else residual * size / (1 - self._alpha)
        scores = np.where(solution.max(axis=0) > floor, solution.clip(0), 0.0)
        return scores, residual, n_iter

    def _poisson(self, shares: Array, labelled: Array, reached: Array) -> tuple[Array, float, int]:
        def mean_by_piece(values: Array, weights: Array) -> Array:
            sums = np.array([np.bincount(self._pieces, row * weights) for row in values])
            return (sums / np.bincount(self._pieces, weights).clip(1e-300))[:, self._pieces]

        # Each piece's sources must balance, and then its potentials are fixed up to a constant.
        mass = shares.sum(axis=0)
        class_shares = mean_by_piece(shares / np.where(labelled, mass, 1), mass)
        sources = (shares - class_shares * mass) / self._roots
        solution, residual, n_iter = self._solve(1.0, reached, sources)
        potentials = solution / self._roots
        potentials -= mean_by_piece(potentials, self._roots**2)
        deviation = np.sqrt(mean_by_piece((potentials**2).mean(axis=0)[None], self._roots**2))
        logits = _SHARPNESS * potentials / np.where(deviation > 0, deviation, 1)
        # A class with no label in a piece gets no probability there.
        logits = np.where((class_shares > 0) | ~reached, logits, -np.inf)
        return special.softmax(logits, axis=0), residual, n_iter

    def _solve(self, coupling: float, free: Array, sources: Array) -> tuple[Array, float, int]:
        """Solve ``(I - coupling · D^-½ W D^-½) x = sources`` on the ``free`` rows.

        Return x, which is zero elsewhere, the largest relative residual, and the number of steps.
        """
        solution = np.zeros(sources.shape)
        if not free.any():
            return solution, 0.0, 0
        rows, product, inverse = self._system(free, coupling)
        targets = sources.take(rows, axis=1)
        sizes = np.linalg.norm(targets, axis=1)
        targets = np.ascontiguousarray(targets / np.where(sizes > 0, sizes, 1)[:, None])
        found, n_iter = conjugate_gradient(product, targets, inverse, self._tol / 2, self._max_iter)
        for full, values, size in zip(solution, found, sizes, strict=True):
            full[rows] = values * size
        return solution, float(np.linalg.norm(targets - product(found), axis=1).max()), n_iter

    def _system(self, free: Array, coupling: float) -> tuple[Array, Operator, Operator]:
        """Return the free rows in their matrix's order, its product, and its preconditioner."""
        if self._is_small:
            rows = np.flatnonzero(free)
            A = np.eye(len(rows)) - coupling * self._adjacency.toarray()[rows][:, rows]
            factor = dpotrf(A + _SHIFT * np.eye(len(rows)))[0]
            return rows, lambda x: x @ A, lambda residual: dpotrs(factor, residual.T)[0].T
        rows = np.flatnonzero(free) if self._is_factored else self._order[free[self._order]]
        A = identity_less(self._adjacency, coupling, rows)
        return rows, multiplier(A), self._preconditioner(A, rows, coupling)

    def _preconditioner(self, A: Matrix, rows: Array, coupling: float) -> Operator:
        """Return a factorisation if that is cheap, or else multigrid if plain steps are slow."""
        if not self._is_factored and coupling <= _WEAK_COUPLING:
            return lambda residual: residual
        shifted = A.copy()
        shifted.data[shifted.indptr[:-1]] += _SHIFT
        if not self._is_factored:
            return approximate_inverse(shifted, self._roots[rows], is_wide=True)
        solver = direct_solver(shifted)
        return lambda residual: solver(residual, False)
