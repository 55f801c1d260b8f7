"""How far a loss's kink is rounded off in each row.

One width for all would be too wide where the errors are small, as for cheap goods or for rows that
are always zero, and would bias their quantile. So the width follows the errors of the rows that
have about the same prediction.
"""

import numpy as np

from manifit._losses.regression import robust_spread
from manifit._runtime.arrays import Array

_BANDS, _FEWEST_ROWS = 12, 50  # in each band
_NARROWEST = 0.02  # Narrower rows would hold still any leaf that they share with others.


def width_factors(errors: Array, predicted: Array, all_predicted: Array) -> Array:
    """Return each row's spread of errors over the usual one, as a sample of the rows shows them."""
    bands, spread = min(len(errors) // _FEWEST_ROWS, _BANDS), robust_spread(errors)
    if bands < 2 or not spread or not np.ptp(predicted):
        return np.ones(len(all_predicted))
    order = np.argsort(predicted, kind="stable")
    errors, predicted = errors[order], predicted[order]
    # Rows of one prediction stay in one band.
    ends = np.searchsorted(predicted, predicted[np.arange(1, bands) * len(order) // bands], "right")
    starts = np.unique(np.append(0, ends[ends <= len(order) - _FEWEST_ROWS // 2]))
    centres = (starts + np.append(starts[1:], len(order))) // 2
    sizes = np.array([_spread(own) for own in np.split(errors, starts[1:])])
    return np.interp(all_predicted, predicted[centres], np.maximum(sizes / spread, _NARROWEST))


def _spread(errors: Array) -> float:
    """Return the robust spread, or less if most of the errors are equal, which that leaves out."""
    return min(robust_spread(errors), 1.25 * float(np.abs(errors - errors.mean()).mean()))
