"""The kernel machine on centres, for a few rows. ``_svm/centres/basis.py`` defines its features."""

from typing import Any

import numpy as np
from scipy import sparse

from manifit._model.records.cells import NoShortPathError
from manifit._model.records.features import FeatureTable, pieces_table
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel
from manifit._svm.centres.basis import with_pieces


class CentreScores:
    """Gives the machine's scores, with a column for each output, from the reader's rows."""

    def __init__(self, table: FeatureTable, machine: Any) -> None:
        centres, pieces = machine.centres_, machine.pieces_
        if sparse.issparse(centres) or not len(centres):
            raise NoShortPathError
        points = with_pieces(centres, pieces)
        # The kernel would read or write past arrays that do not fit, as a damaged file's may not.
        linear = len(machine.feature_coef_) - len(centres)
        fits = points.shape[1] == len(machine.scales_) and linear in (0, points.shape[1])
        if not fits or centres.shape[1] != table.width:
            raise NoShortPathError
        self._table, self._machine = table, machine
        self._pieces = pieces and pieces_table(table.width, pieces, table.dtype)
        # The centres stay in float32 if they came so, since reading them takes most of the time.
        origin, scales = points.mean(axis=0, dtype=float), np.array(machine.scales_, float)
        self._basis = np.array(points.T, order="C"), origin, scales

    def __call__(self, rows: Array) -> Array:
        X, coef = self._table.features(rows), self._machine.feature_coef_
        if self._pieces:
            X = self._pieces.features(X)
        basis = np.empty((len(rows), len(coef)))
        write_basis(X, *self._basis, basis)
        return basis.dot(coef) + self._machine.intercept_


@kernel
def write_basis(X: Array, centres: Array, origin: Array, scales: Array, out: Array) -> None:
    """Write the kernel's value at each of ``centres[column, centre]``, and any linear features."""
    count = np.uint64(centres.shape[1])
    for i in range(len(X)):
        values = out[i]
        values[:] = 0
        for j in range(len(centres)):
            x, scale, own = np.float64(X[i, j]), scales[j], centres[j]
            for k in range(count):
                values[k] += ((x - own[k]) * scale) ** 2
        for k in range(count):
            values[k] = np.exp(-values[k])
        for j in range(len(values) - centres.shape[1]):
            values[centres.shape[1] + j] = (X[i, j] - origin[j]) * scales[j]
