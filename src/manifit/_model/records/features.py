"""A ``TableEncoder``'s filling, clipping, scaling, levels, pieces and flags, as one table."""

from typing import Any, NamedTuple

import numpy as np

from manifit._model.records.cells import NoShortPathError
from manifit._model.records.reader import RecordReader
from manifit._runtime.arrays import Array
from manifit._runtime.jit import kernel
from manifit._table.encode.encoder import TableEncoder
from manifit._table.encode.extras import Extras


class Rule(NamedTuple):
    """A feature is ``(clip(x, low, high) - centre) * slope``, for the x at ``source`` in a row.

    If it has a ``level``, it is whether x is that code. If x is NaN, it is ``if_missing``.
    """

    source: int
    low: float = -np.inf
    high: float = np.inf
    centre: float = 0.0
    slope: float = 1.0
    level: int = -1
    if_missing: float = 0.0


class FeatureTable:
    """Applies a ``Rule`` for each feature. Any ``products`` take the places after ``first``."""

    def __init__(
        self,
        rules: list[Rule],
        dtype: Any,
        first: int = 0,
        products: Array | None = None,
    ) -> None:
        self._rules, self.dtype, self._first = np.array(rules, float).reshape(-1, 7), dtype, first
        self.width = len(rules)
        self._products = np.array([] if products is None else products, np.int64).reshape(-1, 2)
        ends = first + len(self._products)
        if ends > self.width or ((self._products < 0) | (self._products >= ends)).any():
            raise NoShortPathError  # Only a damaged file has such products.

    def features(self, rows: Array) -> Array:
        """Return a row of features for each row."""
        out = np.empty((len(rows), self.width), self.dtype)
        apply_rules(rows, self._rules, self._first, self._products, out)
        return out


def feature_table(encoder: TableEncoder, reader: RecordReader) -> FeatureTable:
    """Return the table that gives an encoder's features from the reader's rows."""
    scaling, places = encoder._scaling, reader.places_of(*encoder._scaled())
    reader.keep_within(scaling, places)
    limits = encoder._limits
    lows, highs = np.full((2, len(places)), [[-np.inf], [np.inf]]) if limits is None else limits
    fills = np.asarray(encoder._fill_values).clip(lows, highs)

    def of_number(j: int, low: float, high: float, centre: float, slope: float) -> Rule:
        least, most, fill = (min(max(own[j], low), high) for own in (lows, highs, fills))
        return Rule(places[j], least, most, centre, slope, if_missing=(fill - centre) * slope)

    scales = enumerate(zip(scaling.shift, scaling.scale, strict=True))
    rules = [of_number(j, -np.inf, np.inf, shift, 1 / scale) for j, (shift, scale) in scales]
    rules += [Rule(0, centre=mean, slope=1 / spread) for mean, spread in scaling.product_moments.T]
    category: Any
    for category in encoder._unscaled():
        (place,), codes = reader.places_of(category), range(len(category.levels))
        rules += [Rule(place, level=code) for code in codes[category.drop_first :]]
    if extras := encoder._extras:
        rules += [
            of_number(j, *own) for j, own in zip(extras.columns, extras.pieces.T, strict=True)
        ]
        rules += [Rule(places[j], slope=0.0, if_missing=1.0) for j in extras.flagged]
    dtype = np.float32 if encoder.float32 else np.float64
    return FeatureTable(rules, dtype, len(places), scaling.products)


def pieces_table(width: int, pieces: Extras, dtype: Any) -> FeatureTable:
    """Return the table that keeps so many features, and adds these pieces of them."""
    places = range(width)
    added = [Rule(places[j], *own) for j, own in zip(pieces.columns, pieces.pieces.T, strict=True)]
    return FeatureTable([*map(Rule, places), *added], dtype)


@kernel(strict=True)
def apply_rules(rows: Array, rules: Array, first: int, products: Array, out: Array) -> None:
    """Write each row's features. A product's own rule gives only its centre and its slope."""
    for i in range(len(rows)):
        for j in range(len(rules)):
            x, level = rows[i, int(rules[j, 0])], rules[j, 5]
            if x != x:
                out[i, j] = rules[j, 6]
            elif level >= 0:
                out[i, j] = x == level
            else:
                out[i, j] = (min(max(x, rules[j, 1]), rules[j, 2]) - rules[j, 3]) * rules[j, 4]
        for k in range(len(products)):
            out[i, first + k] = out[i, products[k, 0]] * out[i, products[k, 1]]
        for j in range(first, first + len(products)):
            out[i, j] = (out[i, j] - rules[j, 3]) * rules[j, 4]
