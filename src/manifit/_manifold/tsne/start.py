"""The points' starting positions, for t-SNE and for UMAP."""

import numpy as np

from manifit._core.validation import check_matrix
from manifit._graph.principal import principal_axes, project
from manifit._rows.rows import HeldRows, dense
from manifit._runtime.arrays import Array, Matrix, MatrixLike
from manifit._runtime.errors import InputError
from manifit._runtime.threads import serial_blas

# The start's standard deviation is so small that the first steps act as power iterations on the
# neighbour graph.
SPREAD = 1e-4
_SAMPLE = 5000  # rows that fix the leading axes well enough


def given_start(init: MatrixLike, n: int, dimensions: int) -> Array:
    """Return the caller's own positions, if they have the shape of the map."""
    given, shape = dense(check_matrix(init, name="init")), (n, dimensions)
    if given.shape != shape:
        raise InputError(f"init has shape {given.shape}, but the map has shape {shape}")
    return given


def random_start(n: int, dimensions: int, rng: np.random.Generator) -> Array:
    """Return Gaussian noise with a standard deviation of ``SPREAD``."""
    return rng.normal(scale=SPREAD, size=(n, dimensions))


def pca_start(X: Matrix, dimensions: int, rng: np.random.Generator) -> Array:
    """Return the rows' leading principal components. Outliers fix no axis, and are clipped."""
    n = X.shape[0]
    sample = X[np.sort(rng.choice(n, _SAMPLE, replace=False))] if n > _SAMPLE else X
    sample = sample[_typical_rows(sample)].astype(np.float64)
    unit = abs(sample).max() or 1.0
    count = min(dimensions, *sample.shape)
    with serial_blas():
        found = principal_axes(HeldRows(sample / unit), count, 1e-4, rng)
        scores = project(X, found.mean * unit, found.axes).astype(np.float64)
    scores /= np.sqrt(found.variances[0]) * unit or 1.0
    # The noise separates rows that project alike, and fills dimensions that the data lacks.
    start = random_start(n, dimensions, rng) / 100
    start[:, :count] += scores.clip(-6, 6) * SPREAD
    return start


def _typical_rows(sample: Matrix) -> Array:
    """Return the numbers of the rows that do not lie far beyond all the rest."""
    centre = np.median(sample, axis=0) if isinstance(sample, np.ndarray) else 0
    reach = dense(abs(sample - centre).max(axis=1)).ravel().astype(np.float64)
    typical = reach <= 5 * np.quantile(reach, 0.9, method="lower")
    return np.flatnonzero(typical) if typical.sum() >= 2 else np.arange(len(typical))
