"""Read a frame or a matrix as it is, with its missing values and its categories."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from manifit._core.candidate import TEXT_COMPONENTS
from manifit._core.validation import as_matrix, require_finite, require_rows
from manifit._runtime.arrays import Array, MatrixLike
from manifit._runtime.errors import InputError, unknown_name
from manifit._table.columns import require_bounded
from manifit._table.encode.base import ColumnEncoder, EncoderSettings
from manifit._table.encode.by_column import (
    Columns,
    fit_encoders,
    refuse_types_for_matrix,
    side_by_side,
)
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.frames import as_frame, is_frame
from manifit._table.kinds import IGNORED
from manifit._table.schema import Schema
from manifit._trees.categories import ONE_HOT_LEVELS
from manifit._trees.features import Inputs

FEW_LEVELS = 2  # A category with no more than these needs no statistics.


def fit_inputs(model: Any, X: MatrixLike) -> Inputs:
    """Return the training rows, and record on ``model`` what it takes to read new ones.

    Within a ``TableModel`` they come encoded, and the trees keep no encoders.
    """
    model._encoders = []
    if isinstance(X, Inputs):
        return X
    if not is_frame(X):
        refuse_types_for_matrix(model.types)
        return _matrix_inputs(model, X, reset=True)
    columns = as_frame(X).to_dict()
    model._encoders = fit_encoders(columns, model.types, encoder_settings(model))[1]
    model.n_features_in_ = len(columns)
    model.feature_names_in_ = np.array([*columns], dtype=object)
    return table_inputs(columns, model._encoders)


def encoder_settings(model: Any) -> EncoderSettings:
    """Return the settings with which trees encode a frame that they are given as it is."""
    return EncoderSettings.unpooled(model.dates)._replace(text_components=TEXT_COMPONENTS)


def new_inputs(model: Any, X: MatrixLike) -> Inputs:
    """Return new rows in the form that ``fit_inputs`` gave the training rows."""
    if isinstance(X, Inputs):
        return X
    if not hasattr(model, "n_features_in_"):
        raise InputError("these trees take encoded rows; give the table to the model that has them")
    if not model._encoders:
        return _matrix_inputs(model, X, reset=False)
    kinds = dict.fromkeys(model.feature_names_in_, IGNORED)
    schema = Schema(kinds | {encoder.name: encoder.kind for encoder in model._encoders})
    return table_inputs(schema.align(X).to_dict(), model._encoders)


def level_counts(encoders: Sequence[ColumnEncoder]) -> list[int]:
    """Return the number of levels in each category that has statistics."""
    counts = (len(e.levels) for e in encoders if isinstance(e, CategoryEncoder))
    return [count for count in counts if count > FEW_LEVELS]


def column_sources(encoders: Sequence[ColumnEncoder]) -> list[str]:
    """Return the name of the table's column behind each column of ``Inputs.numbers``."""
    return [encoder.name for encoder in encoders for _ in range(_width(encoder))]


def _width(encoder: ColumnEncoder) -> int:
    """Return how many columns of ``Inputs.numbers`` come from this column of the table."""
    if not isinstance(encoder, CategoryEncoder):
        return len(encoder.feature_names())
    levels = len(encoder.levels)
    return 1 if levels <= FEW_LEVELS else levels if levels <= ONE_HOT_LEVELS else 0


def _matrix_inputs(model: Any, X: MatrixLike, reset: bool) -> Inputs:
    matrix = as_matrix(X, model, reset=reset)
    require_rows(matrix.shape[0])
    require_finite(matrix, "X", allow_missing=True)
    return Inputs(matrix, [])


def table_inputs(
    columns: Columns, encoders: Sequence[ColumnEncoder], encoded: Mapping[str, Array] | None = None
) -> Inputs:
    """Return the numbers and the codes that the encoders make of a table's columns.

    ``encoded`` may have some columns' numbers, which have been made and checked already.
    """
    numbers, categories = [], []
    for encoder in encoders:
        column = columns[encoder.name]
        if isinstance(encoder, CategoryEncoder):
            codes = encoder.codes(column)
            # An unseen level's code is -1, which takes the last row, of zeros.
            marks = np.eye(len(encoder.levels) + 1, _width(encoder), dtype=bool)
            numbers.append(marks.take(codes, axis=0))
            if len(encoder.levels) > FEW_LEVELS:
                categories.append(np.where(codes < 0, len(encoder.levels), codes))
            else:
                numbers[-1] = np.where(codes[:, None] < 0, np.float32(-np.inf), numbers[-1])
        elif encoded and encoder.name in encoded:
            numbers.append(encoded[encoder.name])
        else:
            numbers.append(encoder.encode(column))
            require_bounded(encoder.name, numbers[-1])
    matrix = side_by_side([np.empty((len(column), 0), np.float32), *numbers])
    return Inputs(matrix, categories, encoders)


def directions_for(
    constraints: Any, model: Any, encoders: Sequence[ColumnEncoder], width: int
) -> Array:
    """Return the monotone constraint of each column of numbers: 1, -1 or 0."""
    if constraints is None:
        return np.zeros(width)
    names = [*getattr(model, "feature_names_in_", [e.name for e in encoders] or range(width))]
    if not isinstance(constraints, Mapping):
        if np.shape(constraints) != (len(names),):
            raise InputError(f"monotonic_cst needs a value for each of the {len(names):,} columns")
        constraints = dict(zip(names, constraints, strict=True))
    elif encoders:  # A table's names are text.
        constraints = {str(name): direction for name, direction in constraints.items()}
    single = {e.name for e in encoders if _width(e) == 1 and not isinstance(e, CategoryEncoder)}
    sources = column_sources(encoders) or names
    for name, direction in constraints.items():
        if name not in names:
            raise unknown_name("column", str(name), [*map(str, names)])
        if direction not in (-1, 0, 1):
            raise InputError(f'monotonic_cst must be 1, -1 or 0 for "{name}", not {direction!r}')
        if direction and name not in single and any(e.name == name for e in encoders):
            raise InputError(f'monotonic_cst is for numbers and truth values, and not for "{name}"')
    return np.array([constraints.get(source, 0) for source in sources[:width]], float)
