"""Three levels of nested clusters, of two, four and eight. The first broad one is drawn small."""

import numpy as np

from manifit._report.clusters import NamedClusters
from manifit._table.traits import traits_of
from tests.oracles import R

FINE = np.arange(240) // 30
_WITHIN = np.c_[FINE % 2 * 2.0, FINE // 2 % 2 * 6.0 - 3] + R(240, 2) / 4
POINTS = np.where(FINE[:, None] < 4, _WITHIN / 50, _WITHIN + np.array([3, 0]))
POINTS[:8] = [[3, -6], [3, 6]] * 4  # These leave a margin, so the rest stay in view on zooming in.


def level_of(labels, column="cluster"):
    """Return clusters that are each named by a column of their own."""
    data = {f"a long name, number {k}": labels == k for k in range(labels.max() + 1)}
    return NamedClusters(labels, traits_of(data, labels), column=column)


LEVELS = [level_of(FINE // 4, "cluster_broad"), level_of(FINE // 2), level_of(FINE, "cluster_fine")]
