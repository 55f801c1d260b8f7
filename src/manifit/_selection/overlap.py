"""Warn when test rows are not apart from the training rows, which makes a score too good."""

from typing import Any

import numpy as np
import polars as pl

from manifit._core.validation import check_matrix
from manifit._graph.identity import row_hashes
from manifit._runtime.arrays import Array
from manifit._runtime.errors import counted
from manifit._runtime.warning import warn
from manifit._selection.folds import sortable_times
from manifit._table.columns import flat
from manifit._table.table import Table, has_column
from manifit._table.text import levels


def fingerprints(features: Any, y: Array) -> Array:
    """Return one number for each row of encoded features, with its target."""
    codes = pl.Series(y.astype(str) if y.dtype == object else y).hash().to_numpy()
    return row_hashes(check_matrix(features)).view(np.uint64) ^ codes


def warn_of_copies(training: Array, test: Array, source: str) -> None:
    """Warn if over 1% of the test rows have the fingerprint of a training row."""
    if (met := int(np.isin(test, training).sum())) > 0.01 * len(test):
        warn(
            f"{met:,} of {counted(len(test), 'test row')} are duplicates of training rows, so the "
            f"test score may be too good; unless such rows recur by nature, drop them from {source}"
        )


def warn_of_overlap(test: Table, column: pl.Series, is_time: bool, dates: str | None) -> None:
    """Warn if test rows share a group with the training rows, or come before them."""
    if not has_column(test, column.name):
        return
    own = test.column(column.name)
    if is_time:
        met = sortable_times(own, dates) < sortable_times(column, dates).max()
        fault = f'come earlier in "{column.name}" than'
    else:
        met = levels(flat(own)).is_in(levels(flat(column)).unique().to_list())
        fault = f'share a value of "{column.name}" with'
    if count := met.sum():
        warn(
            f"{count:,} of the {len(test):,} test rows {fault} training rows, so the test score "
            "may be too good"
        )
