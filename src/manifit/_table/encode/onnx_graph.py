"""The piece of an ONNX graph for ``TableEncoder``."""

from typing import Any

import numpy as np

from manifit._core.onnx_builder import Tensor, concatenate
from manifit._core.onnx_graph import as_matrix, write_step
from manifit._runtime.errors import InputError
from manifit._table.encode.categories import CategoryEncoder
from manifit._table.encode.encoder import TableEncoder
from manifit._table.encode.extras import Extras
from manifit._table.encode.onnx_columns import Columns
from manifit._table.encode.scaling import Scaling


def as_columns(X: Any, step: Any) -> Columns:
    """Return the input of a step that was fitted to named columns, if it gets the table's own."""
    if not isinstance(X, Columns):
        raise InputError(
            f"a {type(step).__name__} that reads another step's frame cannot be exported; fit it "
            "to the raw columns, or give the earlier step keep_names=False"
        )
    return X


@write_step.register
def _table_encoder(encoder: TableEncoder, X: Any) -> Tensor:
    scaled, levels, extras = [], [], []
    if (numbers := _numbers(encoder, X)) is not None:
        is_missing = numbers.is_nan()
        if encoder.kinds_:
            numbers = numbers.replaced(is_missing, encoder._fill_values)
        if encoder._limits is not None:
            numbers = numbers.clip(*encoder._limits)
        scaled.append(_scaled(encoder._scaling, numbers))
        if encoder._extras and len(encoder._extras.columns):
            extras.append(piece_features(encoder._extras, numbers))
        if encoder._extras and encoder._extras.flagged:
            extras.append(is_missing.take(encoder._extras.flagged, axis=1).astype(float))
    for own in encoder._unscaled():
        assert isinstance(own, CategoryEncoder)
        codes = as_columns(X, encoder).codes(own).with_axis()
        levels.append(codes.equals(np.arange(own.drop_first, len(own.levels))).astype(float))
    features = concatenate([*scaled, *levels, *extras])
    return features.rounded_to(np.float32) if encoder.float32 else features


def _numbers(encoder: TableEncoder, X: Any) -> Tensor | None:
    """Return the numeric features before anything is done to them, if there are any."""
    if encoder.kinds_:
        return as_columns(X, encoder).numbers(encoder._scaled()) if encoder._scaled() else None
    kept = encoder._kept_columns
    return as_matrix(X) if kept is None else as_matrix(X).take(kept, axis=1)


def piece_features(extras: Extras, numbers: Tensor) -> Tensor:
    """Return the feature of each piece."""
    low, high, centre, slope = extras.pieces
    return (numbers.take(extras.columns, axis=1).clip(low, high) - centre) * slope


def _scaled(scaling: Scaling, numbers: Tensor) -> Tensor:
    """Return the scaled columns, and then their products, which are formed a degree at a time."""
    features, width = (numbers - scaling.shift) / scaling.scale, len(scaling.scale)
    plan, count = scaling.products, width
    while len(plan):
        ready = plan[plan[:, 0] < count]
        products = features.take(ready[:, 0], axis=1) * features.take(ready[:, 1], axis=1)
        features, plan, count = (
            concatenate([features, products]),
            plan[len(ready) :],
            count + len(ready),
        )
    if count == width:
        return features
    means, spreads = scaling.product_moments
    return (features - np.r_[np.zeros(width), means]) / np.r_[np.ones(width), spreads]
