"""The features of a table that are to be scaled, as one matrix with its missing values filled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array, Matrix
from manifit._table.columns import require_bounded
from manifit._table.encode.base import ColumnEncoder
from manifit._table.encode.by_column import Columns, side_by_side
from manifit._table.encode.extras import MissingMasks
from manifit._table.encode.numeric import NumberEncoder
from manifit._table.encode.scaling import extremes


class Numbers(NamedTuple):
    """A matrix, the ``extremes`` of its columns, its missing cells, and what filled those."""

    matrix: Matrix
    ends: tuple[Array, Array]
    missing_cells: MissingMasks
    fill_values: Array | None = None


def sources_of(encoders: Sequence[ColumnEncoder]) -> list[str]:
    """Return the name of the column behind each of the encoders' features."""
    return [encoder.name for encoder in encoders for _ in encoder.feature_names()]


def unfilled(numbers: Numbers, encoders: Sequence[ColumnEncoder]) -> dict[str, Array]:
    """Return each encoder's own features from among the numbers, with NaN where they lacked one."""
    blocks, start = {}, 0
    for encoder in encoders:
        stop = start + len(encoder.feature_names())
        block = numbers.matrix[:, start:stop]
        if lacking := [j for j in numbers.missing_cells if start <= j < stop]:
            block = block.copy()
            for j in lacking:
                block[numbers.missing_cells[j], j - start] = np.nan
        blocks[encoder.name], start = block, stop
    return blocks


def _features(encoder: ColumnEncoder, column: pl.Series) -> Array | pl.Series:
    """Return a column's features. Plain numbers are left for ``side_by_side`` to convert."""
    is_plain = isinstance(encoder, NumberEncoder) and column.dtype.is_numeric()
    return column if is_plain else encoder.encode(column)


def filled_numbers(
    columns: Columns, encoders: Sequence[ColumnEncoder], fill_values: Array | None
) -> Numbers:
    """Return a new matrix of the encoders' features. The default ``fill_values`` are the means."""
    rows, fitting = len(next(iter(columns.values()))), fill_values is None
    blocks = [_features(encoder, columns[encoder.name]) for encoder in encoders]
    matrix = side_by_side(blocks or [np.empty((rows, 0))])
    ends, sources, missing_cells = extremes(matrix), sources_of(encoders), {}
    if fill_values is None:
        with np.errstate(invalid="ignore"):
            fill_values = (np.full(rows, 1 / rows, matrix.dtype) @ matrix).astype(float)
    for j in np.flatnonzero(~np.isfinite(ends).all(axis=0)).tolist():
        values = matrix[:, j].copy()
        require_bounded(sources[j], values)
        missing_cells[j] = empty = np.isnan(values)
        if fitting:
            fill_values[j] = 0 if empty.all() else values[~empty].mean(dtype=np.float64)
        values[empty] = matrix[empty, j] = fill_values[j]
        ends[0][j], ends[1][j] = values.min(), values.max()
    return Numbers(matrix, ends, missing_cells, fill_values)
