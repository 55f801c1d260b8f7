"""Fixed effects, fitted without ever forming their columns of zeros and ones.

    minimise  Σ weight · (value - the sum of the row's levels' effects)²

The factor with the most levels is eliminated exactly, since its effects are just means. What is
left is its Schur complement, a system in the other factors' levels, which conjugate gradients solve
for all the columns of values at once. A step reads only the table of how often levels meet.

Stops when the residual of that system is below 1e-11 of the column's own length.
"""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.exceptions import ConvergenceWarning

from manifit._optim.conjugate_gradient import conjugate_gradient
from manifit._rows.rows import add_each
from manifit._runtime.arrays import Array
from manifit._runtime.caching import cached_property
from manifit._runtime.threads import parallel_map, parallel_reduce, spans
from manifit._runtime.warning import warn

_TOLERANCE = 1e-11
_MAX_STEPS = 20_000
_PART_ROWS = 65_536


class FixedEffects:
    """Factors whose ``codes`` run from 0 with none skipped. There may be none.

    Effects are held as one array, with a row for each level of each factor in turn.
    """

    def __init__(self, codes: list[Array]) -> None:
        self.codes = codes
        self.sizes = [int(own.max()) + 1 for own in codes]
        self.starts = np.cumsum([0, *self.sizes])
        self._parts = []  # of the matrix of zeros and ones, each with its rows
        if codes:
            places = np.empty((len(codes[0]), len(codes)), np.int32)
            for at, own in enumerate(codes):
                places[:, at] = own + self.starts[at]
            for start, stop in spans(len(places), max(_PART_ROWS, 2 * self.starts[-1])):
                own, pointers = (
                    places[start:stop].ravel(),
                    np.arange(stop - start + 1, dtype=np.int32),
                )
                parts = np.ones(len(own)), own, pointers * len(codes)
                members = sparse.csr_array(parts, (stop - start, self.starts[-1]))
                self._parts.append((members, slice(start, stop)))

    def __bool__(self) -> bool:
        return bool(self.codes)

    def of_rows(self, effects: Array) -> Array:
        """Return the sum of each row's levels' effects."""
        return np.concatenate(parallel_map(lambda part: part[0] @ effects, self._parts))

    def take_out(self, values: Array, weight: Array) -> tuple[Array, Array]:
        """Subtract each column's best fit. Return its effects, and the length that it had."""

        def sums_and_squares(part: tuple[Any, slice]) -> tuple[Array, Array]:
            members, rows = part
            weighted = values[rows] * weight[rows, None]
            return members.T @ weighted, np.einsum("ij,ij->j", weighted, values[rows])

        sums, squares = parallel_reduce(sums_and_squares, self._parts, add_each)
        effects = self._fit(sums, _TOLERANCE * np.sqrt(squares), weight)

        def subtract(part: tuple[Any, slice]) -> None:
            values[part[1]] -= part[0] @ effects

        parallel_map(subtract, self._parts)
        return effects, np.sqrt(squares)

    def _fit(self, sums: Array, goal: Array, weight: Array) -> Array:
        """Return the effects of columns that have these weighted ``sums`` over each level."""
        totals = np.concatenate([np.bincount(own, weight) for own in self.codes])
        largest = int(np.argmax(self.sizes))
        is_first = np.repeat(np.arange(len(self.sizes)) == largest, self.sizes)
        effects, inverse = np.zeros(sums.shape), 1 / totals[is_first, None]
        effects[is_first] = sums[is_first] * inverse
        if not (others := [at for at in range(len(self.codes)) if at != largest]):
            return effects
        coupling, among = self._couplings(largest, others, weight)
        own_totals = totals[~is_first]

        def to_first(columns: Array) -> Array:
            return parallel_reduce(lambda part: part @ columns, coupling)

        def from_first(columns: Array) -> Array:
            return parallel_reduce(lambda part: part.T @ columns, coupling)

        def schur_product(vectors: Array) -> Array:
            columns = np.ascontiguousarray(vectors.T)
            shared = among @ columns - from_first(to_first(columns) * inverse)
            return shared.T + vectors * own_totals

        targets = (sums[~is_first] - from_first(effects[is_first])).T
        found, steps = conjugate_gradient(
            schur_product, targets, lambda vectors: vectors / own_totals, goal, _MAX_STEPS
        )
        if steps == _MAX_STEPS:
            message = f"the fixed effects have not converged in {steps:,} steps"
            warn(f"{message}, so the last digits are unsure", ConvergenceWarning)
        effects[~is_first] = found.T
        effects[is_first] -= to_first(found.T) * inverse
        return effects

    def _couplings(self, first: int, others: list[int], weight: Array) -> tuple[list[Any], Any]:
        """Return the weight that the others' levels share with the first's, and with each other.

        The former is a sum of parts, for the threads to share.
        """
        starts = dict(zip(others, np.cumsum([0, *(self.sizes[at] for at in others)]), strict=False))
        width = sum(self.sizes[at] for at in others)
        places = {at: (self.codes[at] + starts[at]).astype(np.int32) for at in others}
        among = sparse.csr_array((width, width))
        for a, b in combinations(others, 2):
            among += sparse.csr_array((weight, (places[a], places[b])), among.shape)
        own, shape = self.codes[first].astype(np.int32), (self.sizes[first], width)
        coupling = [
            sparse.coo_array((weight[a:b], (own[a:b], places[at][a:b])), shape)
            for at in others
            for a, b in spans(len(own), max(-(-len(own) // 2), _PART_ROWS))
        ]
        if shape[0] * width < 4 * len(own):  # Merging the repeats pays only if there are many.
            coupling = [part.tocsr() for part in coupling]
        return coupling, among + among.T

    def rank(self, factors: list[int] | None = None) -> int:
        """Return how many of the levels of these factors, by default all, are free parameters.

        It is exact for two factors. With more it may be too high, which errs towards wide errors.
        """
        factors = [*range(len(self.codes))] if factors is None else factors
        return sum(
            self.sizes[b] - max((self._pieces[a, b] for a in factors[:at]), default=0)
            for at, b in enumerate(factors)
        )

    @cached_property
    def _pieces(self) -> dict[tuple[int, int], int]:
        """For each pair of factors, the number of sets of levels that no row joins."""
        pieces = {}
        for a, b in combinations(range(len(self.codes)), 2):
            few, many = sorted((a, b), key=self.sizes.__getitem__)
            # Each level of the larger factor ties all the levels that it meets to one of them.
            hubs = np.empty(self.sizes[many], np.intp)
            hubs[self.codes[many]] = self.codes[few]
            # The first few rows usually join everything, which spares reading the rest.
            for rows in (slice(20 * self.sizes[few]), slice(None)):
                ends = hubs[self.codes[many][rows]], self.codes[few][rows]
                graph = sparse.coo_array(
                    (np.ones(len(ends[0]), bool), ends), (self.sizes[few],) * 2
                )
                pieces[a, b] = int(connected_components(graph, directed=False)[0])
                if pieces[a, b] == 1:
                    break
        return pieces
