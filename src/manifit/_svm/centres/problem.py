"""What a kernel machine on centres is fitted to, and the principal axes of its features."""

from typing import NamedTuple

import numpy as np

from manifit._losses.classification import LogLoss, logistic_loss
from manifit._losses.regression import Squared
from manifit._rows.moments import Columns, column_moments, gram
from manifit._rows.rows import HeldRows
from manifit._runtime.arrays import Array, Matrix

ALPHAS = np.array([100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5])


class Problem(NamedTuple):
    """``y`` has the codes of classes, or else a centred target and ``n_classes`` is 0."""

    X: Matrix
    y: Array
    weight: Array
    n_classes: int

    def at(self, rows: Array) -> "Problem":
        """Return the problem on some of the rows."""
        return Problem(self.X[rows], self.y[rows], self.weight[rows], self.n_classes)

    def loss(self) -> LogLoss | Squared:
        """Return the log loss, or the squared error."""
        return logistic_loss(self.n_classes) if self.n_classes else Squared()

    def best_constant(self) -> Array:
        """Return the best score for each output, if the columns are ignored."""
        if not self.n_classes:
            return np.zeros(1)
        return logistic_loss(self.n_classes).scores_for(np.bincount(self.y, self.weight))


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
