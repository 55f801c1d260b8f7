"""How far the exposures have shifted. They multiply the predictions, so they count as a column."""

import numpy as np

from manifit._model.measures import bin_codes
from manifit._model.summaries import Summaries
from manifit._runtime.arrays import Array
from manifit._table import kinds
from manifit._workflow.check.evidence import Dependence
from manifit._workflow.check.rows import EXPOSURE
from manifit._workflow.check.shifts import Bins, Shift, compared, unpadded


def exposure_shift(
    name: str, summaries: Summaries, exposures: Array, dependence: Dependence
) -> tuple[Shift, float]:
    """Return the shift of some rows' exposures, and its effect on the predictions.

    Undoing it moves an exposure by the area between the two distribution functions, on average.
    The bins do not show the tails of that area, but it is never less than the change in the mean.
    """
    edges, counts = unpadded(summaries.exposure_edges, summaries.exposure_counts)
    bins = Bins(EXPOSURE, name, kinds.NUMBER, counts, edges)
    shift = compared(bins, bin_codes(exposures, edges), dependence)
    if not len(known := exposures[~np.isnan(exposures)]):
        return shift, np.nan
    gaps = np.abs(np.cumsum(shift.now - shift.before)[:-2])
    area = np.diff(edges) @ (gaps[1:] + gaps[:-1]) / 2
    move = max(area, abs(known.mean() - summaries.exposure_mean))
    return shift, float(move * abs(summaries.output_means[0]) / (summaries.total_spread or np.inf))
