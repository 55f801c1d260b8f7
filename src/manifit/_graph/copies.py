"""Find the copies that would mislead an estimator's own cross-validation.

A copy of a training row is predicted too well, so a penalty comes out too weak, and probabilities
too sure. But rows of a few categories are equal by nature, as new rows will be, and holding out all
the rows of a kind would mislead as much. So equal rows count as copies only if their targets agree,
and their values are too rare to have met by chance.
"""

import numpy as np
from scipy import sparse

from manifit._graph.identity import row_hashes
from manifit._runtime.arrays import Array, Matrix

_MANY = 0.1  # Copies that make up a smaller share of the rows mislead little.
_FEWEST_DISTINCT = 20  # Fewer rows are more likely the cells of a design than a sample.
_AGREEMENT = 0.9  # the share of the repeated rows that must repeat their target too
_CHANCE = 0.1  # the most rows that a typical row may be expected to equal by chance
_SAMPLE_VALUES = 200_000  # that show how common each value is


def originals_of(X: Matrix, y: Array, weight: Array) -> Array | None:
    """Return the first row that equals each row in X and y, or None unless many are copies.

    A row with no weight is as good as absent, and so is its own original.
    """
    rows = np.flatnonzero(weight)
    hashes = row_hashes(X)[rows]
    ordered = np.sort(hashes)
    if (repeated := np.count_nonzero(ordered[1:] == ordered[:-1])) <= _MANY * len(rows):
        return None
    if len(rows) - repeated < _FEWEST_DISTINCT or _chance_equals(X, rows) > _CHANCE:
        return None
    # The odd factor keeps a target from cancelling a first column that equals it.
    hashes += np.uint64(3) * row_hashes(y.reshape(len(y), -1).astype(float))[rows]
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    if len(rows) - len(first) < _AGREEMENT * repeated:
        return None
    originals = np.arange(len(y))
    originals[rows] = rows[first[inverse]]
    return originals


def _chance_equals(X: Matrix, rows: Array) -> float:
    """Return how many of the rows a typical one would equal, if each column were shuffled alone."""
    width = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
    step = int(len(rows) / max(_SAMPLE_VALUES / max(width, 1), 100)) + 1
    sample = sparse.coo_array(X[rows[::step]])
    sample.eliminate_zeros()
    n = sample.shape[0]
    _, cell, counts = np.unique(sample.col + 1j * sample.data, False, True, True)
    log_zero_shares = np.log((n - np.bincount(sample.col)).clip(1) / n)
    gains = np.log(counts[cell] / n) - log_zero_shares[sample.col]
    logs = log_zero_shares.sum() + np.bincount(sample.row, gains, n)
    return len(rows) * float(np.exp(np.median(logs)))
