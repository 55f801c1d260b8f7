"""Which of a map's clusters have grown or shrunk among new rows."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from manifit._report.clusters import NamedClusters
from manifit._runtime.arrays import Array
from manifit._table.traits import names_of
from manifit._workflow.check.evidence import COLUMNS_LEVEL, p_of_shares
from manifit._workflow.map.clustering import main_of

# A sure change matters if a share has moved by so many points, or has doubled or halved.
_LARGE_DIFFERENCE, _LARGE_RATIO = 0.05, 2
_CROSSING = 0.5  # the share by which a cluster with no separation may grow or shrink by itself
SIZE_TYPES = {
    "cluster": pl.Int64,
    "name": pl.String,
    "before": pl.Float64,
    "now": pl.Float64,
    "p_value": pl.Float64,
    "change": pl.String,
    "flagged": pl.Boolean,
}


def size_changes(
    fitted: Sequence[NamedClusters], new: Sequence[NamedClusters], is_counted: Array
) -> pl.DataFrame:
    """Return each cluster's share of the fitted rows and of the new ones that count."""
    main = main_of(fitted)
    before, now, p_values = _changes(main, main_of(new).labels[is_counted])
    if len(fitted) > 1:
        # Rows that cross between the parts of an island cannot explain a change in the whole.
        whole = _changes(fitted[0], new[0].labels[is_counted])
        of_parent = (own[main.parents(fitted[0])] for own in whole)
        parent_before, parent_now, parent_p_values = of_parent
        agrees = (now - before) * (parent_now - parent_before) > 0
        p_values = np.where(agrees, np.minimum(p_values, parent_p_values), p_values)
    low, high, is_sure = np.minimum(before, now), np.maximum(before, now), p_values < COLUMNS_LEVEL
    is_large = (high - low >= _LARGE_DIFFERENCE) | (high >= _LARGE_RATIO * low)
    changes = np.where(is_sure, np.where(now > before, "grew", "shrank"), "")
    columns = np.arange(len(now)), names_of(main.traits), before, now, p_values, changes
    return pl.DataFrame(
        dict(zip(SIZE_TYPES, [*columns, is_sure & is_large], strict=True)), SIZE_TYPES
    )


def _changes(clusters: NamedClusters, labels: Array) -> tuple[Array, Array, Array]:
    """Return the shares of the fitted rows, those of rows with these labels, and p-values."""
    count, fitted = len(clusters.traits), len(clusters.labels)
    before = np.bincount(clusters.labels) / fitted
    now = np.bincount(labels, minlength=count) / max(len(labels), 1)
    # Where a border is no gap, new rows cross it more one way than the other, with no real change.
    slack = before * _CROSSING * (1 - (0 if clusters.separation is None else clusters.separation))
    allowed = now.clip(before - slack, (before + slack).clip(max=1))
    worth = min(len(labels), fitted)  # As for a model, new rows never count for more than these.
    p_values = [p_of_shares(allowed[[at]], now[[at]], fitted, worth) for at in range(count)]
    return before, now, np.minimum(count * np.array(p_values), 1)
