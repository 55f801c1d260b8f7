"""What a kernel machine on centres is fitted to, and the principal axes of its features."""

from typing import NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._rows.moments import Columns, column_moments, gram
from manifit._rows.rows import HeldRows
from manifit._runtime.arrays import Array, Matrix

ALPHAS = np.array([100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5])


class Problem(NamedTuple):
    """``y`` has the codes of classes, or else a scaled target and ``n_classes`` is 0."""

    X: Matrix
    y: Array
    weight: Array
    n_classes: int
    loss: Loss

    def at(self, rows: Array) -> "Problem":
        """Return the problem on some of the rows."""
        return self._replace(X=self.X[rows], y=self.y[rows], weight=self.weight[rows])

    def best_constant(self) -> Array:
        """Return the best score for each output, if the columns are ignored."""
        return self.loss.best_constant(self.y, self.weight) if self.weight.any() else np.zeros(1)


class Axes(NamedTuple):
    """The features' means and spreads, their principal axes, and the variance along each."""

    columns: Columns
    variances: Array
    vectors: Array

    @classmethod
    def of(cls, problem: Problem) -> "Axes":
        """Return the axes of a problem whose ``X`` holds the features."""
        rows = HeldRows(problem.X, weight=problem.weight)
        columns = column_moments(rows)
        covariance = gram(rows, columns.mean, np.float32) / rows.total_weight
        variances, vectors = np.linalg.eigh(covariance)
        return cls(columns, np.maximum(variances, 0), vectors)
