"""The features of a table that are to be scaled, as one matrix with its missing values filled."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import polars as pl

from manifit._runtime.arrays import Array, Matrix
from manifit._runtime.threads import parallel_map, parallel_spans, serial_blas
from manifit._table.columns import numbers, require_bounded
from manifit._table.encode.base import ColumnEncoder, Scaled
from manifit._table.encode.by_column import Columns, side_by_side
from manifit._table.encode.extras import MissingMasks
from manifit._table.encode.numeric import NumberEncoder
from manifit._table.encode.scaling import extremes

_BLOCK_VALUES, _FEWEST_ROWS = 1 << 18, 1024
_FILL_WORK = 100  # Filling a column takes about as long for each row as this many multiplications.
# Polars finds a common type for these that loses no more than float64 does.
_USUAL_TYPES = {pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16}


class Numbers(NamedTuple):
    """A matrix, the ``extremes`` of its columns, its missing cells, and what filled those.

    A ``home`` is a wider array of our own, whose first columns are the matrix. The numbers can be
    scaled there, in place, and the categories' levels written beside them.
    """

    matrix: Matrix
    ends: tuple[Array, Array]
    missing_cells: MissingMasks
    fill_values: Array | None = None
    home: Array | None = None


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
    """Return a column's features. Plain numbers are converted later, a block at a time."""
    is_plain = isinstance(encoder, NumberEncoder) and column.dtype.is_numeric()
    return column if is_plain else encoder.encode(column)


def filled_numbers(
    columns: Columns,
    encoders: Sequence[ColumnEncoder],
    fill_values: Array | None,
    room: int | None = None,
) -> Numbers:
    """Return a new matrix of the encoders' features. The default ``fill_values`` are the means.

    Given ``room``, a long matrix gets a home that has that many more columns.
    """
    rows, fitting = len(next(iter(columns.values()))), fill_values is None
    parts = [_features(encoder, columns[encoder.name]) for encoder in encoders]
    sources, home = sources_of(encoders), None
    are_single = all(encoder.scaled is Scaled.WITH_THE_TABLE for encoder in encoders)
    if parts and are_single and rows > _block_rows(len(sources)):
        whole = np.empty((rows, len(sources) + (room or 0)))
        matrix, home = whole[:, : len(sources)], None if room is None else whole
        ends, means = _copy_with_statistics(_frame_of(parts), matrix)
    else:
        matrix = side_by_side(parts or [np.empty((rows, 0))])
        ends, means = extremes(matrix), _means(matrix) if fitting else np.empty(0)
    fillers = means if fill_values is None else fill_values

    def fill(j: int) -> Array | None:
        """Fill a column and return its missing cells, unless it has an infinite value."""
        values = matrix[:, j].copy()
        if np.isinf(values).any():
            return None
        known = values[~(empty := np.isnan(values))]
        if fitting:
            fillers[j] = known.mean(dtype=np.float64) if len(known) else 0
        matrix[empty, j] = filler = matrix.dtype.type(fillers[j])
        ends[0][j], ends[1][j] = known.min(initial=filler), known.max(initial=filler)
        return empty

    lacking, missing_cells = np.flatnonzero(~np.isfinite(ends).all(axis=0)).tolist(), {}
    masks = parallel_map(fill, lacking, step_work=_FILL_WORK * rows)
    for j, empty in zip(lacking, masks, strict=True):
        if empty is None:  # The fault is named here, so that it is always the first column's.
            require_bounded(sources[j], matrix[:, j])
        else:
            missing_cells[j] = empty
    return Numbers(matrix, ends, missing_cells, fillers, home)


def _block_rows(width: int) -> int:
    """Return an odd multiple of 8. Columns that lie a power of two apart would share cache sets."""
    return max(_BLOCK_VALUES // width, _FEWEST_ROWS) // 16 * 16 + 8


@np.errstate(invalid="ignore")
def _share_of_means(block: Array, rows: int) -> Array:
    """Return what a block adds to the means of the columns, which have this many rows."""
    return (np.full(len(block), 1 / rows, block.dtype) @ block).astype(float)


def _means(matrix: Array) -> Array:
    # BLAS would share a large matrix among its threads, and round differently for each number.
    with serial_blas() if matrix.size > _BLOCK_VALUES else nullcontext():
        return _share_of_means(matrix, len(matrix))


def _frame_of(parts: Sequence[Array | pl.Series]) -> pl.DataFrame:
    """Return a column for each feature, and copy none that is of a usual type."""
    columns: list[pl.Series] = []
    for part in parts:
        if isinstance(part, pl.Series):
            columns.append(part if type(part.dtype) in _USUAL_TYPES else numbers(part))
        else:
            columns += map(pl.Series, part.T)
    return pl.DataFrame({str(j): column for j, column in enumerate(columns)})


def _copy_with_statistics(frame: pl.DataFrame, matrix: Array) -> tuple[tuple[Array, Array], Array]:
    """Copy the columns into the matrix, and return their ``extremes`` and their means.

    Each block of rows is measured while it is in the cache, and is still in column order.
    """

    def copy(start: int, stop: int) -> tuple[Array, Array, Array]:
        block = frame.slice(start, stop - start).to_numpy().astype(float, copy=False)
        matrix[start:stop] = block
        return block.min(axis=0), block.max(axis=0), _share_of_means(block, len(matrix))

    found = parallel_spans(copy, len(matrix), _block_rows(frame.width))
    lows, highs, shares = np.array(found).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        return (lows.min(axis=0), highs.max(axis=0)), shares.sum(axis=0)
