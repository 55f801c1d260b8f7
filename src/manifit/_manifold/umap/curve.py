"""How surely two points at a distance d on the map are neighbours: ``q = 1 / (1 + a·d^2b)``."""

import numpy as np
from scipy.optimize import curve_fit

from manifit._runtime.arrays import Array
from manifit._runtime.jit import subkernel

_ONE = np.float32(1)


def curve_for(min_dist: float, spread: float) -> tuple[float, float]:
    """Return the a and b whose q best fits 1 up to ``min_dist``, and a decay after that."""
    d = np.linspace(0, 3, 300)
    wanted = np.exp(-(d - min_dist / spread).clip(0))
    a, b = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), d[1:], wanted[1:])[0]
    return float(a / spread ** (2 * b)), float(b)


@subkernel
def power(x: np.float32, exponent: np.float32) -> np.float32:
    """Return a positive x to a power, within 0.3%, in a way that vectorises."""
    return _exp2(exponent * _log2(x))


@subkernel
def powers(x: Array, count: np.uint64, exponent: np.float32, out: Array) -> None:
    """Write the ``power`` of the first ``count`` numbers.

    Two short loops are quicker than one long one, since the processor overlaps more of their turns.
    """
    for k in range(count):
        out[k] = exponent * _log2(x[k])
    for k in range(count):
        out[k] = _exp2(out[k])


@subkernel
def _log2(x: np.float32) -> np.float32:
    """Return the logarithm: a float's bits, read as an integer, and corrected by a cubic."""
    log = np.float32(np.float32(x).view(np.int32)) * np.float32(2.0**-23) - np.float32(127)
    part = log - np.floor(log)
    return log + part * (_ONE - part) * (np.float32(0.4228) - np.float32(0.1563) * part)


@subkernel
def _exp2(log: np.float32) -> np.float32:
    """Return 2 to a power, by the steps of ``_log2`` in reverse."""
    log = min(max(log, np.float32(-100)), np.float32(100))
    part = log - np.floor(log)
    log -= part * (_ONE - part) * (np.float32(0.3043) + np.float32(0.0787) * part)
    return np.int32((log + np.float32(127)) * np.float32(2.0**23)).view(np.float32)
