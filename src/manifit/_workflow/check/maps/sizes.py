"""Which of a map's clusters have grown or shrunk among new rows."""

import numpy as np
import polars as pl

from manifit._report.clusters import NamedClusters
from manifit._runtime.arrays import Array
from manifit._table.traits import names_of
from manifit._workflow.check.evidence import COLUMNS_LEVEL, p_of_shares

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


def size_changes(clusters: NamedClusters, labels: Array) -> pl.DataFrame:
    """Return each cluster's share of the fitted rows, and of new rows with these ``labels``."""
    count, fitted = len(clusters.traits), len(clusters.labels)
    before = np.bincount(clusters.labels) / fitted
    now = np.bincount(labels, minlength=count) / max(len(labels), 1)
    # As for a model, new rows never count for more than the fitted ones.
    worth, rows, names = min(len(labels), fitted), [], names_of(clusters.traits)
    # Where a border is no gap, new rows cross it more one way than the other, with no real change.
    slack = before * _CROSSING * (1 - (0 if clusters.separation is None else clusters.separation))
    allowed = now.clip(before - slack, (before + slack).clip(max=1))
    for number, (name, old, new) in enumerate(zip(names, before, now, strict=True)):
        p_value = min(count * p_of_shares(allowed[[number]], now[[number]], fitted, worth), 1.0)
        is_sure = p_value < COLUMNS_LEVEL
        is_large = abs(new - old) >= _LARGE_DIFFERENCE or max(old, new) >= _LARGE_RATIO * min(
            old, new
        )
        change = ("grew" if new > old else "shrank") if is_sure else ""
        rows.append(
            (number, name, float(old), float(new), p_value, change, bool(is_sure and is_large))
        )
    return pl.DataFrame(rows, SIZE_TYPES, orient="row")
