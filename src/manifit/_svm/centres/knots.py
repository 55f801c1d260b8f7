"""The scores of a kernel machine whose columns are cut into pieces, without forming the pieces.

All of a column's features are linear in it between two *knots*, which are the ends of a piece. So
is their product with a centre. That product is tabulated at each knot, and a row then takes the
two knots around its value, in place of all the column's features. A zero takes nothing.

The sums stay in float64. The coefficients can be thousands of times the score that they add up to,
so float32 would leave as few as three digits.
"""

import numpy as np
from scipy import sparse

from manifit._runtime.arrays import Array, read_only
from manifit._runtime.exp_log import exp
from manifit._runtime.jit import kernel
from manifit._runtime.simd import LANES, aligned_zeros, load, minimum, total, zeros
from manifit._table.encode.extras import Extras

_PANEL = 4 * LANES  # centres, whose sums fill eight registers


class KnotTable:
    """The table has a line for each column, then one for each knot, and last a constant one.

    A row's scaled features are ``(features - origin) * scales``, and the ``points`` are those of
    the centres. ``coef`` has the centres' coefficients, and then any linear ones.
    """

    def __init__(
        self, points: Array, origin: Array, scales: Array, pieces: Extras, coef: Array
    ) -> None:
        count, width = len(points), len(scales) - len(pieces.columns)
        low, high, centre, slope = pieces.pieces
        self._firsts = np.searchsorted(pieces.columns, np.arange(width + 1))
        self._columns = np.array([origin[:width], scales[:width]])
        at_low = ((low - centre) * slope - origin[width:]) * scales[width:]
        slope = slope * scales[width:]
        # While a value lies in one piece, the earlier ones are full and the later ones empty.
        gains = (at_low + (high - low) * slope) ** 2 - at_low**2
        before = gains.cumsum() - gains
        lowest = np.bincount(pieces.columns, at_low**2, width)[pieces.columns] - at_low**2
        others = lowest + before - before[self._firsts[pieces.columns]]
        self._pieces = np.array([low, high, at_low, slope, others])
        linear = coef[count:] if len(coef) > count else np.zeros((len(scales), coef.shape[1]))
        table = self._tabulated(np.hstack([2 * points.T, linear]))
        table[-1, :count] -= (points**2).sum(axis=1)
        padding = -count % _PANEL
        panels = np.pad(table[:, :count], ((0, 0), (0, padding))).reshape(len(table), -1, _PANEL)
        self._panels = aligned_zeros((panels.shape[1], len(table), _PANEL))
        self._panels[:] = panels.swapaxes(0, 1)
        self._coef = np.ascontiguousarray(np.pad(coef[:count], ((0, padding), (0, 0))).T)
        self._linear = table[:, count:].copy()

    def _tabulated(self, weights: Array) -> Array:
        """Return the table of the scaled features times ``weights``."""
        (origin, scales), (low, high, at_low, slope, _) = self._columns, self._pieces
        own, of_pieces = np.split(weights, [len(scales)])
        lines, rises = own * scales[:, None], of_pieces * ((high - low) * slope)[:, None]
        knots = []
        for j in np.flatnonzero(np.diff(self._firsts)):
            first, last = self._firsts[j : j + 2]
            at_knots = np.outer(np.append(low[first], high[first:last]), lines[j])
            at_knots[1:] += rises[first:last].cumsum(axis=0)
            knots.append(at_knots)
        return np.vstack([lines, *knots, at_low @ of_pieces - origin @ lines])

    def scores(self, X: Array) -> Array:
        """Return the scores of a few rows, which have only the columns themselves."""
        assert X.shape[1] == self._columns.shape[1]
        most, lines = len(X) * (3 * X.shape[1] + 1), self._panels.shape[1]
        terms = np.empty(most), np.empty(most, np.int32), np.zeros(len(X) + 1, np.int32)
        norms, rows = np.empty(len(X)), read_only(X.astype(float, copy=False))
        _list_terms(rows, self._columns, self._firsts, self._pieces, lines - 1, *terms, norms)
        scores = sparse.csr_array(terms, (len(X), lines)) @ self._linear
        _add_centres(*terms, norms, self._panels, self._coef, scores)
        return scores


@kernel
def _list_terms(
    X: Array,
    columns: Array,
    firsts: Array,
    pieces: Array,
    constant: int,
    shares: Array,
    lines: Array,
    starts: Array,
    norms: Array,
) -> None:
    """Write each row's shares of the table's lines as a CSR matrix, and its squared length.

    ``columns`` has the origins and the scales. The rows of ``pieces`` are the two ends, the scaled
    feature at the lower end, its slope, and the squared length of the column's other pieces.
    """
    at = 0
    for i in range(len(X)):
        norm, knot = 0.0, X.shape[1]
        for j in range(X.shape[1]):
            x, first, last = np.float64(X[i, j]), firsts[j], firsts[j + 1]
            norm += ((x - columns[0, j]) * columns[1, j]) ** 2
            if last > first:
                passed = 0
                for p in range(np.uint64(first), np.uint64(last - 1)):
                    passed += x > pieces[1, p]
                piece = np.uint64(first + passed)
                low, high = pieces[0, piece], pieces[1, piece]
                clipped = min(max(x, low), high)
                norm += (pieces[2, piece] + (clipped - low) * pieces[3, piece]) ** 2 + pieces[
                    4, piece
                ]
                # A term is always written, and is kept only if its share is not zero.
                shares[at], lines[at] = (high - clipped) / (high - low), knot + passed
                at += clipped < high
                shares[at], lines[at] = (clipped - low) / (high - low), knot + passed + 1
                at += clipped > low
                x, knot = x - clipped, knot + last - first + 1
            shares[at], lines[at] = x, j
            at += x != 0
        shares[at], lines[at] = 1, constant
        at += 1
        starts[i + 1], norms[i] = at, norm


@kernel
def _add_centres(
    shares: Array,
    lines: Array,
    starts: Array,
    norms: Array,
    panels: Array,
    coef: Array,
    scores: Array,
) -> None:
    """Add the kernel's values times ``coef[output, centre]`` to ``scores[row, output]``."""
    for panel in range(len(panels)):
        table = panel * panels.shape[1] * _PANEL
        for i in range(len(norms)):
            sums = zeros(panels, _PANEL) - norms[i]
            for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                sums += load(panels, table + lines[at] * _PANEL, _PANEL) * shares[at]
            values = exp(minimum(sums, 0))
            for output in range(len(coef)):
                own = load(coef, output * coef.shape[1] + panel * _PANEL, _PANEL)
                scores[i, output] += total(values * own)
