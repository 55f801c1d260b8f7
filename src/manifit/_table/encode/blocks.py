"""Write a table's dense features a block of rows at a time, while that block is in the cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from manifit._rows.rows import dense
from manifit._runtime.arrays import Array
from manifit._runtime.threads import parallel_spans
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.encode.extras import Extras
from manifit._table.encode.filling import Numbers
from manifit._table.encode.scaling import Scaling

_BLOCK_VALUES, _FEWEST_ROWS = 1 << 17, 128


def dense_features(
    numbers: Numbers,
    limits: Array | None,
    scaling: Scaling,
    categories: Sequence[tuple[CategoryEncoder, pl.Series]],
    extras: Extras | None,
    dtype: Any,
) -> Array:
    """Return the scaled numbers and their products, each category's levels, and any extras."""
    first_level = after_levels = len(scaling.scale) + len(scaling.products)
    marks = []  # For each category, each row's feature, or -1 if its level has none.
    for encoder, column in categories:
        codes = encoder.codes(column) - encoder.drop_first
        marks.append(np.where(codes < 0, -1, codes + after_levels).astype(np.int32))
        after_levels += len(encoder.levels) - encoder.drop_first
    width = after_levels + (len(extras.sources()) if extras else 0)
    features = np.empty((numbers.matrix.shape[0], width), dtype)

    def block(start: int, stop: int) -> None:
        values, out = dense(numbers.matrix[start:stop]), features[start:stop]
        if limits is not None:
            values = values.clip(*limits.astype(values.dtype))
        if extras:
            missing_cells = {
                j: own[start:stop]
                for j, own in numbers.missing_cells.items()
                if j in extras.flagged
            }
            extras.write(values, missing_cells, out)
        out[:, :first_level] = scaling.apply(values, in_place=limits is not None)
        if marks:
            out[:, first_level:after_levels] = 0
            places = np.array([own[start:stop] for own in marks])
            out.reshape(-1)[(places + np.arange(len(out)) * width)[places >= 0]] = 1

    parallel_spans(block, len(features), max(_BLOCK_VALUES // max(width, 1), _FEWEST_ROWS))
    return features
