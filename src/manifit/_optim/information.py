"""The Fisher information of a linear model, and Firth's correction, which is built on it.

The information is taken over the parameters that can be identified: each class's contrast with the
first class, for the columns that are free to move.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from manifit._losses.classification import LogLoss
from manifit._optim.curvature import hessian
from manifit._optim.objective import Objective, block_scores
from manifit._rows.products import combinations
from manifit._rows.rows import Block, add_each, dense, row_range
from manifit._runtime.arrays import Array
from manifit._runtime.caching import cached_property
from manifit._runtime.threads import spans

MAX_PARAMETERS = 3000  # the largest model whose information matrix is formed


def inverse_information_root(objective: Objective, parameters: Array) -> Array | None:
    """Return a triangular S with ``S Sᵀ`` the inverse information, or None if there is none."""
    identified = np.tile(objective.free, (len(parameters), 1))
    if len(parameters) > 1:
        identified[0] = False  # The first class is the reference.
    matrix = hessian(objective, parameters)[np.ix_(identified.ravel(), identified.ravel())]
    root, failed = lapack.dpotrf(matrix * objective.rows.total_weight)
    if failed:
        return None
    return lapack.dtrtri(root)[0] if len(root) else root


@dataclass(frozen=True)
class FirthObjective(Objective):
    """The log loss less half the log-determinant of the information, which is Jeffreys's prior.

    The information vanishes as any coefficient grows, so the optimum is finite even when the
    classes are separated. Its bias is of a lower order than the plain estimate's (Firth, 1993).
    """

    @cached_property
    def _correction_at_zero(self) -> float:
        """The correction where all classes are equally likely. It is measured from there."""
        root = inverse_information_root(self, np.zeros((self.loss.n_outputs, len(self.free))))
        return 0.0 if root is None else float(np.log(root.diagonal()).sum())

    def evaluate(self, parameters: Array) -> tuple[float, Array]:
        """Return the value and the gradient."""
        value, gradient = super().evaluate(parameters)
        if (root := inverse_information_root(self, parameters)) is None:
            return np.inf, gradient
        if not root.size:
            return value, gradient
        model = self.loss, self.columns.mean, self.free, *self.unpack(parameters)
        in_coef, in_intercept = self.rows.reduce(_prior_gradient, root, *model, combine=add_each)
        in_coef -= np.outer(in_intercept, self.columns.mean)
        gradient -= np.column_stack([in_coef, in_intercept]) * self.free / self.rows.total_weight
        correction = np.log(root.diagonal()).sum() - self._correction_at_zero
        return value + correction / self.rows.total_weight, gradient


def _prior_gradient(
    block: Block,
    root: Array,
    loss: LogLoss,
    mean: Array,
    free: Array,
    coef: Array,
    intercept: Array,
) -> tuple[Array, Array]:
    """Return a block's part of the log prior's gradient, in the coefficients and the intercepts."""
    p = loss.probabilities(block_scores(block, coef, intercept))
    contrasts = root.reshape(len(p) - 1, -1, len(root))
    derivatives = np.empty(p.shape)  # in each class's score, for each row
    for a, b in spans(p.shape[1], max(64, (1 << 20) // (len(p) * len(root) + 1))):
        rows = np.ones((b - a, len(free)))
        rows[:, :-1] = dense(row_range(block.X, a, b)) - mean
        # Find the variance of each class's estimated score about the scores' mean.
        whitened = np.zeros((len(p), b - a, len(root)))
        whitened[1:] = rows[:, free] @ contrasts
        whitened -= np.einsum("ki,kij->ij", p[:, a:b], whitened)
        variances = np.einsum("kij,kij->ki", whitened, whitened)
        derivatives[:, a:b] = p[:, a:b] * (variances - (p[:, a:b] * variances).sum(axis=0)) / 2
    derivatives = derivatives[-len(coef) :] * block.weight
    return combinations(block.X, derivatives), derivatives.sum(axis=1)
