"""The loss's quadratic model on a working set of coefficients, and that model's Hessian."""

from typing import NamedTuple

import numpy as np

from manifit._losses.base import Loss
from manifit._losses.classification import Multinomial
from manifit._losses.regression import Squared
from manifit._optim.design import Design, some_columns
from manifit._rows.moments import block_gram, bordered_gram
from manifit._rows.rows import Block, PerRow, dense, row_range
from manifit._runtime.arrays import Array
from manifit._runtime.threads import spans


class LocalModel(NamedTuple):
    """The second derivatives of the loss, about the present scores.

    Coefficient i of the working set belongs to the score ``outputs[i]`` and to the column
    ``columns[i]``. The outputs are in ascending order.

    ``curvature`` is each sample's second derivative in each score. The mixed derivative in two
    scores is minus the product of their ``probabilities``, which are empty if there is one score.
    """

    design: Design
    outputs: Array
    columns: Array
    curvature: Array
    probabilities: Array

    @classmethod
    def at(
        cls,
        design: Design,
        loss: Loss | Squared,
        scores: Array,
        y: Array,
        outputs: Array,
        columns: Array,
    ) -> "LocalModel":
        """Return the model about these ``scores``."""
        p = loss.probabilities(scores) if isinstance(loss, Multinomial) else np.empty((0, 0))
        # The floor keeps a step finite where every row is predicted with confidence.
        return cls(design, outputs, columns, loss.curvature(scores, y) + 1e-14, p)

    def intercept_inverse_root(self) -> Array:
        """Return an S with ``S Sᵀ`` the pseudo-inverse of the Hessian in the intercepts alone.

        For a model with no intercept, S has no columns.
        """
        if not self.design.fit_intercept:
            return np.empty((len(self.curvature), 0))
        p, shares = self.probabilities, self.design.shares
        hessian = -(p * shares) @ p.T if len(p) else np.zeros((1, 1))
        np.fill_diagonal(hessian, self.curvature @ shares)
        values, axes = np.linalg.eigh(hessian)
        kept = values > 1e-12 * values[-1]
        return axes[:, kept] / np.sqrt(values[kept])

    def hessian(self) -> Array:
        """Return the Hessian over the coefficients, followed by each output's intercept."""
        rows = self.design.rows
        working_set = self.outputs, self.columns, self.design.mean[self.columns]
        per_row = PerRow(self.curvature), PerRow(self.probabilities)
        return rows.reduce(_block_hessian, *working_set, *per_row) / rows.total_weight


def _block_hessian(
    block: Block,
    outputs: Array,
    columns: Array,
    mean: Array,
    curvature: Array,
    probabilities: Array,
) -> Array:
    """Return the Hessian of the summed loss over one block of rows."""
    n_outputs, size, X = len(curvature), len(columns), some_columns(block.X, columns)
    if n_outputs == 1:
        return bordered_gram(X, mean, block.weight * curvature[0])
    output_of = np.append(outputs, np.arange(n_outputs))  # for each parameter, intercepts included
    matrix = np.zeros((len(output_of), len(output_of)))
    # Fill in the terms between classes, and then overwrite each class's own block.
    for start, stop in spans(len(block.weight), 1024):
        expanded = probabilities.T[start:stop].take(output_of, axis=1)
        expanded[:, :size] *= dense(row_range(X, start, stop)) - mean
        matrix -= block_gram(expanded, np.zeros(len(output_of)), block.weight[start:stop])
    for k in range(n_outputs):
        of_class = np.flatnonzero(output_of == k)
        coefs, weight = of_class[:-1], block.weight * curvature[k]
        own_block = bordered_gram(some_columns(X, coefs), mean[coefs], weight)
        matrix[np.ix_(of_class, of_class)] = own_block
    return matrix
