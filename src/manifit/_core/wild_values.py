"""Keep a few wild values of a target, such as typing errors, from deciding a whole fit.

Under the squared error, one value of a million among a thousand near 100 moves every prediction by
a thousand. So few rows teach nothing of when such values come, and the fit is better without them.
"""

import numpy as np

from manifit._core.candidate import FEWEST_SHARING
from manifit._runtime.arrays import Array

_FEWEST_ROWS = 50
_JUMP = 20  # Even in a tail as heavy as that of incomes, the largest value seldom leads by this.


def without_wild_values(target: Array, weight: Array) -> Array:
    """Clip up to four values that lie 20 times as far from the median as all the others do."""
    counted = target[weight > 0]
    middle = np.median(counted)
    distances = np.abs(counted / 2 - middle / 2)  # Halves cannot overflow.
    # Where nearly all the rows are equal, as with claims of 0, the others show no usual size.
    if np.count_nonzero(distances) < _FEWEST_ROWS:
        return target
    farthest = np.sort(np.partition(distances, -FEWEST_SHARING)[-FEWEST_SHARING:])
    jumps = farthest[1:] / _JUMP > farthest[:-1]
    if not jumps.any():
        return target
    reach = 2 * farthest[jumps.argmax()]
    return target.clip(middle - reach, middle + reach)
