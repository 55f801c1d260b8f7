"""A spectral map of a graph in several pieces, which are solved alone and laid side by side.

If the graph were solved whole, its first eigenvectors would only tell the pieces apart, and would
collapse each piece to a point.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manifit._graph.spectra import EigenRequest, Spectrum
from manifit._graph.structure import pieces, restricted
from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.errors import listing
from manifit._runtime.spelling import neighbors_option
from manifit._runtime.warning import warn

_GAP = 0.15  # between pieces, as a share of the size of each


class PiecewiseMap(NamedTuple):
    """The rows' coordinates and pieces, and each piece's origin and eigenvalues."""

    points: Array
    labels: Array
    origins: Array
    eigenvalues: Array
    residual: float
    n_iter: int
    extra_nullity: int  # null vectors that were left out, beyond each piece's constant one

    def warn_of_pieces(self) -> None:
        """Warn if the graph has more than one piece."""
        if len(self.origins) > 1:
            warn(
                f"the graph falls into {len(self.origins):,} pieces, of "
                f"{listing(np.bincount(self.labels).tolist())} distinct rows; each is mapped "
                "alone, and their places beside each other mean nothing; "
                f"raise {neighbors_option()}"
            )


def map_pieces(
    graph: Matrix,
    matrix: Matrix,
    solve: Callable[[Matrix, EigenRequest], Spectrum],
    request: EigenRequest,
) -> PiecewiseMap:
    """Apply ``solve`` to the part of ``matrix`` on each connected piece of ``graph``."""
    n, parts = graph.shape[0], pieces(graph)
    points, labels = np.zeros((n, request.wanted)), np.empty(n, np.int32)
    eigenvalues, spectra = np.zeros((len(parts), request.wanted)), []
    for label, rows in enumerate(parts):
        labels[rows] = label
        if count := min(request.wanted, len(rows) - 1):
            spectrum = solve(restricted(matrix, rows), request._replace(wanted=count))
            points[rows, :count] = spectrum.vectors.T
            eigenvalues[label, :count] = spectrum.values
            spectra.append(spectrum)
    origins = _lay_out(points, parts) if len(parts) > 1 else np.zeros((1, request.wanted))
    residual = max((found.residual for found in spectra), default=0.0)
    n_iter = max((found.n_iter for found in spectra), default=0)
    extra = sum(found.nullity - 1 for found in spectra)
    return PiecewiseMap(points, labels, origins, eigenvalues, residual, n_iter, extra)


def _lay_out(points: Array, parts: list[Array]) -> Array:
    """Move the pieces apart in ``points``, and return each piece's new origin.

    Each gets a square with an area in proportion to its rows. The squares are packed on shelves.
    """
    axes = min(points.shape[1], 2)
    sides = np.array([len(rows) / len(parts[0]) for rows in parts]) ** (1 / axes)
    sides *= np.ptp(points[parts[0]], axis=0).max() or 1
    cells = sides * (1 + _GAP)
    shelf_width = np.inf if axes == 1 else max(1.25 * np.linalg.norm(cells), cells[:2].sum())
    origins = np.zeros((len(parts), points.shape[1]))
    x, y, shelf_height = 0.0, 0.0, cells[0]
    for origin, rows, side, cell in zip(origins, parts, sides, cells, strict=True):
        if x + cell > shelf_width:
            x, y, shelf_height = 0.0, y - shelf_height, cell
        piece = points[rows] * (side / (np.ptp(points[rows], axis=0).max() or 1))
        middle = (piece.min(axis=0) + piece.max(axis=0))[:axes] / 2
        origin[:axes] = np.array([x + cell / 2, y - cell / 2])[:axes] - middle
        points[rows] = piece + origin
        x += cell
    return origins
